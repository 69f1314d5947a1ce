"""Agents that remember.

Wherever such an agent plays, an id stands for one seat of one game, and is forgotten once.
"""

import copy
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import agents
import training
from envs import UsageError
from envs.adapters.sb3 import make_vec_env
from tests.tools import SHORT, TINY_KEYWORDS
from training.evaluation.matches import Block, play_block
from training.runs.games import Games


class Watcher:
    """Raises if an id changes its seat or game, returns after its end, or is forgotten unseen."""

    remembers = True
    made = 0

    def __init__(self, game=SHORT, seed=0, asked_always=True):
        """Where forced actions are skipped, a seat's first question may come late."""
        Watcher.made, self.asked_always = Watcher.made + 1, asked_always
        self.game, self.rng, self.open, self.over = game, np.random.default_rng(seed), {}, set()

    def act(self, positions, ids):
        assert (ids.dtype, len(set(ids.tolist()))) == (np.int64, len(positions))
        for key, seat, tiles in zip(
            ids.tolist(), positions["player"], positions["tiles"].tolist(), strict=True
        ):
            assert key >= 0
            assert key not in self.over
            first_seat, before = self.open.get(key, (seat, tiles))
            assert seat == first_seat
            assert all(
                then <= now for then, now in zip(before, tiles, strict=True)
            )  # Dogs never run back.
            assert (
                key in self.open or tiles[seat] == 0 or not self.asked_always
            )  # It did not join the game late.
            self.open[key] = seat, tiles
        masks = self.game.action_masks(positions)
        return (masks * (1 + self.rng.random(masks.shape))).argmax(axis=1)

    def forget(self, ids):
        for key in ids.tolist():
            del self.open[key]
            self.over.add(key)


SPEC = f"{__name__}:Watcher"


def _vector(opponents, size=16, **keywords):
    return gymnasium.make_vec(
        "flyflea/FlohAmPo-v0", size, opponents=opponents, road_tiles=3, **keywords
    )


def _play(env, steps=10):
    return [env.step(env.action_masks().argmax(axis=1))[0].tolist() for _ in range(steps)]


def _member(env):
    return env._games.seating.members[0].agent


def test_a_match_gives_each_seat_of_each_game_one_id_across_blocks():
    watcher = Watcher()
    result = training.play_games(SHORT, [watcher, "random", watcher], 4200)
    seats_that_played = (result.seating != 1) & (np.arange(3) < result.turns[:, None])
    assert (len(watcher.over), watcher.open) == (seats_that_played.sum(), {})
    again, other = Watcher(), Watcher()
    training.play_games(SHORT, [again, "random", again], 30)
    training.play_games(SHORT, [other, "random", other], 30, seed=1)
    assert again.over & watcher.over
    assert not other.over & watcher.over


def test_regret_and_check_give_ids():
    for use in (
        lambda agent: training.measure_regret(SHORT, agent, 30),
        lambda agent: agents.check(agent, SHORT),
    ):
        use(watcher := Watcher())
        assert watcher.over
        assert not watcher.open
    agents.check(SPEC, SHORT)
    watcher.forget = lambda ids: 1 / 0
    watcher.over.clear()
    with pytest.raises(UsageError, match=r"forget\(\) raised ZeroDivisionError"):
        agents.check(watcher, SHORT)


def test_the_probabilities_of_an_agent_that_remembers_are_never_used():
    watcher = Watcher()
    watcher.probabilities = lambda positions: 1 / 0
    assert not training.run_arena(SHORT, [watcher], against=["random"], games=30, reduce_luck=True)[
        "faults"
    ]
    (env := _vector(watcher)).reset(seed=0)
    _play(env)
    with pytest.raises(UsageError, match="Watcher remembers its games"):
        training.exact_scores(SHORT, [watcher, "random", "random"])


def test_an_agent_in_its_own_process_gets_ids_and_its_forget_can_be_a_fault(command):
    Path("mine.py").write_text(
        "class Mine:\n"
        "    remembers = True\n"
        "    def __init__(self, game, seed): self.game, self.seen = game, set()\n"
        "    def act(self, positions, ids):\n"
        "        self.seen |= set(ids.tolist())\n"
        "        return self.game.action_masks(positions).argmax(axis=1)\n"
        "    def forget(self, ids): raise KeyError(f'seen: {set(ids.tolist()) <= self.seen}')\n"
    )
    (fault,) = training.run_arena(SHORT, ["mine.py:Mine"], against=["random"], games=6)["faults"]
    assert "forget() raised KeyError: 'seen: True'" in fault["reason"]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"autoreset_mode": "SameStep"},
        {"max_episode_steps": 1},
        {"max_steps": 4},
        {"seat": 2, "skip_forced": True},
    ],
)
def test_a_vector_env_forgets_each_game_however_it_ends(keywords):
    env = _vector(watcher := Watcher(asked_always="skip_forced" not in keywords), **keywords)
    env.reset(seed=[5] * 16)  # Even slots with one seed have ids of their own.
    _play(env)
    env.step(np.zeros(16, np.int64))  # Some forfeit.
    assert len(watcher.open) <= 2 * (~env._games.ended).sum()
    env.reset(options={"reset_mask": np.arange(16) % 2 == 0})
    _play(env)
    env.close()
    assert len(watcher.over) > 50
    assert not watcher.open


@pytest.mark.parametrize("in_mixture", [False, True])
def test_a_spec_is_remade_for_a_seed_only_between_games(in_mixture, tmp_path, cache):
    (tmp_path / "mix.json").write_text(f'{{"members": ["{SPEC}", "mcts:simulations=1"]}}')
    env = _vector(f"{tmp_path}/mix.json:code={SPEC}" if in_mixture else SPEC)
    env.reset(seed=0)
    first = _play(env)
    env.reset(seed=0)
    assert _play(env) == first
    env.np_random = np.random.default_rng(1)
    env.reset(seed=77, options={"reset_mask": np.arange(16) == 0})
    _play(env)  # A new Watcher would meet games that it has not seen from the start.


def test_copies_go_on_with_the_same_ids_and_memory():
    (env := _vector(SPEC)).reset(seed=0)
    _play(env, 3)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    played = _play(env)
    for twin in twins:
        assert _play(twin) == played
        assert _member(twin).over == _member(env).over


def test_a_replaced_opponent_forgets_and_one_that_stays_does_not():
    env = make_vec_env(SHORT, 16, opponents=(watcher := Watcher()))
    env.reset()
    _play(env, 2)
    before = dict(watcher.open)
    env.set_attr("opponents", watcher)
    assert watcher.open == before != {}
    env.set_attr("opponents", "random")
    assert not watcher.open


def test_training_keeps_one_agent_and_its_ids_survive_a_resume(command):
    made, keywords = [], TINY_KEYWORDS | {"steps": 768, "exact_seconds": 0}
    training.train(
        SHORT,
        opponent=f"{SPEC}:asked_always=false",
        callback=lambda *_: made.append(Watcher.made),
        **keywords,
    )
    assert made == [made[0]] * 3
    watchers = Watcher(), Watcher()
    whole, resumed = (Games(SHORT, 16, 0, [watcher], 1000, False) for watcher in watchers)
    for _ in range(5):
        whole.step(whole.look().action_mask.argmax(axis=1))
    resumed.restore(copy.deepcopy(whole.state()), None, None)
    vars(watchers[1]).update(copy.deepcopy(vars(watchers[0])))
    for games in (whole, resumed):
        games.step(games.look().action_mask.argmax(axis=1))
    assert watchers[0].open.keys() | watchers[0].over == watchers[1].open.keys() | watchers[1].over


def test_forget_is_optional():
    watcher = Watcher()
    watcher.forget = None
    assert len(play_block(SHORT, [watcher] * 3, Block(0, 0, 5)).length) == 5
    assert not watcher.over
