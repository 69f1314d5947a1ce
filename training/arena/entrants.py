"""The arena's agents, each under a label."""

import os
from collections import Counter
from pathlib import Path

from agents.loading import specs
from agents.loading.kinds import path_spec, resolve
from agents.loading.specs import Labelled
from agents.networks.weights import checkpoints_in
from envs import Game
from envs.batch.opponents import check_agent, is_spec
from envs.support import checks, parsing, prefixed
from training.evaluation.matches import label_of, numbered

MAX_ENTRANTS = 1000


def entrants_of(given: object, game: Game) -> list[Labelled]:
    """Read agents as `specs.labelled` does. A run's folder of checkpoints stands for each of them, as RUN@STEPS."""
    listed = specs.labelled(given)
    checks.whole_number(len(listed), "the number of agents", 0, MAX_ENTRANTS)
    heads = [specs.split(os.fspath(each.agent)) if is_spec(each.agent) else ("", {}) for each in listed]
    runs = [Path(os.path.abspath(parsing.path(head))).parent.name for head, _ in heads]
    files = [checkpoints_in(parsing.path(head)) if head else [] for head, _ in heads]
    entrants, taken = [], Counter(run for run, own in zip(runs, files, strict=True) if own)
    for (label, agent, is_own_label), (_, settings), run, own in zip(listed, heads, runs, files, strict=True):
        with prefixed("" if is_own_label else f"{label}: "):
            name = run if is_own_label and taken[run] == 1 else label
            entrants += [Labelled(f"{name}@{int(f.stem)}", resolve(specs.join(path_spec(f), settings))) for f in own]
            if not own:
                made = resolve(agent, game) if is_spec(agent) else check_agent(agent, game)
                entrants.append(Labelled(label_of(agent) if is_own_label else label, made))
    return entrants


def enter(listed: list[Labelled], against: list[Labelled]) -> tuple[list[Labelled], list[int]]:
    """Return all entrants, with repeated labels numbered, and where those of `against` are among them."""
    checks.whole_number(len(listed) + len(against), "the number of agents", 0, MAX_ENTRANTS)
    given = list(listed)
    for rival in against:
        given += [] if rival in given else [rival]
    specs.by_label([each for each in given if is_spec(each.agent)])
    entrants: dict[str, Labelled] = {}
    for entrant in given:
        label = numbered(entrant.label, entrants)
        entrants[label] = entrant._replace(label=label)
    return list(entrants.values()), list(dict.fromkeys(map(given.index, against)))
