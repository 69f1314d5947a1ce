"""The arena's agents, each under a label."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agents.loading import specs
from agents.loading.own_weights import checkpoints_in
from envs import Game
from envs.batch.opponents import Agent, check_agent, is_spec
from envs.support import UsageError, checks, prefixed
from training.evaluation.matches import label_of, numbered

MAX_ENTRANTS = 1000


@dataclass(frozen=True, eq=False)
class Entrant:
    label: str
    source: specs.Spec | Agent
    is_own_label: bool = False
    """The user gave no label."""

    @property
    def error_prefix(self) -> str:
        """The label, unless it only repeats the name of a mixture's file, which that file's errors give."""
        file = self.source.path if isinstance(self.source, specs.Spec) and self.source.is_mixture else None
        return "" if file and file.name in self.label else f"{self.label}: "

    def is_same_agent(self, other: "Entrant") -> bool:
        return self.source is other.source or (isinstance(self.source, specs.Spec) and self.source == other.source)


def entrants_of(given: object, game: Game) -> list[Entrant]:
    """Read a dict from labels to agents, a list of agents, or one agent. Each is a spec or an object."""
    entrants = _as_given(given, game)
    runs = {each: _run_name(each) for each in entrants if _checkpoints(each)}
    names = list(runs.values())
    expanded = []
    for entrant in entrants:
        if entrant in runs and isinstance(spec := entrant.source, specs.Spec):
            name = runs[entrant] if names.count(runs[entrant]) == 1 else entrant.label
            expanded += [Entrant(f"{name}@{int(f.stem)}", replace(spec, path=f)) for f in _checkpoints(entrant)]
        else:
            expanded.append(entrant)
    return expanded


def _checkpoints(entrant: Entrant) -> list[Path]:
    folder = entrant.source.path if isinstance(entrant.source, specs.Spec) else None
    return checkpoints_in(folder) if folder else []


def _run_name(entrant: Entrant) -> str:
    assert isinstance(entrant.source, specs.Spec)
    return Path(os.path.abspath(entrant.source.path or "")).parent.name if entrant.is_own_label else entrant.label


def _as_given(given: object, game: Game) -> list[Entrant]:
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
    if isinstance(source, str) and (split := specs.split_label(source))[1] != source:
        return Entrant(split[0], specs.parse(split[1]))
    agent = specs.parse(source) if is_spec(source) else check_agent(source, game)  # type: ignore[arg-type]
    return Entrant(label_of(source), agent, is_own_label=True)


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
        label = numbered(entrant.label, entrants)
        entrants[label] = Entrant(label, entrant.source)
    return list(entrants.values()), list(dict.fromkeys(rivals))
