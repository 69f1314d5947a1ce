"""Finds the attributes that a user's learner plays by, if it does not list them itself.

A run's agent is made by a new learner, which has only the attributes that the weights hold. Saving
all attributes would put a replay buffer into every checkpoint. Saving only `network` would let an
agent that plays by another attribute, such as an averaged network, play untrained.
"""

import inspect
from types import CodeType

from training.runs.learner import Learner, is_built_in, overrides

_PLAYING_METHODS = ("agent", "predict", "forward")
_SET_BY_THE_RUN = {"game", "settings", "device", "steps", "iteration"}


def names_used_in_play(learner: Learner) -> set[str]:
    """Return every name in the user's playing methods, and in the methods that those name.

    The result includes names that are no attributes of the learner. It is empty if the learner has
    its own `saved_for_play`.
    """
    if overrides(learner, "saved_for_play"):
        return set()
    users_classes = [cls for cls in type(learner).__mro__ if not is_built_in(cls)]
    found = set(_PLAYING_METHODS)
    waiting = list(found)
    while waiting:
        name = waiting.pop()
        for cls in users_classes:
            new_names = _names_in_member(vars(cls).get(name)) - found
            found |= new_names
            waiting += new_names
    return found - _SET_BY_THE_RUN


def _names_in_member(member: object) -> set[str]:
    """Return the names in the code of a method or a property. Other members have none."""
    if isinstance(member, property):
        member = member.fget
    if not inspect.isfunction(member):
        return set()
    return _names_in_code(inspect.unwrap(member).__code__)


def _names_in_code(code: CodeType) -> set[str]:
    """Return the global and attribute names that some code uses, with its inner functions."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names_in_code(constant)
    return names
