"""A user's game is checked when it is first used, and its rules cannot damage memory or hang."""

import re
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from envs.checking import first_use
from envs.engine.arrays import SlipError
from tests.envs.race import Race, Slip
from tests.tools import ROOT, assert_refused

MANUAL = (ROOT / "docs/adding-a-game.md").read_text(encoding="utf-8")
RACE = re.search(r"```python\n(# race.py.*?)```", MANUAL, re.DOTALL)[1]

PROVABLE = {
    "an outcome name too few": (
        {"slip": Slip.FEW_OUTCOMES},
        "an outcome must be .* from 0 to 5, not 6. Is one of the outcome_names missing",
    ),
    "an observation name too few": ({"slip": Slip.FEW_ENTRIES}, "observation_names missing"),
    "a field that is too small": ({"goal": 200}, r"stores 1\d\d in the field spots, .* int8"),
    "an unsigned one": ({"goal": 300, "field": "u1"}, r"stores 2\d\d in the field spots"),
    "chance after the end": ({"slip": Slip.STILL_THROWING}, "still true although the game is over"),
    "endless chance": ({"slip": Slip.ENDLESS_CHANCE}, "100,000 chance moves in a row"),
}
USES = [
    lambda game: envs.Batch(game, 4).reset(),
    lambda game: game.start().legal_actions(),
    lambda game: agents.solve(game),
    lambda game: training.play_games(game, ["random"] * 2, 2),
    envs.check_game,
]


@pytest.mark.parametrize("name", PROVABLE)
def test_what_is_provably_wrong_is_refused_by_every_first_use(name):
    options, message = PROVABLE[name]
    for use in USES:
        with pytest.raises(envs.UsageError, match=f"test race.*{message}"):
            use(Race(**options))


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (Slip.NO_WINNER, "no game ended in .* Does a rule ever set winner"),
        (Slip.ONE_VIEW, "every seat the same observation"),
        (Slip.FLAGS, "in the field flags"),
    ],
)
def test_what_may_be_meant_is_reported_only_by_check_game(slip, message):
    game = Race(slip)
    assert envs.Batch(game, 4).reset().action_mask.all()
    with pytest.raises(envs.UsageError, match=message):
        envs.check_game(game)


@pytest.mark.parametrize(
    ("slip", "fields", "action", "message"),
    [
        (Slip.FAR_INDEX, {}, 0, "index that is out of bounds"),
        (Slip.FAR_THROWING, {"spots": [19, 0]}, 0, "although the game is over"),
        (Slip.FAR_ENDLESS, {}, 1, "100,000 chance moves"),
    ],
)
def test_a_slip_that_random_play_misses_raises_where_it_happens(slip, fields, action, message):
    game = Race(slip)
    batch = envs.Batch(game, 2)
    batch.reset(positions=game.far_position(**fields))
    with pytest.raises(SlipError, match=message):
        batch.step(np.full(2, action))


def test_an_outcome_that_random_play_misses_is_never_listed():
    position = Race(Slip.FAR_OUTCOME).far_position(throwing=1)
    with pytest.raises(SlipError, match="outcome_names does not have"):
        position.chance_outcomes()


def test_a_game_is_checked_once_for_each_version(cache, monkeypatch):
    inspected = []
    inspect = first_use.Inspector.inspect
    monkeypatch.setattr(
        first_use.Inspector, "inspect", lambda *a, **k: inspected.append(1) or inspect(*a, **k)
    )
    for goal in (21, 21, 22):
        monkeypatch.setattr(first_use, "_longest_games", {})  # As in a new process.
        Race(goal=goal).start().legal_actions()
    assert len(inspected) == 2


def test_a_rule_that_draws_random_numbers_is_named(command):
    Path("race.py").write_text(RACE.replace("options, 2)", "options, np.random.randint(1, 3))"))
    assert_refused(command("solve", "--game", "race.py:Race"), "may not draw random numbers")


def test_an_option_in_a_global_is_refused_and_never_played_as_another(tmp_path):
    source = RACE.replace("20", "GOAL").replace("import envs\n", "import envs\nGOAL = 20\n")
    source = source.replace("(self):", "(self, goal=20):\n        global GOAL\n        GOAL = goal")
    (tmp_path / "race.py").write_text(source.replace("options={}", "options={'goal': goal}"))
    name = f"{tmp_path}/race.py:Race"
    first = envs.make_game(name, goal=2)
    assert first.start().child(0).is_terminal
    second = envs.make_game(name, goal=30)
    with pytest.raises(envs.UsageError, match=r"global GOAL.*was compiled.*`settings`"):
        second.start().child(0)
    with pytest.raises(envs.UsageError, match=r"global GOAL.*this game was made"):
        first.start().legal_actions()


# The limit on a game's length


class Walker:
    def act(self, positions):
        return np.zeros(len(positions), np.int64)


def test_a_long_game_is_played_to_its_end():
    game = Race(goal=1200, field="i2")
    assert game.max_steps > 10 * 1200
    match = training.play_games(game, [Walker(), Walker()], 4, rotate=False)
    assert (match.score.tolist(), match.length.tolist()) == ([1, 0], [1199] * 4)
    for max_steps, is_cut in [(1000, True), (None, False)]:
        match = training.play_games(game, [Walker()] * 2, 2, max_steps=max_steps)
        arena = training.run_arena(game, [Walker(), "random"], games=2, max_steps=max_steps)
        assert match.truncated.all() == (arena["matches"][0]["truncated"] == 2) == is_cut

    batch = envs.Batch(game, 1)
    batch.reset()
    steps = [batch.step([0]) for _ in range(1199)]
    assert steps[-1].terminated.all()
    assert not any(step.truncated.any() for step in steps)


def test_the_limit_is_fixed_for_built_in_games_and_a_class_may_set_it():
    for name in ("fliegenschmaus", "floh_am_po"):
        assert envs.make_game(name).max_steps == 1000
    assert Race().max_steps == Race(Slip.NO_WINNER).max_steps == 1000

    class Brief(Race):
        max_steps = 3

    assert training.play_games(Brief(), ["random"] * 2, 2).length.tolist() == [3, 3]
    with pytest.raises(envs.UsageError, match=r'max_steps must be .* "auto" or None'):
        envs.Batch(Race(), max_steps="often")


def test_a_run_stores_the_limit_of_its_game(command):
    game = Race(goal=1200, field="i2")
    run = training.train(game, steps=8, games=2, evaluations=0, final_games=2, exact_seconds=0)
    assert f"max_steps = {game.max_steps}\n" in (run.path / "config.toml").read_text()


def test_an_agent_that_waits_for_ever_is_charged_the_win_that_it_gives_up():
    class Waiter:
        def act(self, positions):
            return np.ones(len(positions), np.int64)

    # Seat 0 wins by walking once. In seat 1 the agent never gets to move.
    regret = training.measure_regret(Race(Slip.WAITING, goal=2), Waiter(), games=4)
    assert regret["lost"] == pytest.approx(0.25, abs=1e-5)
    assert regret["by_phase"]["cut off"]["lost"] == pytest.approx(0.25)
