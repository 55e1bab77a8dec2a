"""Reads YAML files and `key=value` overrides into layers of dotted keys."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bootvit.errors import InputError

MAX_YAML_VALUES = 100_000
Overrides = Mapping[str, Any] | Iterable[str]


@dataclass(frozen=True)
class Layer:
    origin: str  # opens an error message, and is followed directly by the key
    values: Mapping[str, Any]


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for each setting's own type to read: YAML misreads `1e-3`, `010` and `no`."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def construct_document(self, node: yaml.Node) -> Any:
        # Walked before construction, because aliases can expand without bound.
        waiting = [node]
        for _ in range(MAX_YAML_VALUES):
            if not waiting:
                return super().construct_document(node)
            item = waiting.pop()
            if isinstance(item, yaml.SequenceNode):
                waiting += item.value
            elif isinstance(item, yaml.MappingNode):
                seen = set()
                for key, value in item.value:
                    if isinstance(key, yaml.ScalarNode):
                        if key.value in seen:
                            raise yaml.YAMLError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
                        seen.add(key.value)
                    waiting += [key, value]
        raise yaml.YAMLError(f"it expands to more than {MAX_YAML_VALUES:,} values")


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("^(~|null|Null|NULL|)$"), ["~", "n", "N", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), ["<"])


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def read_yaml(path: str | Path) -> dict[str, Any]:
    try:
        text = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    # Text pasted from a web page has these, and YAML would read them as part of a key.
    if odd := re.search(rb"(?m)^[^#\n]*:\xc2\xa0|^ *\xc2\xa0", text):
        line = text.count(b"\n", 0, odd.start()) + 1
        raise InputError(f"{path}, line {line} has a no-break space. Type a plain space in its place.")
    if not isinstance(content := _parse(text, str(path)), dict):
        raise InputError(f"{path} holds no settings. Write them as lines of the form `key: value`.")
    return content


def flatten(tree: Mapping[str, Any], origin: str, prefix: str = "") -> dict[str, Any]:
    """Nested and dotted keys mean the same."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        leaves = flatten(value, origin, f"{name}.") if isinstance(value, Mapping) else {name: value}
        if twice := leaves.keys() & flat.keys():
            raise InputError(f"{origin}{min(twice)} is given twice. Keep one.")
        flat |= leaves
    return flat


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """`["a.b=1"]` as `{"a.b": "1"}`. A repeated key takes its last value."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    parsed = {}
    for item in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in item.partition("="))
        if not (key and equals and text):
            raise InputError(f"command line: {item!r} is not an override. Write key=value, such as train.epochs=2.")
        # Anything else stays as typed, so that a path may hold `#` or `: `.
        parsed[key] = _parse(text, f"command line: {key}") if text[0] in "[{'\"" or text == "null" else text
    return parsed


def layer(tree: Mapping[str, Any], origin: str) -> Layer:
    return Layer(origin, flatten(tree, origin))
