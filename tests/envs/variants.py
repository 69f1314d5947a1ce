"""The games that the shared suites run over, and a stock of positions from each."""

import functools

import numpy as np
import pytest

import envs
from tests.envs.outside_pig import Pig
from tests.twins import fliegenschmaus, floh_am_po

TWINS = {"fliegenschmaus": fliegenschmaus, "floh_am_po": floh_am_po}


def only(**cards):
    """Return a deck of these cards and no others."""
    return dict.fromkeys(fliegenschmaus.CARDS, 0) | cards


# Options cost nothing to compile, but each pair of a game and a number of players does.
BUILT_IN = {
    "flies2": ("fliegenschmaus", {}),
    "flies3": ("fliegenschmaus", {"players": 3}),
    "flies4": ("fliegenschmaus", {"players": 4}),
    "flies2-no-cards": ("fliegenschmaus", {"flies": 2, "deck": only()}),
    "flies2-walls": (
        "fliegenschmaus",
        {"flies": 2, "deck": only(swatter=3, red=2, yellow=2, scent=1)},
    ),
    "flies3-one-fly": (
        "fliegenschmaus",
        {"players": 3, "flies": 1, "deck": {"scent": 20, "brush": 0}},
    ),
    "flies4-walls": (
        "fliegenschmaus",
        {
            "players": 4,
            "flies": 3,
            "deck": only(swatter=4, brush=2, scent=2, green=1, **{"red+blue": 3}),
        },
    ),
    "flies2-250-cards": (
        "fliegenschmaus",
        {"flies": 3, "deck": only(red=99, green=99, swatter=30, brush=22)},
    ),
    "flies2-endless": ("fliegenschmaus", {"flies": 2, "endless": True}),
    "flies3-endless-few-cards": (
        "fliegenschmaus",
        {
            "players": 3,
            "flies": 1,
            "endless": True,
            "deck": only(swatter=1, red=1, blue=2, scent=1),
        },
    ),
    "fleas2": ("floh_am_po", {"players": 2}),
    "fleas3": ("floh_am_po", {}),
    "fleas3-advanced": ("floh_am_po", {"advanced": True, "start_fleas": [5, 0, 3]}),
    "fleas3-one-tile": ("floh_am_po", {"road_tiles": 1}),
    "fleas4": ("floh_am_po", {"players": 4}),
    "fleas4-long-advanced": ("floh_am_po", {"players": 4, "advanced": True, "road_tiles": 100}),
}
VARIANTS = BUILT_IN | {"pig2": (Pig.name, {}), "pig2-short": (Pig.name, {"target": 10})}


def make(variant):
    name, options = VARIANTS[variant]
    return envs.make_game(name, **options)


def over(*variants):
    """Run a test once with each of these variants as its `game`."""
    return pytest.mark.parametrize("game", [make(variant) for variant in variants], ids=variants)


every_variant = over(*VARIANTS)
built_in_variants = over(*BUILT_IN)
every_game = over("flies2", "fleas3", "pig2")


def random_moves(game, rng):
    """Play one game at random, and return its actions and outcomes."""
    position, moves = game.start(), []
    while not position.is_terminal:
        choices = position.legal_actions() or [outcome for outcome, _ in position.chance_outcomes()]
        moves.append(choices[int(rng.random() * len(choices))])
        position = position.child(moves[-1])
    return moves


@functools.cache
def sample(game):
    """Return up to 150 positions from whole games: decisions, chance and ends."""
    rng = np.random.default_rng(0)
    games = [game.replay(random_moves(game, rng)) for _ in range(3)]
    inner = [position for positions in games for position in positions[:-1]]
    return [inner[i] for i in rng.permutation(len(inner))[:147]] + [
        positions[-1] for positions in games
    ]


def assert_same(a, b):
    """Compare nested results exactly, types of arrays included."""
    if isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    elif isinstance(a, tuple | list) or (isinstance(a, np.ndarray) and a.dtype == object):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    else:
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        assert a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()
