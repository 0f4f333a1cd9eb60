"""How the kernel's functions are compiled, and kept between processes."""

import contextlib
import hashlib
import logging
import pickle
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, overload, register_jitable

from keras_attnmem import constants
from keras_attnmem.backend.fused.sizes import NTMSizes

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_FILES = [x for x in sorted(Path(__file__).parent.glob("*.py")) if "adapter" not in x.name]
_SOURCE = b"".join(path.read_bytes() for path in [*_FILES, Path(constants.__file__)])


def equation(function: Function) -> Function:
    """Lets compiled code call `function`."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """An `equation` that does little but call large ones. Numba optimises those anew inside each
    function that it compiles, so one level less saves seconds."""
    return register_jitable(inline="always", **_OPTIONS)(function)


def by_memory(of_dnc: Function, of_ntm: Callable[..., Any]) -> Function:
    """One of two equations, by the type of the `Sizes` that comes first. The other is then not
    compiled."""

    def either(*arguments: Any) -> Any:
        return (of_ntm if isinstance(arguments[0], NTMSizes) else of_dnc)(*arguments)

    @overload(either, jit_options=_OPTIONS, strict=False)
    def choose(*types: Any) -> Any:
        return of_ntm if types[0].instance_class is NTMSizes else of_dnc

    return cast(Function, either)


class _Notice(event.Listener):
    """Explains the wait, when a function is not in the cache."""

    def __init__(self, compiled: Any, name: str) -> None:
        self._compiled, self._name = compiled, name

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self._compiled:
            logging.getLogger(__name__).warning(
                f"Compiling the {self._name} pass of the memory's kernel. This takes up to a "
                "minute, once on each machine. `keras-attnmem compile` does it ahead."
            )

    def on_end(self, _: event.Event) -> None:
        """Numba requires it."""


def entry_point(function: Callable[..., None]) -> Callable[..., None]:
    """A compiled function for Python to call, which does not hold the interpreter's lock."""
    name = function.__name__
    # This names the cache's files. Numba would notice a change in the function's own file alone.
    function.__qualname__ += "_" + hashlib.sha256(_SOURCE).hexdigest()[:12]
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder can be written.
        compiled.enable_caching()

    event.register("numba:compile", _Notice(compiled, name))

    def call(*arguments: Any) -> None:
        try:
            compiled(*arguments)
        except OSError:  # It compiled, but the cache could not be written.
            compiled(*arguments)
        except (EOFError, pickle.UnpicklingError):  # A file of the cache was cut short.
            compiled.recompile()
            compiled(*arguments)

    return call


@intrinsic
def pointer_to(_: Any, array: Any) -> tuple[Any, Callable[..., Any]]:
    """The address of an array's first element."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return numba.types.CPointer(array.dtype)(array), generate


@intrinsic
def flush_denormals(_: Any) -> tuple[Any, Callable[..., None]]:
    """Makes this thread treat numbers below 1e-38 as zero, as TensorFlow's threads do. Links decay
    into that range, where an x86 processor can be a hundred times slower."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        if platform.machine() in ("x86_64", "AMD64"):
            flags = cgutils.alloca_once_value(builder, ir.IntType(32)(0x9FC0))
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
            load = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr")
            builder.call(load, [builder.bitcast(flags, cgutils.voidptr_t)])

    return numba.void(), generate
