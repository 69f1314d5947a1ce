import csv
import errno
import itertools
import json
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import agents
import training
from agents.loading.resolving import resolve
from envs import UsageError
from tests.tools import (
    FLEAS,
    ROOT,
    TINY_KEYWORDS,
    assert_refused,
    contents,
    midgame,
    new_training,
    outcome,
    random_weights,
    start,
)
from training.sweep import tasks
from training.sweep.tables import across_seeds
from training.workers.pools import WorkerSettings, open_pool

SWEEP = """
game = "Floh am Po"
steps = 1024
games = 32
rollout = 8
widths = [16]
evaluations = 0
final_games = 30
exact_seconds = 0
checkpoint_every = 512
seeds = 2
against = ["random", "@mine=agent/mine.py:make"]

[options]
road_tiles = 5

[grid]
opponent = [["past", "agent/mine.py:make"]]
advanced = [false, true]
"""


@pytest.fixture
def sweep(command):
    Path("sweep.toml").write_text(SWEEP)
    Path("agent").mkdir()
    Path("agent/name.py").write_text("NAME = 'greedy'")
    Path("agent/mine.py").write_text(
        "import agents, name\ndef make(game, seed): return agents.make(name.NAME, game)"
    )
    return lambda *arguments: command("sweep", "--config", "sweep.toml", *arguments)


def _results(folder):
    files = [Path(folder, "results.csv"), *sorted(Path(folder).rglob("policy.safetensors"))]
    return [path.read_bytes() for path in files]


def test_a_sweep_is_ordinary_runs_and_a_second_call_does_only_what_is_missing(
    sweep, command, monkeypatch
):
    ran = sweep("--out", "a")
    rows = list(csv.DictReader(Path("a/results.csv").read_text().splitlines()))
    assert [(row["advanced"], row["seed"], row["opponent"]) for row in rows] == [
        (advanced, seed, opponent)
        for advanced in ("false", "true")
        for seed in "01"
        for opponent in ("random", "'@mine")
    ]
    assert f"{(float(rows[0]['score']) + float(rows[2]['score'])) / 2:.4f}" in ran.out
    assert Path("a/results.png").stat().st_size > 5000

    first = Path("a", rows[0]["run"])
    last = Path("a", rows[-1]["run"])
    command("ppo", "--config", last / "config.toml", "--out", "alone")
    assert (
        Path("alone/policy.safetensors").read_bytes() == (last / "policy.safetensors").read_bytes()
    )

    results = _results("a")
    stamp = (first / "policy.safetensors").stat().st_mtime_ns
    shutil.rmtree(last)
    assert "3 of 4 runs are done" in sweep("--out", "a").err
    assert (_results("a"), (first / "policy.safetensors").stat().st_mtime_ns) == (results, stamp)

    sweep("--out", "a", "--seeds", 1)
    assert Path("a/results.1.csv").read_bytes() == results[0]

    before = contents("a")
    assert_refused(sweep("--out", "a", "--steps", 2048), "other settings: steps")
    assert_refused(sweep("--out", "agent"), "not empty")
    assert contents("a") == before


def test_a_sweep_survives_the_loss_of_its_driver(sweep):
    sweep("--out", "alone")
    driver = start(
        "-m", "training.sweep", "--config", "sweep.toml", "--out", "killed", "--workers", 2
    )
    while not list(Path("killed").rglob("summary.json")):
        assert driver.poll() is None, driver.communicate()
        time.sleep(0.005)
    driver.kill()
    driver.communicate(timeout=60)  # The pipes close only when the workers have gone too.
    assert sweep("--out", "killed").status == 0
    assert _results("killed") == _results("alone")


def test_a_sweep_and_the_arena_on_a_ray_cluster_that_loses_a_node(sweep, command):
    pytest.importorskip("ray")
    Path("net.py").write_text(
        "import torch\ndef make(game, inputs, outputs): return torch.nn.Linear(inputs, outputs)"
    )
    Path("sweep.toml").write_text('network = "net.py:make"' + SWEEP.replace("widths = [16]", ""))
    Path("agent/mix.json").write_text('{"members": ["mine.py:make", "mcts:simulations=2"]}')
    arena = [
        "agent/mine.py:make",
        "agent/mix.json:code=agent",
        "--game",
        "floh_am_po",
        "--games",
        "300",
        "--json",
    ]
    script = [
        ROOT / "scripts/loopback.sh",
        sys.executable,
        Path(__file__).with_name("on_ray.py"),
        *arena,
        "ray.json",
    ]
    ran = subprocess.run(
        script,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        timeout=600,
    )
    if ran.returncode == 77:
        pytest.skip(ran.stderr)
    assert ran.returncode == 0, ran.stderr
    sweep("--out", "alone")
    command("arena", *arena, "alone.json")
    assert _results("ray") == _results("alone")
    assert Path("ray.json").read_bytes() == Path("alone.json").read_bytes()


def test_specs_work_where_the_files_are_not(sweep):
    Path("run").mkdir()
    random_weights("value", FLEAS).save(Path("run/policy.safetensors"))
    texts = ["agent/mine.py:make", "run:depth=1", "expectimax:network=run"]
    positions = midgame(FLEAS)
    expected = [agents.make(text, FLEAS).act(positions).tolist() for text in texts]
    sent = pickle.dumps([resolve(text) for text in texts])
    shutil.rmtree("run")
    shutil.rmtree("agent")
    assert [
        agents.make(spec, FLEAS).act(positions).tolist() for spec in pickle.loads(sent)
    ] == expected


def test_a_lost_workers_task_is_run_again(tmp_path):
    seen = tmp_path / "seen"
    script = f"[ -e {seen} ] || {{ touch {seen}; kill -{signal.SIGKILL.value} $PPID; }}"
    with open_pool(WorkerSettings(workers=2)) as pool:
        assert [status for _, status in pool.map(os.system, [script, "exit 1"])] == [0, 256]


def test_one_failed_run_does_not_stop_the_others(sweep):
    Path("sweep.toml").write_text(
        SWEEP.replace("advanced = [false, true]", "learning_rate = [1e30, 0.001]")
    )
    ran = sweep("--seeds", 1)
    assert ran.status == 1
    assert "NaN" in ran.err
    assert len(Path("runs/sweep-sweep/results.csv").read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("entrpy = [1]", ["'entropy'"]),
        ("entropy = 1", ["must be a list"]),
        ("players = [3, 2]", ["choice"]),
        ("seed = [1]", ["--seeds"]),
        (f"epochs = {list(range(1, 100))}\nrollout = {list(range(1, 100))}", ["limit is 10,000"]),
    ],
)
def test_a_wrong_grid_is_refused_before_anything_runs(sweep, line, words):
    Path("sweep.toml").write_text(SWEEP + line)
    assert_refused(sweep(), *words)
    assert not Path("runs").exists()


def test_each_trainer_of_a_grid_takes_only_its_own_settings(command):
    keywords = TINY_KEYWORDS | {"steps": 256, "exact_seconds": 0, "seeds": 1, "against": ["random"]}
    grid = {"trainer": ["ppo", "td"], "clip": [0.1, 0.3]}
    sweep = training.run_sweep(FLEAS, grid=grid, exploration=0.25, **keywords)
    assert sweep.results["trainer"].tolist() == ["ppo", "ppo", "td"]
    np.testing.assert_equal(sweep.results["clip"], [0.1, 0.3, np.nan])
    stored = [tomllib.loads((run.path / "config.toml").read_text()) for run in sweep.runs]
    assert [table.get("exploration") for table in stored] == [None, None, 0.25]
    with pytest.raises(UsageError, match="unknown setting 'simulations'"):
        training.run_sweep(FLEAS, grid=grid, simulations=4, **keywords)


def test_exact_measures_reach_the_results_and_the_curves(command):
    keywords = TINY_KEYWORDS | {
        "steps": 256,
        "exact_seconds": 0,
        "against": ["random"],
        "seeds": 2,
        "out": "s",
    }
    for run, value in zip(training.run_sweep(FLEAS, **keywords).runs, (1.25, 1.75), strict=True):
        (run.path / "evaluations.csv").write_text(f"steps,seconds,nash_conv\n0,0,{value}\n256,1,\n")
        (run.path / "summary.json").write_text(
            json.dumps(run.summary | {"exact": {"nash_conv": value}})
        )
    sweep = training.run_sweep(FLEAS, **keywords)
    assert sweep.results["nash_conv"].tolist() == [1.25, 1.75]
    assert np.isnan(sweep.results["regret"]).all()
    assert (sweep.curves["measure"].tolist(), sweep.curves["mean"].tolist()) == (
        ["nash_conv"],
        [1.5],
    )
    assert sweep.curves["high"] > 1.75
    assert Path("s/curves.pdf").read_bytes().startswith(b"%PDF")
    assert not Path("s/results.1.csv").exists()


def test_curves_give_each_cells_mean_across_seeds_with_its_interval(command):
    keywords = TINY_KEYWORDS | {
        "steps": 512,
        "evaluations": 2,
        "eval_games": 40,
        "exact_seconds": 0,
    }
    grid = {"entropy": (0.01, 0.5)}
    sweep = training.run_sweep(
        FLEAS, "ppo", grid=grid, seeds=3, against={"far": "greedy"}, out="s", **keywords
    )
    assert sweep.results["entropy"].tolist() == [0.01] * 3 + [0.5] * 3
    assert sweep.results["run"].tolist() == [
        run.path.relative_to("s").as_posix() for run in sweep.runs
    ]
    rows = [
        row
        for row in csv.DictReader(Path("s/curves.csv").read_text().splitlines())
        if row["opponent"] == "far"
    ]
    assert [(row["entropy"], row["steps"]) for row in rows] == [
        (e, s) for e in ("0.01", "0.5") for s in ("0", "256", "512")
    ]
    scores = [run.evaluations["score_far"][-1] for run in sweep.runs[3:]]
    expected = (np.mean(scores), *stats.ttest_1samp(scores, 0).confidence_interval())
    assert [float(rows[-1][key]) for key in ("mean", "low", "high")] == pytest.approx(
        np.clip(expected, 0, 1)
    )
    assert Path("s/curves.png").stat().st_size > 5000

    later = training.run_sweep(
        FLEAS, grid=grid, against=["far=greedy", "late=random"], out="s", **keywords
    )
    assert set(later.results["opponent"]) == {"far", "late"}
    assert "late" not in later.curves["opponent"]


LEARNER = """
import os, pathlib, threading
import training

class Watched(training.PPO):
    class Settings(training.PPO.Settings):
        fate: str = "live"

    def update(self, rng, rollout):
        with open("processes", "a") as log:
            print(os.getpid(), id(self), file=log)
        if self.iteration == 3 and self.settings.fate == "raise":
            raise ZeroDivisionError
        if self.iteration == 3 and self.settings.fate == "die" and not os.path.exists("died"):
            pathlib.Path("died").touch()
            os._exit(1)
        self.lock = threading.Lock()  # No run could be restored with this.
        if self.settings.fate == "die":
            del self.lock
        return super().update(rng, rollout)
"""


def _watched(**keywords):
    Path("watched.py").write_text(LEARNER)
    keywords = (
        TINY_KEYWORDS | {"steps": 1536, "checkpoint_every": 512, "exact_seconds": 0} | keywords
    )
    return training.run_sweep(FLEAS, "watched.py:Watched", seeds=1, **keywords)


def test_a_run_stays_in_one_process_and_is_never_restored(command, monkeypatch):
    ticks = itertools.count(step=100)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    assert _watched().runs[0].summary["steps"] == 1536
    assert len(set(Path("processes").read_text().splitlines())) == 1


def test_a_run_goes_on_from_its_last_checkpoint_after_a_lost_worker(command):
    (lost,) = _watched(fate="die", workers=2, out="lost").runs
    assert len(Path("processes").read_text().splitlines()) == 4 + 4
    (whole,) = _watched(fate="die", out="whole").runs
    assert outcome(lost.path) == outcome(whole.path)


def test_a_run_that_fails_keeps_its_rows_and_its_last_good_checkpoint(command):
    sweep = _watched(grid={"fate": ["live", "raise"]})
    ((name, failure),) = sweep.failures.items()
    assert "ZeroDivisionError" in str(failure)
    failed = training.load_run(sweep.path / name)
    assert failed.progress["steps"].tolist() == [256, 512, 768]
    assert list(failed.checkpoints) == [512]


def test_a_worker_without_the_disk_sends_each_checkpoint_and_its_last_rows(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    Path("watched.py").write_text(LEARNER)
    keywords = TINY_KEYWORDS | {"steps": 1536, "checkpoint_every": 512, "fate": "raise"}
    config = new_training("watched.py:Watched", FLEAS, **keywords).config
    mailbox = queue.Queue()
    task = tasks.Task(config, Path("run"), [])
    assert "ZeroDivisionError" in str(tasks.carry_out_parcel(tasks.pack(task, mailbox)).error)
    board = EventAccumulator("run")
    seen = []
    while not mailbox.empty():
        tasks.store(*mailbox.get())
        seen.append([event.step for event in board.Reload().Scalars("train/games")])
    assert seen == [[256, 512], [256, 512, 768]]
    assert list(training.load_run("run").checkpoints) == [512]


def test_a_full_disk_stops_the_sweep_and_is_no_runs_failure(command, monkeypatch):
    def full(weights, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("agents.networks.weights.Weights.save", full)
    with pytest.raises(OSError, match="No space"):
        _watched()


@pytest.mark.parametrize("name", ["sweep.json", "scores.json", "summary.json"])
def test_a_damaged_file_is_named_with_a_way_out_that_works(sweep, name):
    Path("sweep.toml").write_text(SWEEP.replace("[false, true]", "[false]"))
    sweep("--seeds", 1, "--out", "a")
    results = _results("a")
    (path,) = Path("a").rglob(name)
    damages = ["", "[]"]
    if name != "sweep.json":
        damages.append('{"format": 1, "scores": {"x": 1}}')
    for damage in damages:
        path.write_text(damage)
        assert_refused(sweep("--seeds", 1, "--out", "a"), str(path), "remove")
    path.unlink()
    assert sweep("--seeds", 1, "--out", "a").status == 0
    assert _results("a") == results


def test_an_opponent_whose_file_has_changed_is_played_again(sweep):
    Path("sweep.toml").write_text(SWEEP.replace('opponent = [["past", "agent/mine.py:make"]]', ""))
    sweep("--seeds", 1, "--out", "a")
    Path("agent/name.py").write_text("NAME = 'random'")
    assert "0 of 2 runs are done" in sweep("--seeds", 1, "--out", "a").err
    assert_refused(sweep("--against", "a=random", "--against", "a=greedy"), "label a twice")


def test_a_task_asks_a_cluster_for_its_threads_and_device():
    config = new_training().config
    assert tasks.needs_of(config.replace(threads=4, device="cuda:1")) == (4, 1)
    assert tasks.needs_of(config) == (1, 0)


@pytest.mark.parametrize(("score", "games"), [(0.001, 50), (0.02, 50), (0.5, 2), (0.7, 600)])
def test_the_interval_across_seeds_holds_the_true_score_at_tiny_sizes_too(score, games):
    samples = np.random.default_rng(0).binomial(games, score, (1000, 3)) / games
    low, high = np.transpose([across_seeds(seeds, games) for seeds in samples])
    assert ((low <= score) & (score <= high)).mean() > 0.935
