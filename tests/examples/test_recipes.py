"""The recipes that need no further framework learn, in a fraction of their budget.

`make recipes` runs them all.
"""

import re
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import training
from tests.tools import start

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("script", "steps"), [("sb3_ppo.py", 24_000), ("torch_self_play.py", 80_000)]
)
def test_a_recipe_beats_random_beyond_the_interval(script, steps, capsys, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    monkeypatch.setattr(sys, "argv", [script, str(steps)])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert low_end(capsys.readouterr().out) > 0.7


def test_the_jax_recipe_learns():
    """It has a process of its own, since one in which JAX has run cannot fork safely."""
    output, errors = start(ROOT / "examples/jax_self_play.py", 300_000).communicate()
    assert low_end(output or errors) > 0.6


def test_the_learner_in_tensors_learns(command):
    keywords = {"steps": "100k", "evaluations": 0, "final_games": 400}
    run = training.train("fliegenschmaus", f"{ROOT}/examples/a2c.py:A2C", **keywords)
    assert run.summary["intervals"]["random"][0] > 0.7


def test_the_page_names_the_pinned_version_of_each_framework():
    page, rules = (
        (ROOT / "docs" / "recipes.md").read_text().lower(),
        (ROOT / "recipes.mk").read_text(),
    )
    pins = dict(
        re.findall(r"(\w+)(?:\[\w+\])?==([\d.]+)", rules + (ROOT / "requirements.txt").read_text())[
            ::-1
        ]
    )
    for name in ("sb3_contrib", "jax", "torch", "torchrl", "tianshou", "ray"):
        assert f"{name.replace('_', '-')} {pins[name]}" in page
    for script in (ROOT / "examples").glob("*.py"):
        assert script.name in page
        assert script.name in rules


def low_end(output):
    return float(re.search(r"scores [\d.]+ \(([\d.]+) to [\d.]+\) against random", output)[1])
