"""What every agent must do, and the agents made from functions."""

import pickle

import numpy as np
import pytest

import agents
import envs
from envs import UsageError
from tests.envs.outside_pig import Pig
from tests.tools import FLEAS, FLIES, SHORT, midgame

PIG = Pig()
EVERY_AGENT = [
    *(
        (FLIES, spec)
        for spec in ("random", "greedy", "heuristic", "ppo", "ppo:sample=true", "value", "expert")
    ),
    *(
        (FLIES, spec)
        for spec in ("alphazero", "alphazero:simulations=0", "expectimax:network=alphazero")
    ),
    *(
        (FLEAS, spec)
        for spec in ("ppo", "value", "expectimax:depth=2,width=1", "mcts:simulations=20")
    ),
    *(
        (SHORT, spec)
        for spec in ("equilibrium", "best_response:against=greedy", "expert:version=0")
    ),
    *((PIG, spec) for spec in ("random", "mcts:simulations=20")),
]


@pytest.mark.parametrize(
    ("game", "spec"), EVERY_AGENT, ids=lambda value: getattr(value, "name", value)
)
def test_an_agent_plays_legally_and_repeatably(game, spec):
    positions = midgame(game, 60)
    before, masks = positions.copy(), game.action_masks(positions)
    agent = agents.make(spec, game, seed=1)
    twin = pickle.loads(pickle.dumps(agent))
    actions = agent.act(positions)
    assert masks[np.arange(60), actions].all()
    assert (actions == twin.act(positions)).all()
    assert (actions == agents.make(spec, game, seed=1).act(positions)).all()
    assert positions.tobytes() == before.tobytes()
    assert agent.act(positions[:0]).shape == (0,)
    assert hasattr(agent, "probabilities") != (spec.startswith("mcts") or spec == "alphazero")
    if hasattr(agent, "probabilities"):
        odds = agent.probabilities(positions)
        assert odds.sum(axis=1) == pytest.approx(1)
        assert not odds[~masks].any()
        assert odds[np.arange(60), actions].all()


@pytest.mark.parametrize("spec", ["random", "heuristic", "mcts", "value"])
def test_an_agent_needs_decisions(spec):
    with pytest.raises(UsageError, match="awaits chance"):
        agents.make(spec, FLEAS).act(FLEAS.pack([FLEAS.start()]))
    with pytest.raises(UsageError, match="packed positions"):
        agents.make(spec, FLEAS).act(midgame(FLIES, 2))


def test_act_draws_from_the_probabilities():
    positions = FLIES.pack([FLIES.start().child(0)] * 20_000)
    agent = agents.from_policy(lambda observations, masks: masks * np.arange(44), FLIES, seed=3)
    assert np.bincount(agent.act(positions)) / 20_000 == pytest.approx(np.arange(7) / 21, abs=0.01)
    assert agent.probabilities(positions[:1])[0, :7] == pytest.approx(np.arange(7) / 21)


def test_a_deterministic_policy_sees_the_movers_observation():
    positions, seen = midgame(FLIES), []
    agent = agents.from_policy(
        lambda observations, masks: seen.append(observations) or masks.argmax(axis=1), FLIES
    )
    assert (agent.act(positions) == FLIES.action_masks(positions).argmax(axis=1)).all()
    assert (seen[0] == FLIES.observe(positions)).all()


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda masks: np.ones(masks.shape), "zero for illegal"),
        (lambda masks: masks * np.nan, "finite"),
        (lambda masks: masks * -1.0, "not negative"),
        (lambda masks: masks[:, :5], "shape"),
        (lambda masks: masks.argmin(axis=1), "is illegal"),
        (lambda masks: masks.argmax(axis=1) * 1.0, "integers"),
    ],
)
def test_a_wrong_policy_is_told_why(answer, complaint):
    with pytest.raises(UsageError, match=complaint):
        agents.from_policy(lambda observations, masks: answer(masks), FLIES).act(midgame(FLIES))


def test_a_game_without_yardsticks_says_so():
    with pytest.raises(envs.MissingPartError, match="pig offers no yardsticks"):
        agents.make("greedy", PIG)


class _Broken:
    def __init__(self, act, probabilities=None, remembers=False):
        self.act, self.remembers = act, remembers
        if probabilities:
            self.probabilities = probabilities


def _first(positions):
    return FLIES.action_masks(positions).argmax(axis=1)


def _scribble(positions):
    actions = _first(positions)
    positions["player"] ^= 1
    return actions


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        (_Broken(lambda positions: 1 / 0), "ZeroDivisionError"),
        (_Broken(lambda positions: np.full(len(positions), 43)), "43 is illegal"),
        (_Broken(lambda positions: 0), "shape"),
        (_Broken(_scribble), "changed the positions"),
        (
            _Broken(
                _first, lambda p: np.eye(44)[43 - FLIES.action_masks(p)[:, ::-1].argmax(axis=1)]
            ),
            "no chance",
        ),
        (object(), "method act"),
        (_Broken(lambda positions, ids: 0), "only if the agent has `remembers = True`"),
        (_Broken(_first, remembers=True), "`remembers = True`, but act.. takes no ids"),
    ],
)
def test_check_says_what_is_wrong(agent, complaint):
    with pytest.raises(UsageError, match=complaint):
        agents.check(agent, FLIES)


def test_check_passes_a_sound_agent_and_finds_an_unseeded_one(tmp_path):
    assert agents.check("heuristic", FLIES) is None
    (tmp_path / "a.py").write_text(
        "import agents\ndef make(game, seed): return agents.make('random', game, None)"
    )
    with pytest.raises(UsageError, match="one seed"):
        agents.check(f"{tmp_path}/a.py:make", FLIES)
