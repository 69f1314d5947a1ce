"""The shorter way through numba: what it leaves alone, and the signs of life."""

import gc
import math
import queue
import threading
import types

import numba
import numpy as np
import pytest

from envs.engine import kernels, rule
from envs.support import progress


def in_envs(function):
    function.__module__ = "envs.example.rules"
    return rule(function)


@in_envs
def ask(part, numbers):
    print("asked with", len(numbers))
    return part.answer(numbers)


@rule
def answer(numbers):
    return np.array([2 * number for number in numbers + 1 if isinstance(number, float)]).sum()


def test_a_users_rule_has_all_of_numba_and_one_of_ours_can_print(capfd, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    part = types.ModuleType("part")
    part.answer = answer
    assert kernels.bind(ask, (part,))(np.arange(3.0)) == 12
    assert capfd.readouterr().out == "asked with 3\n"


@pytest.mark.parametrize("collecting", [False, True])
def test_a_failed_compilation_leaves_the_garbage_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            kernels.bind(in_envs(lambda: np.ones(3)))()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_an_unknown_numba_takes_the_usual_way(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.__version__", "0.680.0")
    assert kernels.bind(in_envs(lambda: np.ones(3).sum()))() == 3


def test_signs_of_life_come_two_seconds_apart(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_last_sign", -math.inf)
    for second in (0, 1, 2.5, 3, 5):
        monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda now=second: now))
        progress.sign_of_life(f"at {second}")
    assert capsys.readouterr().err.splitlines() == ["flyflea: at 0", "flyflea: at 2.5", "flyflea: at 5"]


def test_a_log_hears_of_long_work_ever_more_rarely(monkeypatch):
    pauses, said = [], []
    monkeypatch.setattr(progress, "sign_of_life", said.append)
    progress._keep_a_log(lambda: "work", types.SimpleNamespace(wait=lambda s: pauses.append(s) or len(pauses) > 20))
    assert said[:4] == [f"work after {seconds} s" for seconds in (5, 10, 15, 22)]
    assert pauses == sorted(pauses)
    assert pauses[-1] == 60


def test_a_log_hears_of_work_that_reports_nothing_until_the_work_ends(monkeypatch):
    said = queue.SimpleQueue()
    monkeypatch.setattr(progress, "sign_of_life", said.put)
    monkeypatch.setattr(progress, "_FIRST_LOG_SECONDS", 0.01)
    with progress.progress_bar("work", 8) as show:
        show(2)
        while not (line := said.get(timeout=60)).startswith("work 25% after"):
            assert line.startswith("work 0% after")
    assert not [thread for thread in threading.enumerate() if "_keep_a_log" in thread.name]
