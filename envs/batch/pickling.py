"""How batches and envs are copied and pickled."""

import copy
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import cloudpickle

from envs.batch.opponents import Opponent, is_spec
from envs.support.errors import PRIVATE

_PROTOCOL = 4  # With protocol 5, an array that was read-only would stay so, and kernels write.


class Independent:
    """The base of objects that hold games in progress, and whose copies go on by themselves.

    Even `copy.copy` makes a deep copy, since two objects that shared their games would be useless.

    A pickle holds one string of bytes, which cloudpickle has written. So an opponent may be a
    lambda, or a class of the main script. It also hides the arrays from Ray and Dask, which would
    make them read-only.
    """

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        with io.BytesIO() as file, _users_files_by_value():
            _Pickler(file, _PROTOCOL).dump(self)
            return pickle.loads, (file.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    """Writes the bytes inside the pickle of an `Independent`."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Independent):  # Its `__reduce__` would come back here for ever.
            return object.__new__, (type(value),), vars(value)
        if isinstance(value, Opponent) and is_spec(value.source):
            state = vars(value) | {"agent": None}
            return _restore_opponent, (state, _pickled_agent(value.agent))
        return super().reducer_override(value)


@contextmanager
def _users_files_by_value() -> Iterator[None]:
    """Let cloudpickle include the code of the user's files, which no other process can import."""
    by_reference = set(sys.modules) - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in by_reference if name.startswith(PRIVATE)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _pickled_agent(agent: object) -> bytes | None:
    """Return the pickle of a spec's agent, or None if it has none and must be made afresh."""
    try:
        return pickle.dumps(agent, _PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _restore_opponent(state: dict[str, Any], pickled_agent: bytes | None) -> Opponent:
    """Unpickle the opponent of a spec. Where its agent does not unpickle, it gets a new one."""
    opponent = object.__new__(Opponent)
    vars(opponent).update(state)
    if pickled_agent is None:
        opponent.remake()
        return opponent
    try:
        opponent.agent = pickle.loads(pickled_agent)
    except ImportError:
        # Making the agent loads the user's file. Its classes are then found, unless it was edited.
        opponent.remake()
        with suppress(ImportError):
            opponent.agent = pickle.loads(pickled_agent)
    return opponent
