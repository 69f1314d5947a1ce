"""Everything that a trainer's command does is a Python call."""

import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import agents
import envs
import training
from tests.tools import (
    BARE,
    FLIES,
    SHORT,
    SHORT_FLAGS,
    TINY,
    TINY_KEYWORDS,
    midgame,
    outcome,
    start,
)

pytestmark = pytest.mark.usefixtures("command")
KEYWORDS = TINY_KEYWORDS | {"steps": 1024}


@pytest.mark.parametrize("trainer", ["ppo", "td"])
def test_the_call_and_the_command_give_the_same_bits(command, trainer):
    extra = {"steps": "3k", "evaluations": 3, "eval_games": 6, "exact_seconds": 0, "seed": 5}
    flags = [word for key, value in extra.items() for word in (f"--{key}", value)]
    command(
        trainer,
        *TINY,
        *SHORT_FLAGS,
        *flags,
        "--against",
        "far=mcts:simulations=2",
        "--out",
        "command",
    )
    run = training.train(
        SHORT, trainer, **KEYWORDS | extra, against={"far": "mcts:simulations=2"}, out="call"
    )
    assert outcome("call") == outcome("command")
    assert (run.path, run.summary["steps"]) == (Path("call"), run.progress["steps"][-1])
    assert list(run.evaluations)[:6] == [
        "steps",
        "seconds",
        *(f"score_{n}" for n in ("random", "greedy", "heuristic", "far")),
    ]
    assert (run.evaluations["steps"] // 1000).tolist() == [0, 1, 2, 3]
    assert "score_far" not in run.progress
    assert run.summary["against"]["far"]["low"] < run.summary["against"]["far"]["high"]
    assert len(run.checkpoints) >= 10
    positions = midgame(SHORT)
    for agent, spec in (
        (run.agent(), run),
        (run.agent(steps=min(run.checkpoints)), min(run.checkpoints.values())),
    ):
        assert (
            agent.probabilities(positions) == agents.make(spec, SHORT).probabilities(positions)
        ).all()


def test_against_changes_no_weights_and_may_change_on_resume():
    keywords = KEYWORDS | {"evaluations": 4, "eval_games": 4}
    training.train(FLIES, **keywords, out="plain")
    run = training.train(
        FLIES, **keywords, against=["ppo"], out="run", callback=lambda row, _: row["steps"] < 512
    )
    assert run.summary is None
    training.resume(run, against="value")
    assert outcome("run")[0] == outcome("plain")[0]
    assert np.isnan(run.evaluations["score_ppo"]).tolist() == [False, False, False, True, True]
    assert np.isnan(run.evaluations["score_value"]).tolist() == [True, True, True, False, False]


def test_objects_take_the_place_of_specs_and_are_asked_for_again():
    def home(positions):
        return positions["flies"][:, :, 8] / 4

    Path("shape.py").write_text("def home(positions): return positions['flies'][:, :, 8] / 4")
    first = training.train(FLIES, **KEYWORDS, out="first")
    by_spec = training.train(
        FLIES, **KEYWORDS, opponent=["self", "greedy"], potential="shape.py:home", init=first
    )
    objects = {"opponent": ["self", agents.make("greedy", FLIES)], "potential": home}
    run = training.train(
        FLIES, **KEYWORDS, **objects, init=first.agent(), callback=lambda row, agent: False
    )
    with pytest.raises(envs.UsageError, match=r"opponent=\.\.\."):
        training.resume(run.path)
    assert (
        training.resume(run.path, **objects).progress["value_loss"].tolist()
        == by_spec.progress["value_loss"].tolist()
    )


def test_the_callback_gets_each_row_and_an_agent_that_stays_as_it_was():
    heard = []
    run = training.train(FLIES, **KEYWORDS, callback=lambda row, agent: heard.append((row, agent)))
    assert [list(row) for row, _ in heard] == [list(run.progress)] * 4
    positions = midgame(FLIES)
    for row, agent in heard:
        assert (agent.act(positions) == run.agent(steps=row["steps"]).act(positions)).all()
    assert (heard[0][1].act(positions) != heard[-1][1].act(positions)).any()


@pytest.mark.parametrize("interrupt", [lambda: signal.raise_signal(signal.SIGINT), lambda: 1 / 0])
def test_an_interrupted_cell_or_a_failing_callback_saves_the_run(interrupt):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises((KeyboardInterrupt, ZeroDivisionError)):
        training.train(
            FLIES,
            **KEYWORDS,
            checkpoint_every="1M",
            out="run",
            callback=lambda row, agent: interrupt(),
        )
    signal.signal(signal.SIGINT, before)
    assert list(training.load_run("run").checkpoints) == [256]


@pytest.mark.parametrize("on_thread", [False, True])
def test_a_call_leaves_the_process_as_it_found_it(on_thread):
    def noisy(game, inputs, outputs):
        return torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(inputs, outputs))

    def process():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return handlers, generators, torch.get_num_threads(), torch.is_grad_enabled(), sys.stderr

    def call():
        before = process()
        training.train(FLIES, **BARE, steps=1024, network=noisy, threads=2).agent().act(
            midgame(FLIES)
        )
        seen.append(process() == before)

    seen, thread = [], threading.Thread(target=call)
    (thread.start(), thread.join()) if on_thread else call()
    assert seen == [True]


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"gamma": 5}, "gamma must be a number from 0 to 1"),
        ({"gama": 1}, "Did you mean 'gamma'"),
        ({"steps": 1.5}, "whole number"),
        ({"trainer": "pop"}, "Did you mean 'ppo'"),
        ({"trainer": int}, "subclass of training.Learner"),
        ({"opponent": 5}, "opponent"),
        ({"opponent": []}, "one or more"),
        ({"opponent": agents.make("random", SHORT)}, "was made for"),
        ({"players": 3}, "already made"),
        ({"callback": 5}, "callback"),
        ({"game": None}, "expected a game"),
    ],
)
def test_mistakes_are_refused_as_by_the_command(keywords, complaint):
    with pytest.raises(envs.UsageError, match=complaint):
        training.train(**{"game": FLIES} | keywords)
    assert not list(Path().iterdir())


def test_a_script_without_a_main_guard_can_use_workers():
    Path("script.py").write_text(
        "import training\n"
        f"sweep = training.run_sweep('fliegenschmaus', seeds=1, workers=2, **{KEYWORDS})\n"
        "print(len(sweep.runs))"
    )
    out, err = start("script.py").communicate(timeout=120)
    assert out == "1\n", err


def test_a_run_measures_regret_where_the_solution_is_cached_or_quick(one_fly):
    keywords = KEYWORDS | {"evaluations": 1, "eval_games": 600, "final_games": 600}
    for game, seconds in ((one_fly, 0), (SHORT, 1)):
        run = training.train(game, **keywords, exact_seconds=seconds)
        fresh = training.measure_regret(game, run, 500)
        assert run.evaluations["regret"][-1] == pytest.approx(fresh["lost"], rel=0.5)
        assert run.summary["regret"] == pytest.approx(fresh["lost"], rel=0.5)
        assert len(run.evaluations["regret"]) == 2
    unsolved = training.train(
        envs.make_game("fliegenschmaus", flies=2, endless=True), **keywords, exact_seconds=1
    )
    assert "regret" not in {*unsolved.evaluations, *unsolved.summary}
