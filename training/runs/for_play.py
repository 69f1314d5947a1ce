"""Finds the attributes that a user's learner plays by, beyond those that it lists.

A run's agent is made by a new learner, which has only the attributes that the weights hold. Saving
all attributes would put a replay buffer into every checkpoint. Saving only `network` would let an
agent that plays by another attribute, such as an averaged network, play untrained.
"""

from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from torch import nn

from agents.agent import PolicyAgent
from agents.saving.kinds import parts_of
from envs.support.fingerprint import Walk, with_inner_code
from training.runs.learner import Learner, is_built_in, overrides

_PLAYING_METHODS = ("agent", "predict", "forward")
_SET_BY_THE_RUN = {"game", "settings", "device", "steps", "iteration"}
_LOOK_UP_BY_NAME = {"getattr", "attrgetter", "vars", "__dict__"}
"""Code that uses one of these may compute the name of an attribute, so no walk can find it."""


class _NameWalk(Walk):
    """Collects the names in some code, and in all the user's code that it reaches.

    Args:
        code: Methods, properties, functions and classes.
        learner: The learner that the code belongs to.

    Attributes:
        names: The names of globals and attributes. Strings count too, since `getattr` takes them.
    """

    def __init__(self, code: tuple[object, ...], learner: Learner) -> None:
        self.names: set[str] = set()
        self._attributes = vars(learner)
        self._classes = _users_classes(learner)
        super().__init__(code)

    def follows(self, module: str | None) -> bool:
        # The learner may come from an installed package, which a walk would otherwise skip.
        return super().follows(module) or any(cls.__module__ == module for cls in self._classes)

    def add(self, value: object) -> None:
        # A closure or a partial function can hold an attribute's value without naming it.
        if not isinstance(value, int | float | str | tuple | None):
            self.names.update(name for name, held in self._attributes.items() if held is value)
        super().add(value)

    def add_function(self, function: FunctionType) -> None:
        for code in with_inner_code(function.__code__):
            self.names.update(code.co_names)
            self.names.update(constant for constant in code.co_consts if isinstance(constant, str))
        super().add_function(function)

    def add_object(self, value: Any) -> None:
        if isinstance(value, MethodType):
            self.add(value.__func__)
        # `super()` refers to the learner's class, whose methods for training must stay out.
        if not any(value is cls for cls in self._classes):
            super().add_object(value)


def _users_classes(learner: Learner) -> list[type]:
    """Return the user's classes among the learner's class and its bases."""
    return [cls for cls in type(learner).__mro__ if cls is not object and not is_built_in(cls)]


def _code_named(name: str, learner: Learner) -> Iterator[object]:
    """Yield the learner's methods of this name, and the code that its attribute of this name holds.

    An attribute holds code if it is a function, a helper object or an agent, or contains one.
    """
    for cls in _users_classes(learner):
        if name in vars(cls):
            yield vars(cls)[name]
    if name in _SET_BY_THE_RUN or name not in vars(learner):
        return
    # A helper may refer back to the learner, whose other attributes must stay out.
    for part in parts_of(vars(learner)[name], seen={id(learner)}):
        if isinstance(part, nn.Module):
            continue  # A module is saved with all the modules that it uses.
        yield type(part)
        if callable(part):
            yield part
        if isinstance(part, PolicyAgent):
            yield from filter(callable, vars(part).values())


def names_used_in_play(learner: Learner) -> set[str]:
    """Return every name in the user's playing methods, and in the user's code that those reach.

    If that code may compute an attribute's name, the names of all the learner's networks are added.
    The result includes names that are no attributes of the learner. If the learner has its own
    `saved_for_play`, the result holds only networks, since that list may leave out a large buffer
    on purpose.
    """
    networks = {name for name, value in vars(learner).items() if isinstance(value, nn.Module)}
    found: set[str] = set()
    new_names = set(_PLAYING_METHODS)
    while new_names:
        found |= new_names
        code = tuple(member for name in new_names for member in _code_named(name, learner))
        new_names = _NameWalk(code, learner).names - found
    if found & _LOOK_UP_BY_NAME:
        found |= networks
    if overrides(learner, "saved_for_play"):
        return found & networks
    return found - _SET_BY_THE_RUN
