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

# Protocol 5 would restore a read-only array as read-only, but the kernels write to their arrays.
_PROTOCOL = 4


class Independent:
    """A base class for objects that hold games in progress, whose copies share no state.

    Even `copy.copy` makes a deep copy, since two objects that shared their games would be useless.

    Pickling serialises the whole object with cloudpickle, and wraps the result as one byte string.
    An opponent may therefore be a lambda, or a class of the main script. The wrapping also hides
    the arrays from Ray and Dask, which would make them read-only.
    """

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = object.__new__(type(self))
        memo[id(self)] = duplicate
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate

    def __reduce__(self) -> tuple[Any, ...]:
        with io.BytesIO() as file, _users_files_by_value():
            _Pickler(file, _PROTOCOL).dump(self)
            return pickle.loads, (file.getvalue(),)


class _Pickler(cloudpickle.Pickler):
    """Writes the bytes inside the pickle of an `Independent`."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Independent):
            # Bypass `Independent.__reduce__`, which would start this pickler again, endlessly.
            return object.__new__, (type(value),), vars(value)
        if isinstance(value, Opponent) and is_spec(value.source):
            # The agent is pickled separately, since it can be made again from its spec.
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
    """Pickle an agent that was made from a spec. Return None if it cannot be pickled."""
    try:
        return pickle.dumps(agent, _PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _restore_opponent(state: dict[str, Any], pickled_agent: bytes | None) -> Opponent:
    """Rebuild an opponent from its attributes and its pickled agent.

    If the agent cannot be unpickled, a new one is made from the opponent's spec.
    """
    opponent = object.__new__(Opponent)
    vars(opponent).update(state)
    if pickled_agent is None:
        opponent.remake()
        return opponent
    try:
        opponent.agent = pickle.loads(pickled_agent)
    except ImportError:
        # Making a new agent imports the user's file. A second attempt then finds the pickled
        # agent's classes, unless the file has been edited.
        opponent.remake()
        with suppress(ImportError):
            opponent.agent = pickle.loads(pickled_agent)
    return opponent
