"""The solver against published figures, a slow and plain one, and sampled play."""

import functools

import numpy as np
import pytest

import agents
import envs
import training
from agents.scores import scores_of
from envs import UsageError
from tests.tools import FLEAS, SHORT
from training.evaluation.exact import exact_agents, scores_by_seat


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        ({"players": 2}, (0.59256, 0.5, 0.5, 0.5)),
        ({}, (0.45196, 0.34111, 0.34481, 0.34788)),
        ({"advanced": True}, (0.34712, 0.34374, 0.34592, 0.35134)),
    ],
)
def test_the_figures_of_an_independent_solver(options, figures):
    game = envs.make_game("floh_am_po", **options)
    random, *heroes = exact_agents(game, ["random", "greedy", "heuristic", "best_response"])
    first = training.exact_scores(game, ["random"] * game.num_players)[0]
    assert [
        first,
        *(scores_by_seat(game, hero, random).mean() for hero in heroes),
    ] == pytest.approx(figures, abs=5e-6)


@functools.cache
def graph(game):
    """Return every reachable position, colours and all, and the edges between them.

    Each edge has a parent, a child, a move and a probability.
    """
    packed, before = game.pack([game.start()]), 0
    while len(packed) > before:
        before, edges = len(packed), game.expand(packed)
        known = np.concatenate([packed, edges.positions]).view(f"V{packed.itemsize}")
        distinct, index = np.unique(known, return_inverse=True)
        packed = distinct.view(game.dtype)
    return packed, edges.parent, index[before:], edges.move, edges.probability


def plain_scores(game, lineup):
    """Value iteration over the whole graph. A seat that is None plays its best."""
    packed, parent, child, move, odds = graph(game)
    odds = odds.copy()
    status, best = game.status(packed), np.zeros(len(parent), bool)
    for seat, agent in enumerate(lineup):
        own = ~status.is_chance[parent] & (status.player[parent] == seat)
        if agent is None:
            best |= own
        else:
            odds[own] = agent.probabilities(packed[parent[own]])[np.arange(own.sum()), move[own]]
    values = ends = scores_of(status.rewards) * status.is_terminal[:, None]
    for _ in range(40):
        worth, top = values[child, status.player[parent]], np.zeros(len(packed))
        np.maximum.at(top, parent, worth)
        chosen = worth >= top[parent] - 1e-10
        weights = np.where(best, chosen / np.bincount(parent, chosen)[parent], odds)
        values = ends + np.transpose(
            [np.bincount(parent, weights * v[child], len(packed)) for v in values.T]
        )
    return values[np.flatnonzero(packed == game.pack([game.start()]))[0]]


class _BySeat:
    """Gives to dog 0 or 1 if it can: an agent for which the seats are not alike."""

    def __init__(self, game, seed=0):
        self.game = game

    def probabilities(self, positions):
        targets = (positions["player"][:, None] + np.arange(4)) % self.game.num_players
        odds = self.game.action_masks(positions) * 0.1**targets
        return odds / odds.sum(axis=1, keepdims=True)

    def act(self, positions):
        return self.probabilities(positions).argmax(axis=1)


@pytest.mark.parametrize("advanced", [False, True])
def test_against_a_plain_solver(advanced):
    game = envs.make_game(
        "floh_am_po", road_tiles=1 + advanced, advanced=advanced, start_fleas=[4, 0, 2]
    )
    odd, greedy, random = _BySeat(game), agents.make("greedy", game), agents.make("random", game)
    for lineup in ([greedy, random, odd], [odd] * 3):
        assert training.exact_scores(game, lineup) == pytest.approx(
            plain_scores(game, lineup), abs=1e-9
        )
    assert training.exact_scores(game, ["equilibrium"] * 3) == pytest.approx(
        plain_scores(game, [None] * 3), abs=1e-9
    )
    best = plain_scores(game, [odd, None, odd])[1]
    assert training.exploitability(game, odd)["best_response"][1] == pytest.approx(best, abs=1e-9)
    response = f"best_response:against={__file__}:_BySeat"
    assert training.exact_scores(game, [odd, response, odd])[1] == pytest.approx(best, abs=1e-9)


def test_against_sampled_play():
    game, lineup = (
        envs.make_game("floh_am_po", players=4, road_tiles=5, advanced=True),
        ["heuristic", "random"] * 2,
    )
    sampled = training.play_games(game, lineup, 100_000, rotate=False)
    assert sampled.score == pytest.approx(training.exact_scores(game, lineup), abs=0.005)


@pytest.mark.parametrize(("players", "road"), [(3, 4), (3, 5), (3, 6), (3, 14), (4, 4)])
def test_nobody_gains_on_the_equilibrium_even_where_it_must_mix(players, road):
    game = envs.make_game("floh_am_po", players=players, road_tiles=road)
    assert 0 <= training.exploitability(game, "equilibrium")["nash_conv"] < 1e-8
    assert training.exploitability(game, "random")["nash_conv"] > 1e-3


def test_the_equilibrium_plays_positions_that_no_throw_leads_to():
    d = {
        "player": 0,
        "phase": "act",
        "winner": None,
        "tiles": [0, 3, 0],
        "fleas": [0] * 6,
        "jumping": list(range(6)),
    }
    assert agents.make("equilibrium", SHORT).act(SHORT.pack([SHORT.position(d)]))[0] in (1, 2)


def test_what_cannot_be_exact_is_refused(monkeypatch):
    class Colourful(_BySeat):
        def probabilities(self, positions):
            odds = self.game.action_masks(positions) * (1.0 + positions["jumping"][:, :4])
            return odds / odds.sum(axis=1, keepdims=True)

    with pytest.raises(UsageError, match="tells flea colours apart"):
        training.exact_scores(FLEAS, [Colourful(FLEAS), "random", "random"])
    with pytest.raises(UsageError, match=r"mcts has no method probabilities.*play_games"):
        training.exact_scores(FLEAS, ["mcts", "random", "random"])
    with pytest.raises(UsageError, match=r"699\.3 GB of memory, and the limit is 4 GB"):
        agents.make("equilibrium", envs.make_game("floh_am_po", players=4, road_tiles=100))
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.001")
    with pytest.raises(UsageError, match=r"limit is 0\.001 GB"):
        agents.make("best_response", FLEAS)
