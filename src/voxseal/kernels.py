"""The one way in which voxseal compiles a function with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache

from voxseal.errors import FileError
from voxseal.folders import user_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` without the GIL, which keeps the machine code on disk wherever it can.

    numba's own `cache=True` raises if it finds no folder to write in, if the disk is full, or if
    what it kept is damaged. Here each of those costs only the time to compile again.
    """

    def decorate(function: Function) -> Function:
        compiled: Any = njit(nogil=True, **options)(function)
        with suppress(FileError, RuntimeError):
            user_folder("cache")  # Without one, numba would make a folder named "~".
            compiled._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
        return cast(Function, compiled)

    return decorate


class _OptionalCache(FunctionCache):
    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)  # type: ignore[no-untyped-call]
        except Exception:  # noqa: BLE001  (a damaged pickle can raise anything)
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # Saving reads the index first.
            super().save_overload(*arguments)  # type: ignore[no-untyped-call]
