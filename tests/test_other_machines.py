"""What differs on other processors, on Windows, with a GPU and without the compiler."""

import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import envs
import training
from agents.torch_globals import seeded
from envs.engine import kernels
from envs.support import extras
from envs.support.code import Code
from tests.tools import SHORT, TINY_KEYWORDS, start


@envs.rule
def _one():
    return 1


def test_each_processor_has_its_own_files_in_the_cache(monkeypatch):
    names = set()
    for setting, value in (("CPU_NAME", None), ("CPU_NAME", "generic"), ("CPU_FEATURES", "+sse2")):
        monkeypatch.setattr(f"numba.config.{setting}", value)
        names.add(
            kernels._compile.__wrapped__(
                _one, (), "", kernels.digest(_one, ())
            ).py_func.__qualname__
        )
    assert len(names) == 3


@pytest.mark.parametrize(
    "held", [["progress.new.csv"], ["progress.csv", "progress.new.csv"], ["curve.png"]], ids=str
)
def test_a_file_that_is_open_on_windows_does_not_end_a_run(command, monkeypatch, held):
    def refusing(method):
        def call(path, *arguments, **keywords):
            if Path(arguments[0] if arguments else path).name in held:
                raise PermissionError(errno.EACCES, "in use")
            return method(path, *arguments, **keywords)

        return call

    run = training.train(
        SHORT, **TINY_KEYWORDS, steps=768, exact_seconds=0, callback=lambda row, agent: False
    )
    (run.path / "progress.new.csv").write_text("steps\n")
    for method in (Path.replace, Path.unlink):
        monkeypatch.setattr(Path, method.__name__, refusing(method))
    assert training.resume(run).summary["steps"] == 768
    assert ("progress.csv" in held) or run.progress["steps"].tolist() == [256, 512, 768]


def test_the_pip_command_is_quoted_for_windows_there(monkeypatch):
    extras._install_command("ray")  # Its imports ask for the real platform.
    monkeypatch.setattr(sys, "platform", "win32")
    assert (command := extras._install_command("ray")).endswith('[ray]"')
    assert "'" not in command


def test_seeding_touches_the_runs_own_device_and_no_other(monkeypatch):
    states = {torch.device("cuda", k): "unseeded" for k in range(2)}
    module = SimpleNamespace(
        get_rng_state=states.get, set_rng_state=lambda state, device: states.update({device: state})
    )
    generator = SimpleNamespace(manual_seed=lambda seed: SimpleNamespace(get_state=lambda: seed))
    monkeypatch.setattr(torch, "cuda", module)
    monkeypatch.setattr(torch, "Generator", lambda device: generator)
    torch.get_device_module.cache_clear()
    with seeded(7, torch.device("cuda:1")):
        assert list(states.values()) == ["unseeded", 7]
    torch.get_device_module.cache_clear()
    assert list(states.values()) == ["unseeded"] * 2


def test_without_the_compiler_nothing_of_ours_overflows():
    code = """
import numpy as np, envs, training
from tests.envs import outside_pig
np.seterr(over="raise")
for game in map(envs.make_game, ("pig", "royal_ur", "pig_dice", "fliegenschmaus", "floh_am_po")):
    (batch := envs.Batch(game, 2)).reset()
    for seed in range(40):
        batch.step(batch.random_actions())
    batch.reset(seed=3), batch.step(batch.random_actions())
    training.play_games(game, ["random"] * game.num_players, 2)
training.play_games(envs.make_game("pig", target=10), ["mcts:simulations=2", "random"], 2)
"""
    process = start("-c", code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_a_rule_that_calls_itself_is_refused_in_one_line_and_the_advice_works(tmp_path):
    source = "import envs, numba\n@{}\ndef twice(n): return 2 + twice(n - 1) if n else 0\n"
    source += "@envs.rule\ndef use(): return twice(3)"
    with pytest.raises(envs.UsageError, match=r"twice calls itself.*numba\.njit"):
        exec(source.format("envs.rule"), {})
    (file := tmp_path / "rules.py").write_text(source.format("numba.njit('int64(int64)')"))
    assert kernels.bind(Code.read(file, "use").load())() == 6
