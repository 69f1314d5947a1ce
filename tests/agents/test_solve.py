"""`agents.solve`, for games with only their rules and for those whose quicker parts are wrong."""

import json
import subprocess
import sys

import numpy as np
import pytest

import agents
import envs
import training
from agents.exact import graph_solver, memory, sizing, stage
from agents.exact.limits import can_solve_within, is_solvable, solver_for
from agents.exact.listing import list_game
from agents.exact.sampling import samples
from agents.exact.solution import measure_gap
from agents.exact.solver import Problem
from agents.exact.solvers import Solvers
from agents.exact.values import ExactValues
from envs.pig_dice.game import PigDice
from envs.royal_ur.game import RoyalUr
from tests.agents.maze import CHANCE, END, Maze, random_maze, tic_tac_toe
from tests.agents.race import Race
from tests.envs.variants import only
from tests.tools import ROOT

pytestmark = pytest.mark.usefixtures("cache", "own_registry")
BLANK = envs.make_game("fliegenschmaus", players=3, flies=1, endless=True, deck="blank")
WINS = [[END, 0], [END, 1]]


def scores(solution):
    return solution.values(solution.game.pack([solution.game.start()]))[0]


def test_pig_matches_neller_and_presser():
    solution = agents.solve(PigDice(target=100))
    assert (solution.size, scores(solution)[0]) == (490_150, pytest.approx(0.530593, abs=1e-6))


def test_ur_and_all_that_follows_from_its_solution(command):
    game = RoyalUr(2)
    solution = agents.solve(game)
    assert (solution.size, scores(solution)[0]) == (12_869, pytest.approx(0.518573, abs=1e-6))
    assert solution.gap < 1e-5
    assert (
        training.measure_regret(game, "expert", 50)["lost"]
        < 1e-8
        < training.measure_regret(game, "random", 50)["lost"]
    )
    exploits = training.exploitability(game, "random", exact=True)
    assert exploits["best_response"][0] == pytest.approx(
        training.exact_scores(game, ["best_response", "random"])[0]
    )
    played = training.play_games(game, ["equilibrium", "random"], 4000, record=True)
    exact = (
        scores(agents.solve(game, ["equilibrium", "random"]))[0]
        + training.exact_scores(game, ["random", "expert"])[1]
    )
    assert played.low[0] - 0.01 < exact / 2 < played.high[0] + 0.01
    analysis = training.analyse(game, played.moves[0])
    assert analysis.exact
    assert analysis.start == pytest.approx(scores(solution))


def test_a_run_on_any_game_has_exact_curves_and_gives_expert_a_network(tmp_path):
    game, short = (
        RoyalUr(2),
        {"steps": 2000, "games": 32, "eval_games": 20, "final_games": 20, "evaluations": 1},
    )
    run = training.train(game, "td", out=tmp_path / "run", exact_seconds=1000, **short)
    assert run.evaluations["regret"].shape == (2,)
    exact = training.exploitability(game, run, exact=True)["nash_conv"]
    assert run.evaluations["nash_conv"][-1] == pytest.approx(exact, abs=1e-4)
    searching = agents.make(f"expert:network={run.path}", game)
    assert training.measure_regret(game, searching, 20)["lost"] > 1e-6
    with pytest.raises(envs.UsageError, match="not learned"):
        training.exploitability(game, run, steps=10, exact=True)


def test_tic_tac_toe_is_a_draw():
    solution = agents.solve(game := tic_tac_toe())
    assert (solution.size, scores(solution).tolist()) == (4520, [0.5, 0.5])
    corner = game.pack([game.start().child(0)])
    assert np.array_equal(
        solution.action_values(corner)[0], [0, 0, 0, 0.5, 0, 0, 0, 0, np.nan], equal_nan=True
    )


def plain_values(game, lineup, sides):
    nodes, players = game.options["nodes"], game.num_players
    values = np.full((len(nodes), players), 1 / players)
    for _ in range(300):
        for node, (who, what) in reversed(list(enumerate(nodes))):
            if who == END:
                values[node] = np.eye(players)[what] if what >= 0 else 1 / players
            else:
                is_free = who != CHANCE and lineup[who] is None
                values[node] = (
                    values[max(what, key=lambda k: values[k] @ sides[who])]
                    if is_free
                    else values[what].mean(0)
                )
    return values


@pytest.mark.parametrize(
    ("lineup", "team"),
    [
        ([None, None], [0]),
        (["random", None], [1]),
        (["random"] * 3, []),
        ([None, "random", "random"], [0]),
        ([None] * 3, [0, 2]),
        (["random", None, None, "random"], [1, 2]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_games_with_cycles_match_plain_value_iteration(lineup, team, seed):
    game, side = random_maze(seed, len(lineup)), np.isin(range(len(lineup)), team or [0])
    sides = [side if member else ~side for member in side]
    solution, expected = agents.solve(game, lineup, [team]), plain_values(game, lineup, sides)
    assert scores(solution) @ side == pytest.approx(expected[0] @ side, abs=1e-7)
    assert scores(solution).sum() == pytest.approx(1)
    assert solution.gap < 1e-7


def test_rounding_does_not_choose_between_equal_actions():
    """Seat 0 wins a third either way, and chooses who gets the rest."""
    wins = [[END, seat] for seat in range(3)]
    game = Maze(
        [
            [0, [1, 2]],
            [CHANCE, [4, 5, 5]],
            [CHANCE, [3, 3, 3, 3, 3, 6, 6, 6, 6]],
            [CHANCE, [4, 4, 4, 6, 6]],
            *wins,
        ],
        3,
    )
    assert scores(agents.solve(game)) == pytest.approx([1 / 3] * 3, abs=1e-12)


def test_the_gap_shows_what_a_seat_could_gain():
    game = Maze([[0, [1, 2]], *WINS])
    problem = Problem([None, None])
    stored = Solvers(game).solve(problem).stored
    stored.mix = lambda positions, parent, first, weights: weights.fill(1)
    stored.arrays[1][0] = 0  # That is the lead of random play at the start.
    assert measure_gap(ExactValues(stored, problem)) == pytest.approx(0.5)


@pytest.mark.parametrize("players", [2, 3])
def test_a_won_game_is_finished_where_it_could_go_round(players):
    ring = [[0, [1, 4]], [1, [2]], [0, [3, 0]], [0, [2, 0]], [0, [0, 5]], [END, 0]]
    game = Maze(ring, players)
    result = training.play_games(game, ["equilibrium"] * players, 30, record=True)
    assert {len(moves) for moves in result.moves} == {2}


def test_a_seat_that_would_lose_goes_round_for_a_draw():
    assert scores(agents.solve(Maze([[0, [1, 3]], [1, [0, 2]], *WINS]))) == pytest.approx(
        [0.5, 0.5]
    )


def test_a_decision_without_a_move_is_named():
    with pytest.raises(envs.UsageError, match=r"'node': 1.*a decision has no legal action"):
        agents.solve(Maze([[CHANCE, [1]], [0, []]]))


def test_a_wrong_canonical_form_is_set_aside(capfd):
    game = Maze([[CHANCE, [1, 2]], [0, [3, 4]], [0, [4, 4]], *WINS], alike=[[2, 1]])
    assert scores(agents.solve(game)).tolist() == [0.5, 0.5]
    assert "`canonical` disagrees with the rules" in capfd.readouterr().err


@pytest.mark.parametrize("by", ["numbering", "solver"])
@pytest.mark.parametrize("twist", [{}, {"bonus": 1}, {"coin_moves": 1}, {"pushes": 1}], ids=str)
def test_quicker_parts_give_the_true_values_or_are_set_aside(by, twist, capfd):
    quick, plain = Race(by, **twist), Race(**twist)
    assert scores(agents.solve(quick)) == pytest.approx(scores(agents.solve(plain)), abs=1e-6)
    is_broken = bool(twist) and (by, twist) != ("solver", {"pushes": 1})
    assert (f"`{by}` disagrees" in capfd.readouterr().err) == is_broken
    ours, truth = (training.exploitability(game, "random", exact=True) for game in (quick, plain))
    for key in ("self_play", "best_response"):
        assert ours[key] == pytest.approx(truth[key], abs=1e-6)
    lineup = ["random", "best_response"]
    assert training.exact_scores(quick, lineup) == pytest.approx(
        training.exact_scores(plain, lineup), abs=1e-6
    )


def test_a_broken_assumption_is_named_if_the_game_is_too_large_without_it(monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.000001")
    with pytest.raises(
        agents.NotExactError, match=r"assumes that the rules treat all seats alike.*too large"
    ):
        agents.solve(Race("numbering", bonus=2))


@pytest.mark.parametrize(
    "game",
    [
        envs.make_game("floh_am_po", players=2, road_tiles=4, advanced=True),
        envs.make_game(
            "fliegenschmaus",
            flies=1,
            endless=True,
            deck=only(swatter=1, green=2, blue=1, scent=1, brush=1),
        ),
    ],
    ids=["numbering", "solver"],
)
@pytest.mark.parametrize("lineup", [[None, None], [None, "greedy"]], ids=str)
def test_the_built_in_solvers_agree_with_the_general_one(game, lineup):
    lineup = [spec and agents.make(spec, game) for spec in lineup]
    problem = Problem(lineup, hero=0)
    quick = Solvers(game).solve(problem)
    plain = Solvers(game, without=("numbering", "solver")).solve(problem)
    assert type(quick.stored) is not type(plain.stored)
    assert quick.values(samples(game))[:, 0] == pytest.approx(
        plain.values(samples(game))[:, 0], abs=1e-4
    )


def test_three_players_with_blank_cards():
    assert BLANK.options["deck"] == only(blue=38, swatter=9, brush=9, scent=6)
    solution = agents.solve(BLANK)
    assert (solution.size, scores(solution)) == (
        243_029,
        pytest.approx([0.386, 0.318, 0.296], abs=1e-3),
    )
    assert solution.gap < 1e-4
    assert training.exploitability(BLANK, "heuristic", exact=True)["nash_conv"] == pytest.approx(
        0.18667, abs=1e-5
    )
    assert scores(agents.solve(BLANK, teams=[[0, 2]]))[1] == pytest.approx(0.08943, abs=1e-5)
    colluding = agents.solve(BLANK, ["heuristic", None, None], [[1, 2]])
    assert scores(colluding)[0] == pytest.approx(0.16983, abs=1e-5)
    assert training.exact_scores(BLANK, ["heuristic", *[colluding.agent()] * 2])[
        0
    ] == pytest.approx(0.16983, abs=1e-5)
    with pytest.raises(envs.UsageError, match="two or three players"):
        envs.make_game("fliegenschmaus", players=4, deck="blank")


def test_an_agent_that_tells_merged_positions_apart_is_refused():
    class Superstitious:
        def probabilities(self, positions):
            masks = BLANK.action_masks(positions)
            weights = masks * (
                1 + np.arange(masks.shape[1]) * (positions["pads"] < 0).sum(axis=1, keepdims=True)
            )
            return weights / weights.sum(axis=1, keepdims=True)

        def act(self, positions):
            return self.probabilities(positions).argmax(axis=1)

    with pytest.raises(agents.NotExactError, match="`canonical` merges"):
        agents.solve(BLANK, [Superstitious(), None, None])


def test_the_command(command, tmp_path):
    game = ("--game", "floh_am_po", "--option", "road_tiles=2")
    ran = command("solve", "-", "-", "-", "--team", "0,2", *game, "--json", "out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert set(report) == {"format", "game", "scores", "size", "gap"}
    assert report["scores"][1] == pytest.approx(0.19660, abs=1e-5)
    assert "0.196599" in ran.out
    assert "each of the 3 seats" in command("solve", "random", "-", *game).err


@pytest.mark.parametrize(
    ("lineup", "teams", "reason"),
    [
        ([None, None], None, "a lineup must be a list of 3"),
        (None, [[0, 1], [1, 2]], "seat 1 twice"),
        (["random", None, None], [[0, 1]], "seat 0 has an agent"),
        (None, [[1, 3]], "from 0 to 2, not 3"),
        (None, [1, 2], "lists of seats"),
        (None, [[0, 1, 2]], "all seats"),
    ],
)
def test_bad_lineups_and_teams(lineup, teams, reason):
    with pytest.raises(envs.UsageError, match=reason):
        agents.solve(BLANK, lineup, teams)


@pytest.mark.parametrize("game", [RoyalUr(7), PigDice(target=90)], ids=str)
def test_a_game_that_is_too_large_is_refused_with_its_size(game, monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.005")
    assert not is_solvable(game)
    with pytest.raises(agents.NotExactError, match=r"at least [\d,]+ positions.*FLYFLEA_SOLVER_GB"):
        agents.solve(game)
    with pytest.raises(agents.NotExactError, match="expert:network=RUN"):
        agents.make("expert", game)


def test_the_box_is_refused_without_a_move(monkeypatch):
    monkeypatch.setattr(game := envs.make_game("fliegenschmaus", flies=3), "arrays", None)
    with pytest.raises(agents.NotExactError, match="too large"):
        agents.solve(game)


def test_the_cache_follows_the_rules(cache, monkeypatch):
    """These two games are equal by their options, as a game is before and after an edit."""
    monkeypatch.setattr(type(solver_for(Race())), "least_seconds_to_cache", 0)
    before, after = Race(pushes=2), Race(pushes=2)
    after._settings["bonus"] = 1
    first = scores(agents.solve(before))
    assert solver_for(before).is_cached()
    assert not solver_for(after).is_cached()
    monkeypatch.setattr(memory, "_kept", {})
    assert (
        scores(agents.solve(before)).tolist()
        == first.tolist()
        != scores(agents.solve(after)).tolist()
    )


def test_an_edit_to_a_rule_changes_the_fingerprint(tmp_path):
    def fingerprint(source):
        (tmp_path / "ur.py").write_text(source)
        command = [sys.executable, "-B", "-c", "import ur; print(ur.RoyalUr().fingerprint)"]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    text = (ROOT / "envs/royal_ur/game.py").read_text()
    assert (
        fingerprint(text)
        == fingerprint(text)
        != fingerprint(text.replace("ROSETTES = 0b01", "ROSETTES = 0b00"))
    )


def test_a_cached_solution_is_the_same(monkeypatch):
    """This one holds its decisions, and how to play some of them."""
    game = Maze([[0, [1, 4]], [1, [2]], [0, [3, 0]], [0, [2, 0]], [0, [0, 5]], [END, 0]], 3)
    monkeypatch.setattr(type(solver_for(game)), "least_seconds_to_cache", 0)
    monkeypatch.setattr(memory, "_kept", {})
    first = agents.solve(game)
    monkeypatch.setattr(memory, "_kept", {})
    monkeypatch.setattr(type(solver_for(game)), "solve", None)
    again = agents.solve(game)
    assert (again.size, again.gap) == (first.size, first.gap)
    assert again.agent().probabilities(game.every[:5])[:, 1].tolist() == [1, 0, 1, 1, 1]


def test_what_is_quick_enough_follows_from_the_size_alone():
    game = RoyalUr(2)
    answers = [can_solve_within(game, seconds) for seconds in (0.01, 1, 0.01)]
    assert answers == [False, True, False]


@pytest.mark.parametrize(
    "game", [RoyalUr(3), PigDice(target=60), BLANK], ids=["ur", "pig", "blank"]
)
def test_a_forecast_turns_down_no_listing_that_just_keeps_to_its_limit(game):
    sizes = []
    explorer = solver_for(game)._lister_for_estimates(0).explorer
    list_game(explorer, "stages" in game.parts, sizes.append)
    assert len(sizes) > 1
    assert not any(sizing._is_too_slow(size, sizes[-1].effort) for size in sizes)


def test_a_listing_that_is_far_too_slow_stops_long_before_its_limit(monkeypatch):
    monkeypatch.setattr(sizing, "_sizes", {})
    assert not is_solvable(envs.make_game("fliegenschmaus", flies=1))
    ((size, _),) = sizing._sizes.values()
    assert size.effort < graph_solver._QUICK_EDGES / 3


def test_an_interruption_ends_the_sweeps_and_leaves_no_solution(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    game = PigDice(target=21)
    with monkeypatch.context() as patch:
        patch.setattr(stage.futures, "wait", interrupt)
        with pytest.raises(KeyboardInterrupt):
            agents.solve(game)
    assert training.exploitability(game, "equilibrium")["nash_conv"] < 1e-9
