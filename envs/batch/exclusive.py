"""Keeps a second thread out of a batch or an env. The kernels release the GIL, so two would corrupt its games."""

import functools
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar, cast

from envs.support import UsageError

_Method = TypeVar("_Method", bound=Callable[..., Any])

_users: dict[int, int] = {}
"""The thread inside each object, by the object's id. Ctrl-C could leave a lock held against its own thread."""


def exclusive(method: _Method) -> _Method:
    """Refuse a call while another thread is in an exclusive method of the same object. They must not be nested."""

    @functools.wraps(method)
    def guarded(self: object, *arguments: Any, **keywords: Any) -> Any:
        key, thread = id(self), get_ident()
        try:
            if _users.setdefault(key, thread) != thread:
                raise _in_use(self)
            return method(self, *arguments, **keywords)
        finally:
            if _users.get(key) == thread:
                del _users[key]

    return cast(_Method, guarded)


def require_free(owner: object) -> None:
    """Refuse to read games that another thread is changing."""
    if _users.get(id(owner), get_ident()) != get_ident():
        raise _in_use(owner)


def _in_use(owner: object) -> UsageError:
    return UsageError(f"another thread is using this {type(owner).__name__}: give each thread its own, or use a lock")
