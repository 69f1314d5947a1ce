from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from agents.networks.array_files import load_arrays, pack_arrays
from agents.networks.weights import Weights
from agents.search.expectimax import Search
from envs import UsageError, migrations
from envs.fliegenschmaus.pieces import Phase
from tests.tools import (
    FLIES,
    ROOT,
    SHORT,
    SHORT_FLAGS,
    TINY,
    TINY_KEYWORDS,
    assert_refused,
    midgame,
    new_training,
    outcome,
)
from training.evaluation.exact import scores_by_seat
from training.td.expected import ExpectedResponse, ExpectedSelfPlay, after_chance

EXPECTED = {"opponent": "heuristic", "depth": 1, "backup": "expected"}


def _chance_positions(game):
    children = game.expand(midgame(game)).positions
    return children[game.status(children).is_chance]


def test_outcomes_that_look_alike_are_merged_and_keep_their_odds():
    positions = _chance_positions(FLIES)
    lines, plain = after_chance(FLIES, positions), FLIES.expand(positions)
    assert len(lines.origin) < 0.7 * len(plain.parent)
    means = np.zeros((2, len(positions), *FLIES.observation_shape))
    np.add.at(means[0], lines.origin, lines.probability[:, None] * FLIES.observe(lines.positions))
    np.add.at(means[1], plain.parent, plain.probability[:, None] * FLIES.observe(plain.positions))
    assert np.abs(means[0] - means[1]).max() < 1e-9


def _backup(game, **keywords):
    learner = new_training("td", game, **EXPECTED | keywords).learner
    return ExpectedResponse(learner, learner.games, [learner] * (game.num_players - 1))


@pytest.mark.parametrize("opponent", ["random", "heuristic"])
def test_the_exact_values_of_a_best_response_are_their_own_expected_targets(opponent):
    backup = _backup(SHORT, opponent=opponent)
    exact = agents.solve(SHORT, [None, opponent, opponent]).values
    backup._search.leaves = exact
    backup._judges = [exact] * 3
    positions = _chance_positions(SHORT)
    targets, _ = backup._back_up(positions, positions["player"].astype(np.int64))
    assert set(positions["player"]) == {0, 1, 2}
    assert targets[:, 0] == pytest.approx(exact(positions)[:, 0], abs=1e-5)


def test_a_turn_that_chance_ends_is_judged_as_the_search_judges_it():
    import tests.envs.outside_pig  # noqa: F401

    game = envs.make_game("pig")
    backup = _backup(game, dtype="float32", opponent="random")
    positions = _chance_positions(game)
    choices = backup._search.choices(positions)
    expected = np.add.reduceat(
        choices.values * choices.expansion.probability[:, None], choices.first
    )
    assert backup._back_up(positions, np.zeros(len(positions), np.int64))[0] == pytest.approx(
        expected, abs=1e-6
    )


def test_expected_updates_find_most_of_what_a_best_response_gains(command):
    small = {
        "games": 128,
        "rollout": 4,
        "minibatch": 128,
        "epochs": 2,
        "widths": [64, 64],
        "exploration": 0.3,
    }
    quick = {
        "steps": "20k",
        "evaluations": 0,
        "final_games": 3,
        "exact_seconds": 0,
        "dtype": "float32",
    }
    run = training.train(SHORT, "td", **EXPECTED | {"opponent": "random"}, **small, **quick)
    learned, best = (
        scores_by_seat(SHORT, hero, agents.make("random", SHORT)).mean()
        for hero in (run.agent(), None)
    )
    assert learned - 1 / 3 > 0.7 * (best - 1 / 3)


@pytest.mark.parametrize(
    "settings", [EXPECTED, {"opponent": ["self", "past", "greedy"], "depth": 1}], ids=str
)
def test_a_run_against_opponents_resumes_to_the_same_bits(command, settings):
    keywords = TINY_KEYWORDS | settings | {"steps": 800, "exact_seconds": 0}
    training.train(SHORT, "td", **keywords, out="whole")
    training.train(
        SHORT, "td", **keywords, out="broken", callback=lambda row, agent: row["steps"] < 300
    )
    assert outcome("broken") != outcome("whole")
    assert command("td", "--resume", "broken").status == 0
    assert outcome("broken") == outcome("whole")


@pytest.mark.parametrize(
    ("opponent", "depth", "only_ends"),
    [("greedy", 1, True), ("greedy", 0, False), ("self", 1, False)],
)
def test_a_searching_response_learns_only_the_ends_of_its_turns(opponent, depth, only_ends):
    learner = new_training(
        "td", opponent=opponent, depth=depth, games=8, rollout=6, widths=(8,)
    ).learner
    observations = learner.collect(np.random.default_rng(0)).inputs[:, : FLIES.observation_shape[0]]
    awaits_card = FLIES.split_observation(observations)["phase"][:, Phase.DRAW] == 1
    assert awaits_card.any()
    assert awaits_card.all() == only_ends


def test_the_opponent_holds_the_other_seats(command):
    class Watched:
        def __init__(self):
            self.seats = set()

        def act(self, positions):
            self.seats |= set(positions["player"].tolist())
            return SHORT.action_masks(positions).argmax(axis=1)

    training.train(
        SHORT, "td", **TINY_KEYWORDS, steps=100, exact_seconds=0, opponent=(watched := Watched())
    )
    assert watched.seats == {0, 1, 2}


def test_a_stored_response_keeps_its_depth():
    assert agents.make(ROOT / "tests/samples/response-2", SHORT).search.depth == 1


@pytest.mark.parametrize(
    "settings", [{"opponent": "past"}, {"opponent": ["self", "greedy"], "depth": 1}], ids=str
)
def test_a_network_trained_against_others_plays_but_does_not_judge(command, settings):
    keywords = TINY_KEYWORDS | {"steps": 1, "exact_seconds": 0}
    run = training.train(SHORT, "td", **keywords | settings, out="run")
    moves = training.play_games(SHORT, [run, "expert:network=run", "random"], 1, record=True).moves
    judges = [
        lambda: agents.value_function(run, SHORT),
        lambda: training.analyse(SHORT, moves[0], values="run"),
        lambda: training.run_arena(SHORT, games=3, reduce_luck=True, values="run"),
        lambda: training.run_arena(SHORT, games=3, reduce_luck=True, values=run.agent()),
    ]
    for judge in judges:
        with pytest.raises(UsageError, match="trained with --opponent"):
            judge()
    refined = training.train(SHORT, "td", **keywords, depth=1, init=run)
    assert agents.value_function(refined, SHORT)(midgame(SHORT, 2)).shape == (2, 3)


def test_a_stored_network_says_by_its_command_that_it_had_opponents():
    samples = ROOT / "tests/samples/release-b990586"
    with pytest.raises(UsageError, match="trained with --opponent"):
        agents.value_function(samples / "td-expected", SHORT)
    assert agents.value_function(samples / "td", SHORT)(midgame(SHORT, 2)).shape == (2, 3)
    commands = {
        "python -m training.td --seed 0 --opponent self": False,
        "python -m training.td --opponent self --opponent past --depth 1": True,
        "python -m training.td --opponent selfish.py:make": True,
        "training.train('pig', 'mine.py:Mine', seed=0, opponent=['greedy'])": True,
    }
    for command, is_response in commands.items():
        upgraded = migrations.upgrade_weights({"kind": "value", "origin": {"command": command}})
        assert upgraded.get("search", {}).get("response", False) == is_response


@pytest.mark.parametrize("search", [1, {"depth": "deep"}, {"depth": 0}, {"depth": 99}], ids=str)
def test_a_damaged_depth_is_refused(tmp_path, search):
    agents.make("value:transfer=true", SHORT).weights.save(file := tmp_path / "value.safetensors")
    arrays, metadata = load_arrays(file)
    assert (metadata["format"], Weights.load(file).search) == (1, {})
    file.write_bytes(pack_arrays(arrays, metadata | {"search": search}))
    with pytest.raises(UsageError, match=r"search|depth"):
        agents.make(f"{file}:transfer=true", SHORT)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--depth", 1, "--opponent", "past"), "one --opponent"),
        (("--depth", 1, "--opponent", "greedy", "--opponent", "random"), "one --opponent"),
        (("--opponent", "greedy"), "--depth 1"),
        (("--depth", 1, "--opponent", "mcts"), "has probabilities"),
    ],
)
def test_expected_updates_need_one_known_opponent(command, flags, cause):
    assert_refused(
        command("td", *TINY, *SHORT_FLAGS, "--backup", "expected", "--out", "run", *flags), cause
    )
    assert not Path("run").exists()


def test_the_equilibriums_values_are_their_own_expected_targets_in_self_play(one_fly):
    learner = new_training("td", one_fly, backup="expected", games=64, rollout=6).learner
    exact = agents.value_function("equilibrium", one_fly)
    backup = ExpectedSelfPlay(learner, learner.games)
    backup._search = Search(one_fly, exact, depth=0)
    backup._rollout = lambda *parts: parts
    positions, targets, decisions = backup.collect(np.random.default_rng(0))
    assert targets == pytest.approx(exact(positions), abs=1e-5)
    assert 0 < one_fly.status(positions).is_chance.sum() < decisions < len(positions)
