"""The Royal Game of Ur and Pig, against the example files that they replace and on their own."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from envs import game_code, pictures, registry
from tests.envs.variants import random_moves
from tests.tools import assert_refused, midgame

SAMPLES = Path(__file__).parents[1] / "samples" / "examples-b990586"
UR = envs.make_game("royal_ur")
PIG = envs.make_game("pig_dice")


@pytest.fixture
def samples(command, monkeypatch):
    """Copy what 0.3.0 stored of its examples, and forget other tests' games of those names."""
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    for module, name in ((registry, "_factories"), (game_code, "loaded")):
        kept = {key: value for key, value in vars(module)[name].items() if key not in ("ur", "pig")}
        monkeypatch.setattr(module, name, kept)


def ur_position(red, yellow, throw):
    board = [sum(1 << square for square in squares) for squares in (red, yellow)]
    return UR.position(UR.start().to_dict() | {"board": board, "waiting": [1, 1], "throw": throw})


@pytest.mark.parametrize("name", ["royal_ur", "pig_dice"])
def test_they_play_as_the_examples_did(name):
    with np.load(SAMPLES / f"{name}.npz") as stored:
        game = envs.make_game(name, **json.loads(stored["options"].item()))
        positions = game.pack(game.replay(stored["moves"]))
        assert positions.tobytes() == stored["positions"].tobytes()
        assert np.array_equal(game.action_masks(positions), stored["masks"])
        assert np.array_equal(game.observe(positions, 1), stored["observations"])
        assert np.array_equal(game.expand(positions).probability, stored["probabilities"])


@pytest.mark.parametrize("game", [UR, PIG], ids=repr)
def test_their_rules_and_parts_pass_the_check(game):
    envs.check_game(game, moves=500)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("royal_ur", {"pieces": 8}),
        ("royal_ur", {"pieces": True}),
        ("pig_dice", {"players": 5}),
        ("pig_dice", {"target": "100"}),
    ],
)
def test_a_bad_option_is_named(name, options):
    with pytest.raises(envs.UsageError, match=f"{next(iter(options))} must be a whole number"):
        envs.make_game(name, **options)


@pytest.mark.parametrize(
    ("red", "yellow", "greedy", "heuristic"),
    [
        ([2, 5, 9], [7, 11], [9], [9]),
        ([2, 5, 9], [7], [5], [5]),
        ([2, 6, 9], [], [2, 6, 9], [6]),
        ([5, 9], [], [0, 5, 9], [0]),
        ([2, 4, 9], [], [4, 9], [9]),
        ([2, 4, 5, 8], [], [4, 5, 8], [5]),
    ],
)
def test_the_yardsticks_of_ur(red, yellow, greedy, heuristic):
    positions = UR.pack([ur_position(red, yellow, throw=2)])
    for name, best in (("greedy", greedy), ("heuristic", heuristic)):
        assert np.flatnonzero(agents.make(name, UR).probabilities(positions)).tolist() == best


def test_the_yardsticks_of_pig():
    decisions = PIG.pack(PIG.position(PIG.start().to_dict() | {"stake": k}) for k in range(30))
    for name, holds_at in (("greedy", 1), ("heuristic", 20)):
        assert np.array_equal(agents.make(name, PIG).act(decisions), np.arange(30) >= holds_at)


def test_holding_at_20_gives_the_first_player_what_neller_found():
    assert training.exact_scores(PIG, ["heuristic"] * 2)[0] == pytest.approx(0.5347, abs=5e-5)


@pytest.mark.parametrize(("players", "target"), [(2, 10), (2, 31), (3, 12)])
def test_pig_has_the_positions_that_it_promises(players, target):
    game = envs.make_game("pig_dice", players=players, target=target)
    assert game.least_positions <= agents.solve(game, ["random"] * players).size


@pytest.mark.parametrize("game", [UR, envs.make_game("pig_dice", target=30)], ids=repr)
def test_every_move_is_told_and_drawn(game):
    guide = game.part("guide")
    moves = random_moves(game, np.random.default_rng(0))
    positions = game.replay(moves)
    for before, move, after in zip(positions, moves, positions[1:], strict=False):
        picture = pictures.svg(after, (before, move), targets=True, marks=True)
        assert guide.move_text(before, move) in picture
        texts = [guide.action_text(after, action) for action in after.legal_actions()]
        assert len(set(texts)) == len(texts) == picture.count('class="target"')
        assert not texts or guide.advice(after).endswith(".")
    winner = guide.seat_name(positions[-1].rewards().argmax())
    assert guide.ending(positions[-1]).lower().startswith(winner)


def test_the_lessons_of_ur_show_a_capture_and_an_extra_throw():
    lessons = {heading: move for heading, _, move in UR.part("guide").lessons(UR)}
    badges = {}
    for heading, (before, move) in lessons.items():
        picture = pictures.svg(before.child(move), (before, move))
        badges |= {word: heading for word in ("capture", "again") if f">{word}<" in picture}
    assert badges == {"capture": "Captures", "again": "Rosettes"}


@pytest.mark.usefixtures("samples")
class TestWhatNamesTheOldExamples:
    def test_records_load(self):
        for name, game in (("ur", UR), ("pig", PIG)):
            assert training.load_records(f"{name}.jsonl")["position"].dtype == game.dtype
            analysis = training.analyse(f"{name}.jsonl", index=0)
            assert analysis.positions[0].game.name == game.name

    @pytest.mark.parametrize(
        ("run", "game"),
        [
            ("ur", envs.make_game("royal_ur", pieces=2)),
            ("pig", envs.make_game("pig_dice", players=3, target=50)),
        ],
    )
    def test_runs_and_lone_weights_play(self, run, game):
        positions = midgame(game, 20)
        shutil.copy(f"{run}/policy.safetensors", "alone.safetensors")
        actions = training.load_run(run).agent().act(positions)
        for spec in (run, "alone.safetensors"):
            assert np.array_equal(agents.make(spec, game).act(positions), actions)

    def test_a_run_resumes(self, command):
        assert command("ppo", "--resume", "ur").status == 0
        assert training.load_run("ur").progress["steps"].tolist() == [32, 64]

    def test_an_edited_example_is_not_taken_for_the_built_in_game(self, command):
        Path("examples").mkdir()
        Path("examples/ur.py").write_text("# Other rules.\n")
        record = Path("ur.jsonl")
        record.write_text(record.read_text().replace("/tmp/flyflea/", ""))
        assert_refused(command("play", "--terminal", "--replay", "ur.jsonl"), "ur.py:Ur")
