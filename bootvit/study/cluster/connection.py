"""Joins a Ray cluster, or starts a private one that reaches and admits nobody."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import ray

from bootvit.errors import InputError
from bootvit.study.cluster import internals

_QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}
_TOKEN = secrets.token_hex(32)  # Ray keeps a token for the life of the process


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def connect(address: str | None) -> Iterator[str | None]:
    """Yields the private Ray's folder, or None on a cluster. A Ray that the caller has started is used as it is."""
    with ExitStack() as stack:
        folder = None
        if ray.is_initialized():
            pass
        elif address is None:
            folder = stack.enter_context(_private_ray())
        else:
            stack.callback(ray.shutdown)
            _join(address)
        yield folder


def _join(address: str) -> None:
    if "://" in address:
        raise InputError(f"--address is {address}. Give the head's HOST:PORT or `auto`, or submit a Ray job.")
    try:
        if address != "auto":
            # Ray would retry a closed port for many minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, **_QUIET)
    except (OSError, ValueError, OverflowError, ray.exceptions.RayError) as error:
        raise InputError(
            f"--address: no Ray cluster admits this driver at {address} ({error}). "
            "Give the head's HOST:PORT and its token, or leave --address out to run on this machine."
        ) from None


@contextmanager
def _private_ray() -> Iterator[str]:
    loopback = socket.if_nameindex()[0][1]
    # A socket's path holds about 100 characters, which leaves no room for a long TMPDIR.
    parent = os.environ.get("RAY_TMPDIR", "/tmp" if os.name == "posix" else None)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory("", "bv", parent, ignore_cleanup_errors=True))
        private = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite the name: use loopback, look up no address
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",  # or Ray reports that reporting is off
            "RAY_AUTH_TOKEN": _TOKEN,
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
        }
        stack.enter_context(environment(private))
        stack.enter_context(internals.loopback_only())
        internals.forget_token()
        stack.callback(internals.forget_token)
        stack.callback(ray.shutdown)
        internals.stop_cloud_probes(home=Path(folder))
        # Workers get the real home back, for the data cache and for a bucket's credentials.
        home = "HOME" if os.name == "posix" else "USERPROFILE"
        real_home = {"env_vars": {home: str(Path.home())}}
        with environment({home: folder, "PYTHONUSERBASE": site.getuserbase()}):
            ray.init(
                address="local",
                num_cpus=joblib.cpu_count(),  # Ray's own count ignores the affinity that Slurm or taskset has set
                include_dashboard=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=folder,
                runtime_env=real_home,
                **_QUIET,
            )
        yield folder
