"""Runs with the user's own code, as they were first stored, still play and resume."""

import shutil

import pytest

import agents
import training
from tests.tools import ROOT, SHORT, midgame


@pytest.mark.parametrize(
    ("name", "role", "target"), [("own-network", "network", "linear"), ("own-learner", "trainer", "Counts")]
)
def test_a_run_of_format_2_plays_and_resumes(command, name, role, target):
    run = training.load_run(shutil.copytree(ROOT / "tests/samples/runs-2" / name, name))
    (copy,) = run.path.rglob("mine.py")
    assert agents.make(f"{name}:code={copy}", SHORT).act(midgame(SHORT, 5)).shape == (5,)
    before = run.evaluations["score_random"].tolist()
    after = training.resume(run, **{role: f"{copy}:{target}"}).evaluations
    assert (after["steps"].tolist(), after["score_random"][:2].tolist()) == ([0, 32, 64], before)
