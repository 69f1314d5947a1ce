"""The solver of Fliegenschmaus against published figures, a step of the rules, and sampled play."""

import json
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from agents.exact.limits import can_score_within, can_solve_within, solver_for
from agents.scores import scores_of
from envs import UsageError
from envs.fliegenschmaus.pieces import FEAST, NO_CARD, SPOTS, SWATTER
from tests.envs.variants import only
from tests.tools import ONE_FLY_FLAGS, TINY, assert_refused
from training.evaluation.exact import exact_agents, scores_by_seat

pytestmark = pytest.mark.usefixtures("cache")


def endless(flies=1, **cards):
    return envs.make_game(
        "fliegenschmaus", flies=flies, endless=True, deck=only(**cards) if cards else None
    )


# With few classes of cards a table is small.
EVEN = endless(swatter=1, scent=1, green=1, **{"red+yellow": 3})
UNEVEN = endless(red=1, green=2, blue=1, scent=2)


def any_turns(game, size, seed=0):
    """Return positions at the start of a turn, from the whole table and not only likely play."""
    rng, flies = np.random.default_rng(seed), game.options["flies"]
    positions = game.pack([game.start()]).repeat(size)
    spots = rng.integers(SPOTS, size=(size, 2, flies))
    spots[:, :, 0] = rng.integers(FEAST, size=(size, 2))
    positions["flies"] = (spots[..., None] == np.arange(SPOTS)).sum(axis=2)
    pads = rng.choice([NO_CARD, *np.flatnonzero(positions["deck"][0, : SWATTER + 1])], (size, 7))
    positions["pads"] = np.where(
        (pads == SWATTER) & positions["flies"][:, :, 1:FEAST].any(axis=1), NO_CARD, pads
    )
    positions["player"] = rng.integers(2, size=size)
    return positions


def one_turn_on(game, table, positions):
    """Return seat 0's values by the real rules, using the table only where the next turn starts."""
    parent, _, probability, children = game.arrays.expand(positions)
    status, after = game.arrays.status(positions), game.arrays.status(children)
    values, going_on = scores_of(after.rewards)[:, 0], ~after.is_terminal & ~after.is_chance
    values[after.is_chance] = table(children[after.is_chance])[:, 0]
    if going_on.any():
        values[going_on] = one_turn_on(game, table, children[going_on])
    first = np.searchsorted(parent, np.arange(len(positions)))
    best = np.where(
        status.player == 0, np.maximum.reduceat(values, first), np.minimum.reduceat(values, first)
    )
    return np.where(status.is_chance, np.add.reduceat(values * probability, first), best)


def largest_residual(game, size):
    table, positions = solver_for(game).equilibrium(), any_turns(game, size)
    parts = np.array_split(positions, -(-size // 1000))
    return max(np.abs(table(part)[:, 0] - one_turn_on(game, table, part)).max() for part in parts)


def test_the_figures_of_an_independent_solver(one_fly):
    start = agents.value_function("equilibrium", one_fly)(one_fly.pack([one_fly.start()]))
    assert start[0] == pytest.approx([0.57829, 0.42171], abs=5e-6)
    sizes = [game.part("solver").size(game) for game in (one_fly, endless(2))]
    assert sizes == [3_490_625, 86_570_000]


def test_the_table_agrees_with_one_turn_of_the_rules(one_fly):
    assert largest_residual(one_fly, 10_000) < 1e-5


@pytest.mark.parametrize(
    "game",
    [
        UNEVEN,
        endless(yellow=1, swatter=1, brush=1, scent=3),
        endless(swatter=1),
        endless(2, scent=2, **{"red+yellow": 1}),
    ],
    ids=["uneven", "uneven with swatters", "nobody gets home", "two flies"],
)
def test_any_deck_is_solved(game):
    assert largest_residual(game, 2000) < 1e-5


class _BySeat:
    """An agent for which the seats differ: it likes low actions as red and high ones as yellow."""

    def __init__(self, game, seed=0):
        self.game, self.rng = game, np.random.default_rng(seed)

    def probabilities(self, positions):
        liking = np.array([0.5, 2])[:, None] ** np.arange(self.game.num_actions)
        weights = self.game.action_masks(positions) * liking[positions["player"]]
        return weights / weights.sum(axis=1, keepdims=True)

    def act(self, positions):
        return (
            self.probabilities(positions).cumsum(axis=1) < self.rng.random((len(positions), 1))
        ).sum(axis=1)


@pytest.mark.parametrize(
    ("game", "rival"), [(EVEN, "random"), (UNEVEN, "random"), (EVEN, f"{__file__}:_BySeat")]
)
def test_exact_scores_agree_with_sampled_play(game, rival):
    sampled = training.play_games(game, ["greedy", rival], 20_000)
    by_seat = [
        scores_of(sampled.rewards)[sampled.seating[:, seat] == 0, seat].mean() for seat in range(2)
    ]
    assert scores_by_seat(game, *exact_agents(game, ["greedy", rival])) == pytest.approx(
        by_seat, abs=0.012
    )


@pytest.mark.parametrize("game", [EVEN, UNEVEN], ids=["even", "uneven"])
def test_best_responses(game):
    assert 0 <= training.exploitability(game, "equilibrium")["nash_conv"] < 1e-4
    report = training.exploitability(game, "random")
    response, random = exact_agents(game, ["best_response", "random"])
    assert scores_by_seat(game, response, random) == pytest.approx(
        report["best_response"], abs=2e-5
    )
    assert sum(report["self_play"]) == pytest.approx(1)
    assert report["nash_conv"] > 0.05


@pytest.mark.parametrize(
    "sees",
    [
        lambda positions: positions["card"] == 3,
        lambda positions: (positions["pads"] == 2).any(axis=1),
        lambda positions: (positions["pads"] == NO_CARD).all(axis=1),
    ],
    ids=["a drawn blue card", "a green card on a pad", "the empty board"],
)
def test_an_agent_that_tells_equivalent_cards_apart_is_refused(sees):
    class Colourful(_BySeat):
        def probabilities(self, positions):
            even = self.game.action_masks(positions) / self.game.action_masks(positions).sum(
                axis=1, keepdims=True
            )
            return np.where(sees(positions)[:, None], super().probabilities(positions), even)

    with pytest.raises(UsageError, match=r"tells equivalent cards .* apart"):
        training.exact_scores(UNEVEN, [Colourful(UNEVEN), "random"])


@pytest.mark.parametrize("options", [{}, {"flies": 1}, {"flies": 1, "endless": True, "players": 3}])
def test_a_game_that_cannot_be_solved_says_which_can(options, monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.02")
    game = envs.make_game("fliegenschmaus", **options)
    assert "solver" not in game.parts
    for attempt in (
        lambda: game.part("solver"),
        lambda: agents.make("equilibrium", game),
        lambda: agents.make("best_response", game),
        lambda: agents.value_function("equilibrium", game),
        lambda: training.exact_scores(game, ["random"] * game.num_players),
        lambda: training.measure_regret(game, "random"),
    ):
        with pytest.raises(
            UsageError, match="endless=true it is solved for players=2 with flies=1 or 2"
        ):
            attempt()


def test_what_is_too_large_is_refused_before_anything_is_solved(command, cache, monkeypatch):
    with pytest.raises(
        UsageError, match=r"needs \d+\.\d GB of memory, and the limit is 4 GB.*expert:transfer=true"
    ):
        agents.make("expert", endless(3))
    assert agents.make("expert:transfer=true", endless(3)).weights.kind == "value"
    two = ("--option", "endless=true", "--option", "flies=2")
    assert_refused(command("arena", "equilibrium", "greedy", "--exact", *two), "GB of memory")
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0.5")
    assert_refused(command("regret", "greedy", *two), "needs 0.7", "FLYFLEA_SOLVER_GB")
    assert not list(cache.rglob("*.table"))


def test_values_that_do_not_settle_are_an_error(cache):
    with pytest.raises(UsageError, match="do not settle"):
        agents.make("equilibrium", endless(swatter=5, red=1))
    assert not list(cache.rglob("*.table"))


def test_what_fits_into_some_seconds(one_fly):
    assert can_solve_within(one_fly, 0)
    assert can_solve_within(EVEN, 60)
    assert not can_solve_within(endless(2), 60)
    assert not can_solve_within(envs.make_game("fliegenschmaus"), 10**6)
    assert can_score_within(EVEN, 60)
    assert not can_score_within(endless(2), 10**6)


def test_a_run_with_two_flies_ends_without_solving(command, cache):
    flags = ("--option", "endless=true", "--option", "flies=2", "--steps", 1, "--out", "run")
    assert command("td", *TINY, *flags).status == 0
    assert not list(cache.rglob("*.table"))


def test_expert_luck_and_analysis_use_the_solution(one_fly, command):
    played = training.play_games(one_fly, ["expert", "random"], 4, record=True, rotate=False)
    for moves in played.moves:
        analysis = training.analyse(one_fly, moves)
        assert analysis.exact
        assert analysis.lost[0] == 0
        assert analysis.skill[0] == pytest.approx(analysis.lost[1], abs=1e-4)
    command(
        "arena", "equilibrium", "--reduce-luck", "--games", 50, "--json", "out.json", *ONE_FLY_FLAGS
    )
    by_seat = json.loads(Path("out.json").read_text())["matches"][0]["by_seat"]
    assert by_seat == pytest.approx([0.57829, 0.42171], abs=1e-4)
