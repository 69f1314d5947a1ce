"""What the benchmark's meter sees of each way to use a game."""

import threading

import numpy as np
import pytest
import torch

import agents
import envs
from envs import floh_am_po_v0
from envs.adapters.sb3 import make_vec_env
from envs.batch.slots import Slots
from envs.support.metering import Meter
from tests.gpu.simulation import SimulatedCuda
from tests.tools import FLEAS, FLIES, midgame, new_training


def _choices(masks):
    return np.asarray(masks).reshape(-1, masks.shape[-1]).sum(axis=1) > 1


@pytest.mark.parametrize("skip_forced", [False, True])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_batch_counts_the_moving_games_that_have_a_choice(skip_forced, device):
    batch = envs.Batch(FLEAS, 50, skip_forced=skip_forced, device=device)
    step = batch.reset()
    where = np.arange(50) % 3 > 0
    meter = Meter()
    expected = 0
    for _ in range(40):
        expected += (_choices(step.action_mask) & where).sum()
        with meter:
            step = batch.step(batch.random_actions(), where)
        step = batch.step(batch.random_actions())
    assert meter.decisions == expected
    assert (expected == 40 * where.sum()) == skip_forced
    assert not meter.looks_ahead


def test_games_on_a_gpu_are_counted_on_it():
    slots = Slots(FLEAS, 7, 0, None, False, SimulatedCuda(torch.device("cpu")))
    slots.deal()
    meter = Meter()
    expected = 0
    for _ in range(2):
        with meter:
            for _ in range(3):
                expected += _choices(slots.view().action_mask).sum()
                slots.step(slots.pick(), slots.everywhere)
            assert meter.decisions < expected  # Nothing has waited for the GPU yet.
        assert meter.decisions == expected


def test_an_env_counts_neither_its_opponents_moves_nor_their_search():
    env = make_vec_env("floh_am_po", 6, opponents="mcts:simulations=2")
    meter = Meter()
    expected = 0
    with meter:
        env.reset()
        for _ in range(30):
            masks = env.action_masks()
            expected += _choices(masks).sum()
            env.step(masks.argmax(axis=1))
    assert (meter.decisions, meter.looks_ahead) == (expected, False)


def test_a_pettingzoo_env_counts_every_seat_also_on_another_thread():
    env = floh_am_po_v0.env()
    env.reset(seed=0)
    counts = []

    def play():
        for _ in range(12):
            mask = env.last()[0]["action_mask"]
            counts.append(mask.sum() > 1)
            env.step(mask.argmax())

    meter = Meter()
    with meter:
        thread = threading.Thread(target=play)
        thread.start()
        thread.join()
    assert meter.decisions == sum(counts) > 0


@pytest.mark.parametrize(
    ("trainer", "keywords", "looks_ahead"),
    [
        ("ppo", {}, False),
        ("ppo", {"opponent": ["self", "mcts:simulations=2"]}, False),
        ("sb3", {}, False),
        ("td", {}, True),
        ("td", {"backup": "expected"}, True),
        ("alphazero", {}, True),
    ],
)
def test_the_built_in_trainers_count_as_the_meter_does(trainer, keywords, looks_ahead):
    training = new_training(trainer, FLEAS, games=16, rollout=8, minibatch=64, **keywords)
    meter = Meter()
    with meter:
        training.iterate()
        training.learner.make_network(*FLEAS.observation_shape, 1)  # It samples games.
    assert (meter.decisions, meter.looks_ahead) == (training.learner.steps, looks_ahead)


def _values(positions):
    return np.full((len(positions), 2), 0.5)


def _evaluate(positions):
    return np.zeros((len(positions), FLIES.num_actions)), _values(positions)


def _first_actions(positions):
    return FLIES.action_masks(positions).argmax(axis=1)


@pytest.mark.parametrize(
    ("use", "looks_ahead"),
    [
        (FLIES.expand, True),
        (lambda positions: FLIES.children(positions, _first_actions(positions)), True),
        (lambda positions: FLIES.start().child(0), True),
        (lambda positions: agents.from_values(_values, FLIES).act(positions), True),
        (lambda positions: agents.tree_search(FLIES, positions, _evaluate, 2), True),
        (lambda positions: agents.make("mcts:simulations=2", FLIES).act(positions), True),
        (lambda positions: agents.make("expert", FLIES).act(positions), True),
        (lambda positions: agents.make("ppo", FLIES).act(positions), False),
        (FLIES.observe, False),
        (FLIES.status, False),
    ],
)
def test_each_way_to_look_ahead_is_seen(use, looks_ahead):
    positions = midgame(FLIES, 8)
    meter = Meter()
    with meter:
        use(positions)
    assert meter.looks_ahead == looks_ahead
