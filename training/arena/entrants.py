"""The arena's agents, each under a label."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from agents.loading import specs
from envs import Game
from envs.batch.opponents import Agent, check_agent, is_spec
from envs.support import UsageError, checks, prefixed

MAX_ENTRANTS = 1000


@dataclass(frozen=True, eq=False)
class Entrant:
    label: str
    source: specs.Spec | Agent

    def is_same_agent(self, other: "Entrant") -> bool:
        return self.source is other.source or (isinstance(self.source, specs.Spec) and self.source == other.source)


def entrants_of(given: object, game: Game) -> list[Entrant]:
    """Read a dict from labels to agents, a list of agents, or one agent. Each is a spec or an object."""
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list | tuple) else [given]
        checks.whole_number(len(listed), "the number of agents", 0, MAX_ENTRANTS)
        return [_self_labelled(each, game) for each in listed]
    entrants = []
    for label, source in given.items():
        if not isinstance(label, str) or not label.strip():
            raise UsageError(f"a label must be text that is not empty, not {checks.show(label)}")
        with prefixed(f"{label}: "):
            entrants.append(Entrant(label, specs.parse(source) if is_spec(source) else check_agent(source, game)))
    return entrants


def _self_labelled(source: object, game: Game) -> Entrant:
    if isinstance(source, os.PathLike):
        return Entrant(os.fspath(source), specs.parse(source))
    if not isinstance(source, str):
        return Entrant(type(source).__name__, check_agent(source, game))
    label, text = specs.split_label(source)
    spec = specs.parse(text)
    # However a built-in agent's name was typed, the results show it one way.
    return Entrant(spec.label if label == source.strip() and spec.name else label, spec)


def enter(listed: list[Entrant], against: list[Entrant]) -> tuple[list[Entrant], list[int]]:
    """Return all entrants, with repeated labels numbered, and where those of `against` are among them."""
    checks.whole_number(len(listed) + len(against), "the number of agents", 0, MAX_ENTRANTS)
    given, rivals = list(listed), []
    for rival in against:
        same = (k for k, other in enumerate(given) if other.label == rival.label and other.is_same_agent(rival))
        rivals.append(next(same, len(given)))
        if rivals[-1] == len(given):
            given.append(rival)

    entrants: dict[str, Entrant] = {}
    for entrant in given:
        first = entrants.get(entrant.label, entrant)
        if is_spec(entrant.source) and is_spec(first.source) and not entrant.is_same_agent(first):
            raise UsageError(f"the label {checks.show(entrant.label)} is given to two different agents")
        label, copy = entrant.label, 1
        while label in entrants:
            label = f"{entrant.label} ({(copy := copy + 1)})"
        entrants[label] = Entrant(label, entrant.source)
    return list(entrants.values()), list(dict.fromkeys(rivals))
