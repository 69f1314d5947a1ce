"""A solution is right or refused: on random games against brute force, and on awkward ones."""

import numpy as np
import pytest

import agents
import envs
import training
from agents.exact import chains, listing
from agents.exact.graph_solver import GraphSolver
from agents.exact.solution import measure_gap, perfect_play
from tests.agents import brute_force
from tests.agents.hurdles import Hurdles
from tests.agents.maze import CHANCE, END, Maze, pushing_race

pytestmark = pytest.mark.usefixtures("cache", "own_registry")


def scores(solution):
    return solution.values(solution.game.pack([solution.game.start()]))[0]


def unchecked(game):
    """Skip the check on first use, as if a slip were too rare for it to meet."""
    game._is_checked = True
    return game


def assert_right(game, solution, sides):
    steps = brute_force.steps_of(game, solution.agent())
    true = brute_force.scores_after(game, steps)
    reachable = brute_force.reachable(game)
    assert solution.values(game.every[reachable]) == pytest.approx(true[reachable], abs=1e-6)
    gains = [brute_force.best_response(game, steps, side) - true[0, side].sum() for side in sides]
    assert sum(gains) - 1e-9 <= solution.gap <= 1e-4


@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_random_games_with_cycles_draws_and_teams_match_brute_force(players):
    refused = 0
    for seed in range(30):
        rng = np.random.default_rng([players, seed])
        game = unchecked(brute_force.random_game(rng, players, rng.integers(3, 12)))
        team_of = np.arange(players) if seed % 2 else rng.permutation(players) % rng.integers(2, 4)
        sides = [np.flatnonzero(team_of == team).tolist() for team in np.unique(team_of)]
        try:
            solution = agents.solve(game, teams=sides)
        except agents.NotExactError:
            assert len(sides) > 2, seed
            refused += 1
        else:
            assert_right(game, solution, sides)
    assert refused <= 1


class _Fixed:
    """Has a random policy, in which many actions are never taken, so that it often stalls."""

    def __init__(self, game, rng):
        self.game = game
        shape = (len(game.every), game.num_actions)
        self.weights = rng.random(shape) * (rng.random(shape) < 0.3)

    def probabilities(self, positions):
        weights = self.weights[positions["node"]] * self.game.action_masks(positions)
        weights[:, 0] += weights.sum(axis=1) == 0
        return weights / weights.sum(axis=1, keepdims=True)

    def act(self, positions):
        return self.probabilities(positions).argmax(axis=1)


@pytest.mark.parametrize("is_iterative", [False, True])
def test_scores_and_best_responses_in_random_games_match_brute_force(is_iterative, monkeypatch):
    if is_iterative:
        monkeypatch.setattr(chains, "_ALWAYS_FACTORISED", 0)
    for seed in range(20):
        rng = np.random.default_rng([seed, is_iterative])
        players = 2 + seed % 2
        game = unchecked(brute_force.random_game(rng, players, rng.integers(3, 12)))
        agent = _Fixed(game, rng)
        steps = brute_force.steps_of(game, agent)
        report = training.exploitability(game, agent, exact=True)
        best = [brute_force.best_response(game, steps, [seat]) for seat in range(players)]
        assert report["self_play"] == pytest.approx(brute_force.scores_after(game, steps)[0])
        assert report["best_response"] == pytest.approx(best, abs=1e-7)
        assert_right(game, agents.solve(game, [None, *[agent] * (players - 1)]), [[0]])


def test_an_equilibrium_that_must_mix_is_found():
    game = pushing_race(goal=5)
    solution = agents.solve(game)
    assert training.exact_scores(game, ["equilibrium"] * 3) == pytest.approx(scores(solution))
    assert measure_gap(perfect_play(game)) - 1e-9 <= solution.gap < 1e-6
    decisions = game.every.compress(game.action_masks(game.every).any(axis=1))
    probabilities = solution.agent().probabilities(decisions)
    assert not np.allclose(6 * probabilities, np.rint(6 * probabilities))


def _without_equilibrium():
    """Each seat can stop, which is better than endless play, but best if the next seat stops."""
    wins = [[END, seat] for seat in range(4)]
    choices = [[seat, [1 + (seat + 1) % 3, 4 + seat]] for seat in range(3)]
    stops = [[CHANCE, [7 + seat] * 2 + [7 + (seat + 2) % 3] * 5] for seat in range(3)]
    return Maze([[CHANCE, [1, 2, 3]], *choices, *stops, *wins], 4)


def test_a_game_without_an_equilibrium_is_refused_with_its_gap_but_can_be_scored():
    game = _without_equilibrium()
    with pytest.raises(agents.NotExactError, match=r"no equilibrium.*gap of 0\.\d+.*0\.0001"):
        agents.solve(game)
    with pytest.raises(agents.NotExactError, match="gap of"):
        agents.make("equilibrium", game)
    solution = agents.solve(game, tolerance=1)
    exploits = training.exploitability(game, solution.agent())
    assert exploits["self_play"] == pytest.approx(scores(solution), abs=1e-6)
    assert exploits["nash_conv"] == pytest.approx(solution.gap, abs=1e-6)
    assert solution.gap > 1e-4
    with pytest.raises(envs.UsageError, match="tolerance must be a number"):
        agents.solve(game, tolerance=-1)


def _heads_in_a_row(heads, may_stop=True):
    """Seat 0 takes a draw, or throws. Tails leads back to that choice, and enough heads win."""
    throws = [[CHANCE, [0, node + 1]] for node in range(1, heads + 1)]
    return unchecked(Maze([[0, [1, heads + 2] if may_stop else [1]], *throws, [END, 0], [END, -1]]))


def test_a_rare_win_gets_its_value():
    assert scores(agents.solve(_heads_in_a_row(20)))[0] == pytest.approx(1, abs=1e-6)


def test_a_win_that_is_too_rare_for_arithmetic_is_refused():
    with pytest.raises(agents.NotExactError, match=r"gap of 0\.5|goes on for too long"):
        agents.solve(_heads_in_a_row(50))
    with pytest.raises(agents.NotExactError, match="goes on for too long"):
        training.exact_scores(_heads_in_a_row(50, may_stop=False), ["random"] * 2)


@pytest.mark.parametrize("players", [2, 3])
def test_a_sure_winner_does_not_walk_in_circles(players):
    """On a long path seat 0 may go on or back, and always wins. Seat 1 has a choice before that."""
    length = 60
    path = [[0, [node - 1, node + 1]] for node in range(2, length)]
    nodes = [[1, [1, 1]], [CHANCE, [0, 2]], *path, [END, 0]]
    result = training.play_games(Maze(nodes, players), ["equilibrium"] * players, 30)
    assert result.length.max() < 2 * length


def test_a_quick_win_is_preferred_to_a_slow_one():
    slow = [[CHANCE, [1] * 8 + [node + 1]] for node in range(1, 5)]
    game = unchecked(Maze([[0, [1, 5]], *slow, [END, 0]]))
    assert agents.solve(game).agent().probabilities(game.every[:1])[0, 1] == 1


@pytest.mark.parametrize(
    ("lineup", "teams"),
    [(None, None), (None, [[0, 2]]), (["random", None, None], [[1, 2]]), (["random"] * 3, None)],
    ids=str,
)
def test_stages_and_rotation_change_no_value(lineup, teams, monkeypatch, capfd):
    monkeypatch.setattr(listing, "LEAST_STAGE", 1)
    game = Hurdles()
    quick = agents.solve(game, lineup, teams)
    plain = agents.solve(Hurdles(without=["stages", "rotation"]), lineup, teams)
    positions = training.play_games(game, ["random"] * 3, 30, record=True).arrays()["position"]
    assert quick.values(positions) == pytest.approx(plain.values(positions), abs=1e-9)
    assert (quick.size < plain.size / 2) == (lineup is None and teams is None)
    assert "disagrees" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("slip", "part", "message"),
    [
        ({"bonus": 1}, "rotation", "rotate turns it into .* not the same game"),
        ({"stage_length": 1}, "stages", r"move \d lowers stage from"),
    ],
)
def test_a_wrong_part_is_refused_on_first_use_or_set_aside(slip, part, message, monkeypatch, capfd):
    monkeypatch.setattr(listing, "LEAST_STAGE", 1)
    with pytest.raises(envs.UsageError, match=message):
        agents.solve(Hurdles(**slip))
    monkeypatch.setattr(GraphSolver, "least_seconds_to_cache", 0)
    true = scores(agents.solve(Hurdles(**slip, without=[part])))
    assert scores(agents.solve(unchecked(Hurdles(**slip)))) == pytest.approx(true, abs=1e-9)
    assert f"`{part}` disagrees with the rules" in capfd.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"counts_turns": 1},
        {"sides": 100_000, "remembers": 1},
        {"sides": 100_000, "counts_turns": 1},
    ],
)
def test_a_game_without_an_end_to_its_positions_is_refused(options, monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.03")
    with pytest.raises(agents.NotExactError, match="too large"):
        agents.solve(unchecked(Hurdles(goal=3, **options)))


def test_a_game_with_very_many_outcomes_is_solved():
    many = agents.solve(unchecked(Hurdles(goal=3, sides=100_000)))
    assert scores(many) == pytest.approx(scores(agents.solve(Hurdles(goal=3))))
