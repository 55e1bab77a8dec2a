"""Puts a report's files into a folder, and replaces or removes only what bootvit wrote there."""

import hashlib
import json
import re
from contextlib import suppress

from bootvit.errors import InputError
from bootvit.results.folder import Folder
from bootvit.results.record import FORMAT_VERSION

MANIFEST = ".written.json"
EDITABLE = ("best.yaml", "next.yaml")  # meant to be edited and run, so an edited one is kept under another name
_OWN_NAME = re.compile(r"(tables|figures)/[\w-]+\.\w+|report\.html|summary\.json|(best|next)\.yaml")


def replace_report(folder: Folder, files: dict[str, bytes]) -> None:
    written = _written(folder)
    present = {name: _digest(content) for name in {*files, *written} if (content := folder.read(name)) is not None}
    wanted = {name: _digest(content) for name, content in files.items()}
    own = {name: digest for name, digest in present.items() if digest in [*written.get(name, []), wanted.get(name)]}
    edited = {name for name in files.keys() & present.keys() - own.keys() if name in written and name in EDITABLE}
    if foreign := sorted(files.keys() & present.keys() - own.keys() - edited):
        raise InputError(
            f"--out: the report would replace {', '.join(foreign[:5])} in {folder}, which bootvit did not write or "
            "which changed since. Move them, or name another folder."
        )
    for name in edited:
        folder.write(name.replace(".", f".edited-{present[name][:8]}."), folder.read(name) or b"")
    # Both versions are claimed first, so that a report that is cut short can still be replaced.
    _claim(folder, {name: [part[name] for part in (own, wanted) if name in part] for name in {*own, *wanted}})
    for name in own.keys() - files.keys():  # left behind, an old table would pass for a current one
        folder.delete(name)
    for name, content in files.items():
        folder.write(name, content)
    _claim(folder, {name: [digest] for name, digest in wanted.items()})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _claim(folder: Folder, digests: dict[str, list[str]]) -> None:
    folder.write(MANIFEST, json.dumps({"format_version": FORMAT_VERSION, "files": digests}, sort_keys=True).encode())


def _written(folder: Folder) -> dict[str, list[str]]:
    """By name, the digests that a file of bootvit's may have."""
    digests: dict[str, list[str]] = {}
    with suppress(ValueError, KeyError, TypeError):
        if (manifest := folder.read(MANIFEST)) is not None:
            digests = dict(json.loads(manifest)["files"])
        elif {"format_version", "findings"} <= set(summary := json.loads(folder.read("summary.json") or "")):
            # A stored report with no manifest lists its files in its summary.
            names = filter(_OWN_NAME.fullmatch, [*summary["files"], "summary.json"])
            digests = {name: [_digest(folder.read(name) or b"")] for name in names}
    return {name: known for name, known in digests.items() if _OWN_NAME.fullmatch(name)}
