"""Several commands on one folder. The array's commands are read from the manual."""

import csv
import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.tools import ROOT, assert_refused, contents, start
from training.sweep import runner, sharing

LEARNER = """
import os, pathlib, signal, time
import numpy as np
import agents, training

class Mine(training.Learner):
    saved_for_play = ("tastes",)

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.tastes = np.ones(game.num_actions)

    def collect(self, rng):
        self.steps += self.settings.steps // 10

    def update(self, rng, rollout):
        self.tastes *= rng.uniform(0.5, 2, len(self.tastes))
        meeting = pathlib.Path("meeting")
        if meeting.exists() and self.iteration == 1:  # No job goes on until all eight are training.
            (meeting / str(self.settings.seed)).touch()
            deadline = time.monotonic() + 300
            while len(list(meeting.iterdir())) < 8:
                assert time.monotonic() < deadline
                time.sleep(0.05)
        if (self.settings.seed, self.iteration) == (5, 7) and os.path.exists("doomed"):
            os.remove("doomed")
            os.kill(os.getpid(), signal.SIGKILL)

    def agent(self, seed):
        return agents.from_policy(lambda seen, masks: masks * self.tastes, self.game, seed)
"""
POOLS = """
game = "floh_am_po"
trainer = "mine.py:Mine"
steps = 1000
evaluations = 0
final_games = 30
exact_seconds = 0
against = ["random"]
grid = {games = [2, 4]}
"""
ONE_SEED = ("--config", "pools.toml", "--out", "s", "--seeds", 1)


@pytest.fixture(autouse=True)
def _files(command):
    Path("mine.py").write_text(LEARNER)
    Path("pools.toml").write_text(POOLS)


def _recipe(module):
    """Return the manual's command for a job, and its last command, from the module's name on."""
    lines = (ROOT / "docs/workers.md").read_text().splitlines()
    lines = [line for line in lines if line.startswith(f"python -m {module}") and "--out" in line]
    return [shlex.split(line)[2:] for line in lines]


def _outcome(folder):
    rows = csv.DictReader(Path(folder, "results.csv").read_text().splitlines())
    weights = [path.read_bytes() for path in sorted(Path(folder).rglob("policy.safetensors"))]
    names = sorted(path.relative_to(folder) for path in contents(folder))
    return [row | {"seconds": None} for row in rows], weights, names


@pytest.mark.parametrize(
    ("name", "flags"),
    [("sweep", []), ("benchmark", ["--game", "floh_am_po", "--option", "road_tiles=4"])],
)
def test_eight_jobs_of_which_one_is_killed_give_what_a_single_command_does(command, name, flags):
    for_job, last = _recipe(f"training.{name}")
    out = last[last.index("--out") + 1]
    assert command(name, *last[1:], *flags).status == 0
    Path(out).rename("alone")

    Path("meeting").mkdir()
    Path("doomed").touch()
    jobs = [
        [word.replace("$SLURM_ARRAY_TASK_ID", str(seed)) for word in for_job] + flags
        for seed in range(8)
    ]
    array = start(Path(__file__).with_name("job_array.py"), json.dumps([jobs, [jobs[5]]]))
    statuses, log = array.communicate()
    assert json.loads(statuses) == [[0, 0, 0, 0, 0, -9, 0, 0], [0]], log
    assert "leaves out 7 more of the seeds" in log

    ran = command(name, *last[1:], *flags)
    runs = 16 if name == "sweep" else 8
    assert f"{runs} of {runs} runs are done" in ran.err
    assert "leaves out" not in ran.err
    assert _outcome(out) == _outcome("alone")


def test_a_run_that_another_command_works_on_is_refused_and_other_seeds_are_not(command):
    command("sweep", *ONE_SEED)
    cell = next(Path("s").glob("games-4*"))
    before = contents("s")
    with sharing.claim(cell / "seed-1"):
        assert_refused(command("sweep", *ONE_SEED[:-1], 2), "another process", "seed-1")
        assert contents("s") == before
        assert command("sweep", *ONE_SEED, "--seed", 2).status == 0
    assert Path("s/results.1.csv").read_bytes() == before[Path("s/results.csv")]


def test_a_run_that_is_claimed_in_the_meantime_is_no_failure_and_delays_no_other(
    command, monkeypatch
):
    finish = runner.Runner.finish

    def finish_too_late(self, *arguments):
        self.path.mkdir()
        with ExitStack() as stack:
            stack.enter_context(sharing.claim(self.folder(self.planned[0]).path))
            finish(self, *arguments)

    monkeypatch.setattr(runner.Runner, "finish", finish_too_late)
    assert_refused(command("sweep", *ONE_SEED), "another process", "games-2")
    assert [path.parts[1][:7] for path in Path("s").rglob("summary.json")] == ["games-4"]
    assert not Path("s/results.csv").exists()


def test_a_run_that_is_trained_otherwise_in_the_meantime_is_refused(command, monkeypatch):
    finish = runner.Runner.finish

    def finish_too_late(self, *arguments):
        monkeypatch.setattr(runner.Runner, "finish", finish)
        command("sweep", *ONE_SEED, "--steps", 500)
        finish(self, *arguments)

    monkeypatch.setattr(runner.Runner, "finish", finish_too_late)
    assert_refused(command("sweep", *ONE_SEED), "other settings: steps")
