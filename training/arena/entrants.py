"""Who takes part in an arena, and under which labels."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from agents.loading import labels, spec_text
from agents.loading.built_in_spec import path_spec
from agents.loading.labels import Labelled
from agents.loading.resolving import resolve
from agents.networks.weights import checkpoints_in
from envs import Game
from envs.batch.opponents import check_agent, is_spec
from envs.support import checks, parsing, prefixed
from training.evaluation.matches import label_of, numbered

MAX_ENTRANTS = 1000


class _Checkpoints(NamedTuple):
    """A run's folder of checkpoints, as a spec names it."""

    run_name: str
    files: list[Path]
    settings: dict[str, object]


def read_entrants(agents: object, game: Game) -> list[Labelled]:
    """Return the entrants that the user's agents stand for.

    Args:
        agents: a dict from labels to agents, a list of agents, or one agent. Each is an object or a
            spec. A run's folder of checkpoints gives one entrant for each, labelled RUN@STEPS.
        game: the game that they are to play.

    Raises:
        UsageError: an agent cannot play the game, or there are more than `MAX_ENTRANTS`.
    """
    listed = labels.labelled(agents)
    checks.whole_number(len(listed), "the number of agents", 0, MAX_ENTRANTS)
    folders = [_checkpoints_of(entry) for entry in listed]
    run_names = Counter(folder.run_name for folder in folders if folder)

    entrants = []
    for entry, folder in zip(listed, folders, strict=True):
        with prefixed("" if entry.is_own_label else f"{entry.label}: "):
            if folder is None:
                entrants.append(_single_entrant(entry, game))
                continue
            takes_run_name = entry.is_own_label and run_names[folder.run_name] == 1
            name = folder.run_name if takes_run_name else entry.label
            for file in folder.files:
                spec = resolve(spec_text.join(path_spec(file), folder.settings))
                entrants.append(Labelled(f"{name}@{int(file.stem)}", spec))
    return entrants


def _checkpoints_of(entry: Labelled) -> _Checkpoints | None:
    """Return the folder of checkpoints that an entry names, or None if it names none."""
    if not is_spec(entry.agent):
        return None
    head, settings = spec_text.split(os.fspath(entry.agent))
    folder = parsing.path(head)
    files = checkpoints_in(folder) if head else []
    if not files:
        return None
    run_folder = Path(os.path.abspath(folder)).parent
    return _Checkpoints(run_folder.name, files, settings)


def _single_entrant(entry: Labelled, game: Game) -> Labelled:
    """Return an entry with its spec resolved or its agent checked, and with its final label."""
    agent = resolve(entry.agent, game) if is_spec(entry.agent) else check_agent(entry.agent, game)
    return Labelled(label_of(entry.agent) if entry.is_own_label else entry.label, agent)


def join_entrants(
    listed: list[Labelled], rivals: list[Labelled]
) -> tuple[list[Labelled], list[int]]:
    """Join the listed entrants and those of `--against`.

    Returns:
        All entrants, with the listed ones first and repeated labels numbered, and the places of the
        rivals among them. A rival that is also listed is one entrant.

    Raises:
        UsageError: one label stands for two specs, or there are more than `MAX_ENTRANTS`.
    """
    checks.whole_number(len(listed) + len(rivals), "the number of agents", 0, MAX_ENTRANTS)
    joined = list(listed)
    for rival in rivals:
        if rival not in joined:
            joined.append(rival)
    rival_places = list(dict.fromkeys(joined.index(rival) for rival in rivals))

    # This refuses a label that is given to two different specs.
    labels.by_label([entrant for entrant in joined if is_spec(entrant.agent)])
    by_label: dict[str, Labelled] = {}
    for entrant in joined:
        label = numbered(entrant.label, by_label)
        by_label[label] = entrant._replace(label=label)
    return list(by_label.values()), rival_places
