"""How batches and envs copy and pickle."""

import copy
import io
import pickle
import sys
from contextlib import ExitStack
from typing import Any, Self

from envs.batch.opponents import Opponent, is_spec
from envs.support.errors import PRIVATE

_PROTOCOL = 4  # With 5, an array that was read-only stays so.


class Independent:
    """Any copy goes on by itself, `copy.copy`'s too: two objects that shared their games would be of no use.

    A pickle holds one string of bytes, whatever its protocol. So kernels never get the read-only arrays that
    out-of-band buffers give, and an opponent may be a lambda or a class of the main script.
    """

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (_dumps(self),)


def _dumps(root: Independent) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, Independent):
                return object.__new__, (type(value),), vars(value)
            if isinstance(value, Opponent) and is_spec(value.source):
                return _restore_opponent, (vars(value) | {"agent": None}, _agent_bytes(value.agent))
            return super().reducer_override(value)

    with io.BytesIO() as file, ExitStack() as stack:
        for name in set(sys.modules) - cloudpickle.list_registry_pickle_by_value():
            if name.startswith(PRIVATE):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        Pickler(file, _PROTOCOL).dump(root)
        return file.getvalue()


def _agent_bytes(agent: object) -> bytes | None:
    """Return the state of a spec's agent, or None if it does not pickle and has to be made afresh."""
    try:
        return pickle.dumps(agent, _PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _restore_opponent(state: dict[str, Any], agent: bytes | None) -> Opponent:
    opponent = object.__new__(Opponent)
    vars(opponent).update(state)

    def loaded() -> bool:
        try:
            opponent.agent = opponent.agent if agent is None else pickle.loads(agent)
        except ImportError:
            return False
        return agent is not None

    if not loaded():
        opponent.remake()  # This loads the user's file, after which its classes are found, unless it was edited.
        loaded()
    return opponent
