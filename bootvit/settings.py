"""The base class of every group of settings, and the message for one that is wrong."""

from pydantic import BaseModel, ConfigDict, ValidationError

from bootvit.errors import InputError


class Settings(BaseModel):
    """Frozen, closed to unknown keys, and finite."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def explain(error: ValidationError, name: str) -> InputError:
    first = error.errors()[0]
    where = ".".join(filter(None, [name, *map(str, first["loc"])]))
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "It should", 1).rstrip(".")
    if first["type"] == "missing":
        return InputError(f"{where} is missing. Add it.")
    if first["type"] == "extra_forbidden":
        return InputError(f"{where} is not a known key. Remove it or correct its spelling.")
    if first["type"] == "value_error" and not first["loc"] and isinstance(first["input"], dict):  # about several keys
        return InputError(f"{where}: {reason}.")
    return InputError(f"{where} is {str(first['input'])[:200]}. {reason}.")
