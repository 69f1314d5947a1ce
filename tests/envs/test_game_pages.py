"""The tables on each game's page against the code.

The observations' scales are held in test_observations.py.
"""

import inspect
import re
from pathlib import Path

import pytest

import envs
from tests.envs.variants import make

DOCS = Path(__file__).parents[2] / "docs"
NAMES = ["fliegenschmaus", "floh_am_po", "pig_dice", "royal_ur"]
every_game = pytest.mark.parametrize("game", list(map(envs.make_game, NAMES)), ids=NAMES)


def table(game, heading):
    """Return the rows of cells in the table under a heading."""
    page = (DOCS / f"{game.name.replace('_', '-')}.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in section.splitlines()
        if line[:1] == "|"
    ][2:]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def span(cell):
    ends = [int(end) for end in cell.split("-")]
    return range(ends[0], ends[-1] + 1)


@every_game
def test_options_and_position_keys(game):
    assert [quoted(row[0])[0] for row in table(game, "Options")] == list(
        inspect.signature(type(game)).parameters
    )
    for name, default, _ in table(game, "Options"):
        value = game.options[quoted(name)[0]]
        assert isinstance(value, dict | list) or default.strip("`") == str(value)
    keys = [quoted(row[0])[0] for row in table(game, "Positions")]
    assert keys == list(game.start().to_dict()) == list(game.dtype.names)


@every_game
def test_actions(game):
    rows = table(game, "Actions")
    assert [action for row in rows for action in span(row[0])] == list(range(game.num_actions))
    for actions, first, last, *_ in rows:
        assert quoted(first + last) == [game.action_name(span(actions)[end]) for end in (0, -1)]


@every_game
def test_outcomes(game):
    rows = table(game, "Chance outcomes")
    assert rows
    for outcomes, names, *_ in rows:
        assert quoted(names) == [game.outcome_name(outcome) for outcome in span(outcomes)]


def test_copies_of_each_card():
    game = make("flies2")
    deck = {
        card: int(copies)
        for _, cards, copies in table(game, "Chance outcomes")
        for card in quoted(cards)
    }
    assert deck == game.options["deck"]


@pytest.mark.parametrize("game", list(map(envs.make_game, NAMES[:3])), ids=NAMES[:3])
@pytest.mark.parametrize("players", [2, 3, 4])
def test_observation_entries(game, players):
    names, rows = (
        envs.make_game(game.name, players=players).observation_names,
        table(game, "Observation"),
    )
    assert [index for row in rows for index in span(row[players - 1])] == list(range(len(names)))
    for row in rows:
        pattern = "|".join(re.sub("[A-Z]+", ".+", entry) for entry in quoted(row[0]))
        assert [i for i, name in enumerate(names) if re.fullmatch(pattern, name)] == list(
            span(row[players - 1])
        )


@pytest.mark.parametrize("game", list(map(envs.make_game, NAMES[:2])), ids=NAMES[:2])
def test_features(game):
    sizes = {}
    for block in ("seat", "last"):
        rows = [row for row in table(game, "Features") if row[0] == block]
        indices = [index for row in rows for index in span(row[1])]
        assert indices == list(range(len(indices)))
        sizes[block] = len(indices)
    for players in (2, 3, 4):
        variant = envs.make_game(game.name, players=players)
        assert variant.part("features").size(variant) == players * sizes["seat"] + sizes["last"]
