"""Reads pickles of arrays and plain containers, and nothing else.

NumPy's own unpickling can be made to read pointers from a file, so arrays are rebuilt here from their bytes.
"""

import pickle
import re
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np


class _Dtype:
    def __init__(self, code: str, *flags: Any) -> None:
        if not re.fullmatch(r"[biufSUO]\d*", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code}")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[1] == ">":  # big-endian
            self.code = ">" + self.code


class _Array:
    value: np.ndarray | list[Any]

    def __init__(self, *blank: Any) -> None:
        """NumPy pickles an empty array first, and then its state."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, content = state[-4:]
        self.value = content if isinstance(content, list) else _from_bytes(content, dtype, shape, "CF"[fortran])


def _from_bytes(content: bytes, dtype: _Dtype, shape: Any = (), order: Any = "C", axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(content, dtype.code)  # which refuses to make objects
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


_ADMITTED = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, content: _from_bytes(content, dtype).item(),
    "numpy.core.numeric._frombuffer": _from_bytes,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # how protocol 2 writes bytes
}


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (found := _ADMITTED.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")) is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays and plain containers are read")
        return found


def load(file: BinaryIO) -> Any:
    """Pass each array in the result through `plain`."""
    return _Reader(file, encoding="latin1").load()


def plain(value: Any) -> Any:
    return value.value if isinstance(value, _Array) else value
