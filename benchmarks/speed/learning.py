"""How fast PPO trains, beside sb3-contrib's `MaskablePPO` as users would set it up."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import torch
from sb3_contrib import MaskablePPO

import agents
import training
from agents.networks.learned import from_weights
from benchmarks.speed.games import FLIES
from benchmarks.speed.timing import Row, Work, alone, interleaved
from envs.adapters.sb3 import make_vec_env
from training.ppo.ppo import PPOSettings
from training.runs.launch import new_training, warm_up
from training.runs.new_runs import new_config
from training.runs.training import Training
from training.trainers import TRAINERS

_MAX_RACE_SECONDS = 900


def _new_run(**settings: Any) -> Training:
    """Return a PPO run without a folder, whose kernels are compiled."""
    run, _ = new_training(new_config(TRAINERS["ppo"], settings))
    warm_up(run)
    return run


def _iteration(run: Training) -> Work:
    """Return the work of one iteration, counted in steps."""

    def work() -> float:
        steps_before = run.learner.steps
        run.iterate()
        return run.learner.steps - steps_before

    return work


def _stock_iteration(settings: PPOSettings) -> Work:
    """Return the work of one iteration of `MaskablePPO` with the same sizes, counted in steps."""
    model = MaskablePPO(
        "MlpPolicy",
        make_vec_env(FLIES, settings.games, opponents="random"),
        n_steps=settings.rollout,
        batch_size=settings.minibatch,
        n_epochs=settings.epochs,
        policy_kwargs={"net_arch": list(settings.widths), "activation_fn": torch.nn.ReLU},
        device="cpu",
    )

    def work() -> float:
        steps_before = model.num_timesteps
        model.learn(1, reset_num_timesteps=False)
        return model.num_timesteps - steps_before

    return work


def _matrix_products(settings: PPOSettings) -> Work:
    """Return the work of only the matrix products that one minibatch of steps needs."""
    steps = settings.minibatch
    sizes = (*FLIES.observation_shape, *settings.widths, FLIES.num_actions + 1)
    layers = [
        (torch.rand(steps, fan_in), torch.rand(fan_out, fan_in), torch.rand(steps, fan_out))
        for fan_in, fan_out in itertools.pairwise(sizes)
    ]

    def work() -> float:
        for depth, (inputs, weight, gradient) in enumerate(layers):
            torch.mm(inputs, weight.T)  # The forward pass in the rollout.
            torch.mm(inputs, weight.T)  # The forward pass in the update.
            torch.mm(gradient.T, inputs)  # The gradient of the weights.
            if depth > 0:
                torch.mm(gradient, weight)  # The gradient for the layer before.
        return steps

    return work


def _final_score(settings: PPOSettings) -> float:
    """Train for all steps, and return the score against the heuristic."""
    run = _new_run(dtype=settings.dtype)
    while run.learner.steps < settings.steps:
        run.iterate()
    agent = from_weights(run.weights(), FLIES)
    return float(training.play_games(FLIES, [agent, "heuristic"], 20_000).score[0])


def ppo() -> list[Row]:
    """Measure PPO's pace, and check that it still learns."""
    settings = PPOSettings(dtype="float32")
    works = {
        "float32": _iteration(_new_run(dtype="float32")),
        "auto": _iteration(_new_run()),
        "stock": _stock_iteration(settings),
        "products": _matrix_products(settings),
    }
    rates = interleaved(works)
    score = _final_score(settings)

    work = "training.ppo in float32"
    ours = rates["float32"]
    return [
        Row(work, "stock MaskablePPO, same sizes", "steps/s", ours, rates["stock"], at_least=1.5),
        alone("its score against heuristic after 10M steps", "score", [score], at_least=0.72),
        Row(work, "only its matrix products", "steps/s", ours, rates["products"]),
        Row("training.ppo with --dtype auto", "float32", "steps/s", rates["auto"], ours),
    ]


def _seconds_to_match_greedy(
    iterate: Callable[[], object], current_agent: Callable[[], agents.Agent]
) -> float:
    """Return the training time, without evaluations, until an agent scores 0.5 against greedy."""
    seconds = 0.0
    seeds = itertools.count()
    while seconds < _MAX_RACE_SECONDS:
        began = time.perf_counter()
        iterate()
        seconds += time.perf_counter() - began
        result = training.play_games(FLIES, [current_agent(), "greedy"], 1000, next(seeds))
        if result.score[0] >= 0.5:
            break
    return seconds


def _our_race(seed: int) -> float:
    """Return the seconds that PPO needs with its defaults."""
    run = _new_run(seed=seed)
    return _seconds_to_match_greedy(run.iterate, lambda: from_weights(run.weights(), FLIES))


def _stock_race(seed: int) -> float:
    """Return the seconds that `MaskablePPO` needs with its defaults."""
    env = gymnasium.make("flyflea/Fliegenschmaus-v0", opponents="greedy")
    model = MaskablePPO("MlpPolicy", env, seed=seed, device="cpu")
    return _seconds_to_match_greedy(
        lambda: model.learn(1, reset_num_timesteps=False), lambda: agents.from_sb3(model, FLIES)
    )


def race() -> list[Row]:
    """Measure how long each side trains until it is level with the yardstick greedy."""
    ours = []
    theirs = []
    for seed in range(3):
        ours.append(_our_race(seed))
        theirs.append(_stock_race(seed))
    work = "training time to score 0.5 against greedy"
    return [Row(work, "MaskablePPO as it comes", "s", ours, theirs, at_most=0.2)]
