"""Reads and writes whole objects in a bucket, through rewrites, interruptions and outages."""

import logging
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from pyarrow import ArrowException, fs

from bootvit.errors import InputError

OUTAGE_SECONDS = 720.0  # ten minutes, with room for the last wait
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 20.0
# pyarrow raises a bare OSError for every failure, so only its text tells a refusal from an outage.
_REFUSAL = re.compile(
    r"ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_|SIGNATURE|PERMISSION_DENIED|UNAUTHENTICATED|HTTP status (301|40[0-5])"
)
_WITH_SECRET = re.compile(r"s3://[^/?]*:[^?]*@")  # pyarrow takes s3://KEY:SECRET@bucket


@cache
def open_bucket(address: str) -> tuple[fs.FileSystem, str]:
    if _WITH_SECRET.match(address):
        raise InputError(
            "A bucket's address holds a secret key, which would be written into the results and the report. "
            "Take it out, and give it through the environment, as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if address.startswith("s3://") and "allow_delayed_open" not in address:
        # Without it, even a small write is a multipart upload of three requests.
        address += ("&" if "?" in address else "?") + "allow_delayed_open=true"
    try:
        return fs.FileSystem.from_uri(address)
    except (ArrowException, OSError) as error:
        raise InputError(f"{address.partition('?')[0]} cannot be opened: {error}") from None


@cache
def check_bucket(address: str) -> None:
    """A mistyped server must not be waited for like an outage."""
    system, path = open_bucket(address)
    try:
        system.get_file_info(path.rstrip("/"))
    except OSError as error:
        name = address.partition("?")[0]
        raise InputError(f"{name} cannot be reached ({error}). Check the address and the credentials.") from None


def patiently[T](request: Callable[[], T]) -> T:
    """Repeats a request until it succeeds, is refused, or the outage has lasted too long."""
    deadline, wait = time.monotonic() + OUTAGE_SECONDS, _FIRST_WAIT
    while True:
        try:
            return request()
        except OSError as error:
            if type(error) is not OSError or _REFUSAL.search(str(error)) or time.monotonic() >= deadline:
                raise
            if wait == _FIRST_WAIT:
                logging.getLogger("bootvit").warning(f"Waiting for the bucket, which does not answer: {error}")
        # At random, so that a throttled cluster does not come back all at once.
        time.sleep(random.uniform(0.5, 1) * wait)
        wait = min(2 * wait, _LONGEST_WAIT)


def read_object(system: fs.FileSystem, path: str) -> bytes:
    """pyarrow asks for the size and then for that many bytes, so a rewrite in between would cut the content."""
    file = system.open_input_file(path)
    while True:
        version, content = file.metadata(), file.read()
        file = system.open_input_file(path)
        if file.metadata() == version:
            return bytes(content)


def write_object(system: fs.FileSystem, path: str, content: bytes) -> None:
    def upload() -> None:
        with system.open_output_stream(path, compression=None) as stream:
            stream.write(content)

    # A stream commits whatever it holds when it closes. Ctrl-C reaches only the main thread, so it cannot cut this one.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(upload).result()
