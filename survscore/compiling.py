"""Compiling inner loops with numba, whose cache saves seconds but must never stop a fit."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

from numba import njit

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(function: Loop) -> Loop:
    versions: list[Any] = [njit(function, nogil=True)]
    with suppress(RuntimeError):  # there is no folder to write to
        versions.append(njit(function, nogil=True, cache=True))

    @wraps(function)
    def run(*arguments: Any) -> Any:
        try:
            return versions[-1](*arguments)
        except Exception:  # a damaged cache fails in many ways; any other fault will recur
            del versions[1:]
            return versions[0](*arguments)

    return cast(Loop, run)
