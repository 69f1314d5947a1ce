"""Finds the attributes that a user's learner plays by, if it does not list them itself.

A run's agent is made by a new learner, which has only the attributes that the weights hold. Saving
all attributes would put a replay buffer into every checkpoint. Saving only `network` would let an
agent that plays by another attribute, such as an averaged network, play untrained.
"""

from types import FunctionType
from typing import Any

from envs.support.fingerprint import Walk, with_inner_code
from training.runs.learner import Learner, is_built_in, overrides

_PLAYING_METHODS = ("agent", "predict", "forward")
_SET_BY_THE_RUN = {"game", "settings", "device", "steps", "iteration"}


class _NameWalk(Walk):
    """Collects the names in some members of a learner, and in all the user's code that they reach.

    Args:
        members: Methods, properties or other class attributes.
        classes: The user's classes among the learner's class and its bases.

    Attributes:
        names: The names of globals and attributes. Strings count too, since `getattr` takes them.
    """

    def __init__(self, members: tuple[object, ...], classes: list[type]) -> None:
        self.names: set[str] = set()
        self._classes = classes
        super().__init__(members)

    def follows(self, module: str | None) -> bool:
        # The learner may come from an installed package, which a walk would otherwise skip.
        return super().follows(module) or any(cls.__module__ == module for cls in self._classes)

    def add_function(self, function: FunctionType) -> None:
        for code in with_inner_code(function.__code__):
            self.names.update(code.co_names)
            self.names.update(constant for constant in code.co_consts if isinstance(constant, str))
        super().add_function(function)

    def add_object(self, value: Any) -> None:
        # `super()` refers to the learner's class, whose methods for training must stay out.
        if not any(value is cls for cls in self._classes):
            super().add_object(value)


def names_used_in_play(learner: Learner) -> set[str]:
    """Return every name in the user's playing methods, and in the user's code that those reach.

    The result includes names that are no attributes of the learner. It is empty if the learner has
    its own `saved_for_play`.
    """
    if overrides(learner, "saved_for_play"):
        return set()
    classes = [cls for cls in type(learner).__mro__ if cls is not object and not is_built_in(cls)]
    found: set[str] = set()
    new_names = set(_PLAYING_METHODS)
    while new_names:
        found |= new_names
        members = tuple(vars(cls)[name] for cls in classes for name in new_names & vars(cls).keys())
        new_names = _NameWalk(members, classes).names - found
    return found - _SET_BY_THE_RUN
