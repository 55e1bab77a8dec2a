"""The study files that come with bootvit and with installed plugins."""

from importlib.resources import files
from pathlib import Path

from bootvit.errors import InputError, suggest
from bootvit.plugins import installed


def shipped_studies() -> dict[str, Path]:
    studies: dict[str, Path] = {}
    for package in ("bootvit_studies", *installed("studies").values()):
        for path in sorted(Path(str(files(package))).glob("*.yaml")):
            studies.setdefault(path.stem, path)
    return studies


def copy_study(name: str, to: str | Path = ".") -> Path:
    """Copies a shipped study to a file or into a folder, to be edited. It overwrites nothing."""
    if name not in (shipped := shipped_studies()):
        raise InputError(f"{name} is not a shipped study. {suggest(name, shipped)}")
    target = Path(to).expanduser()
    target = target if target.suffix and not target.is_dir() else target / shipped[name].name
    if target.exists():
        raise InputError(f"{target} exists already. Name another file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(shipped[name].read_bytes())
    return target
