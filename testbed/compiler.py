"""Numba, with a cache that is keyed on everything that a compiled function may take in.

Numba itself watches only a function's own file, and would go on running the old constants and functions of another.
So each module's machine code goes in a folder that is named by a digest of the module and of what it imported.
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, EnumMeta
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from testbed.core.caches import cache_folder, is_writable, keep_newest

KEPT_FOLDERS = 256  # one installation uses about a dozen
_config: Any = numba.config  # its settings are made as it loads
Function = TypeVar("Function", bound=Callable[..., Any])


def jit(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with those options. Constants go above the functions that use them, where the digest sees them."""

    def decorate(function: Function) -> Function:
        theirs = _config.CACHE_DIR
        folder = _folder(theirs, f"{function.__module__}-{_digest(sys.modules[function.__module__])}")
        _config.CACHE_DIR = str(folder)  # a function keeps the folder that it was decorated under
        chosen: dict[str, Any] = {"cache": folder is not None, "no_cfunc_wrapper": True} | options
        try:
            compiled: Any = numba.njit(**chosen)(function)
        finally:
            _config.CACHE_DIR = theirs
        if compiled is not function:  # they are the same under NUMBA_DISABLE_JIT
            compiled.get_call_template = partial(_for_any_constant, compiled.get_call_template)
        return cast(Function, compiled)

    return decorate


def _for_any_constant(template: Callable[..., Any], types: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Numba would compile a function again for each whole number or flag that compiled code passes to it."""
    return template(tuple(map(numba.types.unliteral, types)), named)


@cache
def _folder(theirs: str, name: str) -> Path | None:
    """Below NUMBA_CACHE_DIR, if the user has set that."""
    root = Path(theirs, "testbed") if theirs and is_writable(Path(theirs, "testbed")) else cache_folder("compiled")
    if root is None:
        return None
    new = not (root / name).exists()
    if not is_writable(root / name):
        return None
    with suppress(OSError):
        os.utime(root / name)
    if new:
        keep_newest(root, KEPT_FOLDERS)
    return root / name


def _digest(module: ModuleType) -> str:
    """Of its source, and of the names that it holds so far."""
    digest = hashlib.sha256(numba.__version__.encode() + Path(str(module.__file__)).read_bytes())
    for name, value in vars(module).items():
        for part in _parts(value, module):
            digest.update(name.encode() + part)
    return digest.hexdigest()[:16]


_imported_digest = cache(_digest)


def _parts(value: Any, holder: ModuleType) -> Iterator[bytes]:
    """Data counts by its value, and our code by the module that it comes from. Numba can take in nothing else."""
    if numba.extending.is_jitted(value):
        value = value.py_func
    if isinstance(value, tuple):
        yield repr(getattr(value, "_fields", len(value))).encode()
        for each in value:
            yield from _parts(each, holder)
    elif isinstance(value, np.ndarray):
        yield b"" if value.dtype.hasobject else repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif isinstance(value, int | float | str | np.generic | np.dtype | Enum):
        yield repr(value).encode()
    elif isinstance(value, ModuleType | FunctionType | EnumMeta) or (type(value) is type and issubclass(value, tuple)):
        name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        if name.startswith("testbed.") and name not in (holder.__name__, __name__):
            yield _imported_digest(sys.modules[name]).encode()
