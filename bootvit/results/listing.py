"""Tells runs apart in a list, by the settings in which they differ."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

_SETTINGS_SHOWN = 8


def differing_keys(configs: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({config.get(key) for config in configs}) > 1]


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "null" if value is None else str(value)


def settings_text(config: Mapping[str, Any], keys: Iterable[str]) -> str:
    """As overrides are written. A key that the run does not use is left out, and a data set goes by its last name."""
    values = {key: config[key] for key in keys if config.get(key) is not None}
    if "data.source" in values:
        values["data.source"] = PurePath(values["data.source"]).name
    words = [f"{key}={shown(value)}" for key, value in values.items()]
    return " ".join(words if len(words) <= _SETTINGS_SHOWN else [*words[:_SETTINGS_SHOWN], "..."])
