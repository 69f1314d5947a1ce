"""The benchmark, on the real protocol. Its learners here learn nothing, so their runs are quick."""

import csv
import errno
import itertools
import json
import pkgutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats

import envs
import training
from envs import UsageError
from tests.tools import ROOT, assert_refused, contents, python
from training.benchmark import figures, protocol, referee, report, results
from training.benchmark.entries import Entry
from training.benchmark.measures import measure
from training.benchmark.protocol import FLYFLEA_1, SUITES
from training.evaluation import statistics

LEARNERS = """
import os
import numpy as np
import agents, envs, training

class Quick(training.Learner):
    '''It counts steps that it never plays.'''

    class Settings(training.Learner.Settings):
        stride: int = 200_000
        fails_at: int = 0
        rival: str = "self"
        peeks_in: str = "nothing"

    saved_for_play = ("skill",)

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.skill = 0.0
        self.games = self.make_games([settings.rival])
        self.peek("__init__")

    def peek(self, place):
        if self.settings.peeks_in == place:
            self.game.expand(self.games.positions)

    def collect(self, rng):
        self.steps += self.settings.stride

    def update(self, rng, rollout):
        if self.settings.seed == 1 and 0 < self.settings.fails_at <= self.steps:
            raise RuntimeError("out of luck")
        self.peek(f"update {self.iteration}")
        self.skill = 1 - self.remaining

    def agent(self, seed, play=None):
        play = play or ("heuristic" if "yardsticks" in self.game.parts else "random")
        if play == "by search":
            return agents.from_values(lambda seen: np.full((len(seen), 2), 0.5), self.game)
        if play == "by trying":
            return Trying(self.game)
        return agents.make(play if self.skill > 0.5 else "random", self.game, seed)

class Trying:
    def __init__(self, game):
        self.game = game

    def act(self, positions):
        batch = envs.Batch(self.game, len(positions))
        batch.reset(positions=positions)
        actions = batch.random_actions()
        batch.step(actions)
        return actions

class Playing(Quick):
    '''Each update plays `rounds` times 50,000 decisions, and counts 100,000.'''

    class Settings(Quick.Settings):
        games: int = 50_000
        rounds: int = 2
        own_batch: bool = False

    def collect(self, rng):
        games = self.games
        if self.settings.own_batch:
            games = envs.Batch(self.game, self.settings.games, skip_forced=True)
        step = games.reset() if self.settings.own_batch else games.look()
        for _ in range(self.settings.rounds):
            step = games.step(step.action_mask.argmax(axis=1))
        self.steps += 100_000
        if self.iteration == 6 and os.path.exists("stop"):
            raise KeyboardInterrupt
"""
QUICK = "quick.py:Quick"
PLAYING = "quick.py:Playing"
ONE_FLY = ("--tasks", "one-fly", "--out", "b")
RACE = f"{ROOT}/tests/envs/race.py:Race"


@pytest.fixture(autouse=True)
def _learners(command, one_fly, monkeypatch):
    Path("quick.py").write_text(LEARNERS)
    for name, games in {"one-fly": 400, "duel": 8}.items():
        monkeypatch.setitem(FLYFLEA_1.tasks, name, FLYFLEA_1.tasks[name]._replace(games=games))


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("training.plots.save", lambda *arguments: None)


def rows(folder="b", name="results.csv"):
    return list(csv.DictReader(Path(folder, name).read_text().splitlines()))


def reported(label="mine"):
    return json.loads(Path("b/report.json").read_text())["entries"][label]


def test_an_entry_gets_its_rows_its_report_and_its_figures():
    summary = training.run_benchmark({"mine": QUICK}, ["duel", "one-fly", "fleas"], 1, out="b")
    assert summary == json.loads(Path("b/report.json").read_text())
    assert (summary["format"], summary["benchmark"]) == (1, "flyflea-1")
    assert set(summary["entries"]) == {"mine", *results.baselines(FLYFLEA_1)}
    for entry in summary["entries"].values():
        assert list(entry["tasks"]) == ["one-fly", "fleas", "duel"]
    assert ",".join(rows()[0]) == "entry,task,seed,steps,seconds,measure,value,closed,format"

    fleas = [row for row in rows() if row["task"] == "fleas"]
    assert [int(row["steps"]) for row in fleas] == list(range(0, 2_000_001, 400_000))
    closed = [float(row["closed"]) for row in fleas]
    assert closed == pytest.approx([-0.959] * 3 + [0] * 3, abs=1e-3)
    mine = summary["entries"]["mine"]
    assert mine["tasks"]["fleas"] == {"mean": pytest.approx(0, abs=1e-3), "low": None, "high": None}
    assert mine["beats"]["baseline/td"] == 0
    assert (mine["looks_ahead"], mine["wall_time"], mine["decisions"]) == (False, False, 0)
    play_seconds = [float(row["play_seconds"]) for row in rows(name="costs.csv")]
    assert mine["play_seconds"] == pytest.approx(np.mean(play_seconds), abs=0.01)
    assert "only 3 of its 6 tasks" in Path("b/report.md").read_text()
    for name in ("curves.png", "curves.pdf", "curves-seconds.png", "curves-seconds.pdf"):
        assert Path("b", name).stat().st_size > 5000


def test_more_seeds_and_another_way_to_play_train_only_what_is_missing(command, no_figures):
    first = command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 1)
    assert first.err.startswith("This will take about")
    before = contents("b/runs")
    earlier = rows()
    second = command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 2)
    assert "1 of 2 runs are done" in second.err
    assert (rows()[:6], len(rows())) == (earlier, 12)
    assert before.items() <= contents("b/runs").items()

    again = command("benchmark", f"mine={QUICK}:agent.play=equilibrium", *ONE_FLY, "--seeds", 2)
    assert "2 of 2 runs are done" in again.err
    assert [float(row["closed"]) for row in rows()[5::6]] == [1, 1]
    assert Path("b/results.1.csv").exists()
    changed = command("benchmark", f"mine={QUICK}:stride=100k", *ONE_FLY)
    assert_refused(changed, "other settings: stride")


def test_workers_give_the_same_values(no_figures):
    for out, workers in (("a", 1), ("b", 2)):
        training.run_benchmark([PLAYING], ["one-fly"], seeds=2, out=out, workers=workers)
    for name, clock in (("results.csv", "seconds"), ("costs.csv", "play_seconds")):
        alone, shared = ([row | {clock: 0} for row in rows(out, name)] for out in "ab")
        assert alone == shared


# What the referee sees


@pytest.mark.parametrize("settings", ["rounds=3", "rounds=16", "rounds=3,own_batch=true"])
def test_a_learner_that_undercounts_fails(command, settings, no_figures):
    ran = command("benchmark", f"mine={PLAYING}:{settings}", *ONE_FLY, "--seeds", 1)
    played = 2_400_000 if settings == "rounds=16" else 2_250_000
    assert (ran.status, reported()["failed"], reported()["decisions"]) == (1, 1, played)
    assert f"mine failed on one-fly with seed 0: it played {played:,} decisions" in ran.out
    assert rows()[-1]["value"] == rows()[0]["value"]
    if settings != "rounds=16":
        assert int(rows()[1]["steps"]) > protocol.MARKS[1]  # The curve has the harness's count.


@pytest.mark.parametrize(("rounds", "failed"), [(2, 0), (3, 1)])
def test_the_count_goes_on_exactly_after_a_stop(command, rounds, failed, no_figures):
    arguments = (f"mine={PLAYING}:rounds={rounds},peeks_in=update 1", *ONE_FLY, "--seeds", 1)
    Path("stop").touch()
    assert command("benchmark", *arguments).status == 130
    Path("stop").unlink()
    command("benchmark", *arguments)
    mine = reported()
    assert (mine["decisions"], mine["failed"]) == (2_250_000 if failed else 2_000_000, failed)
    assert mine["looks_ahead"]


def test_looking_ahead_is_seen_wherever_it_happens_and_ranked_apart(command, no_figures):
    entries = {
        "plain": "rival=mcts",
        "in-play": "agent.play=by search",
        "trying": "agent.play=by trying",
        "late": "peeks_in=update 8",
        "made": "peeks_in=__init__",
    }
    arguments = [f"{label}={QUICK}:{settings}" for label, settings in entries.items()]
    ran = command("benchmark", *arguments, *ONE_FLY, "--seeds", 1)
    assert [label for label in entries if not reported(label)["looks_ahead"]] == ["plain"]
    without, with_looking = ran.out.split("the probability")[0].split("methods that look ahead")
    assert all(f"\n{label} " in without for label in ("plain", "baseline/ppo"))
    assert all(f"\n{label} * " in with_looking for label in ("in-play", "late", "baseline/td"))


def test_play_seconds_are_the_agents_time_for_a_million_choices(monkeypatch):
    clock = [0.0]

    class Slow:
        def act(self, positions):
            masks = game.action_masks(positions)
            clock[0] += 0.003 * (masks.sum(axis=1) > 1).sum()
            return masks.argmax(axis=1)

    game = envs.make_game("floh_am_po")
    monkeypatch.setattr(time, "process_time", lambda: clock[0])
    assert referee.watch_play(game, Slow(), 0) == (False, pytest.approx(3000))


def test_runs_on_a_gpu_are_timed_by_the_wall_and_stay_marked(command, monkeypatch, no_figures):
    # The learner never touches its device, so the processor can stand in for a GPU.
    for module in ("envs.batch.devices", "training.runs.training", "training.sweep.runner"):
        monkeypatch.setattr(f"{module}.find_torch_device", lambda name: torch.device("cpu"))
    clocks = SimpleNamespace(process_time=lambda: 0, perf_counter=itertools.count(step=7).__next__)
    monkeypatch.setattr(referee, "time", clocks)

    training.run_benchmark({"mine": QUICK}, ["one-fly"], seeds=1, out="b", device="cuda")
    (config,) = Path("b").rglob("config.toml")
    assert 'device = "cuda"' in config.read_text()
    # The last command of a job array may run on a machine without a GPU.
    monkeypatch.setattr("training.sweep.runner.find_torch_device", None)
    ran = command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 1, "--device", "cuda")
    assert (reported()["wall_time"], reported()["seconds"]) == (True, 70)
    assert "70 (wall time)" in ran.out


# Failures


@pytest.mark.parametrize(
    ("setting", "cause", "failed", "kept"),
    [("fails_at=1.8M", "out of luck", 1, 5), ("stride=1.2M", "limit of 2,200,000", 2, 4)],
)
def test_a_failed_run_is_named_and_stays_in_the_mean(command, setting, cause, failed, kept):
    ran = command("benchmark", f"mine={QUICK}:{setting}", *ONE_FLY, "--seeds", 2)
    assert ran.status == 1
    assert "mine on one-fly with seed 1 failed" in ran.err
    assert cause in ran.err
    assert f"{failed} of 2 runs failed" in ran.out
    assert cause in Path("b/report.md").read_text()
    mine = reported()
    failure = mine["failures"][-1]
    assert (failure["task"], failure["seed"], cause in failure["reason"]) == ("one-fly", 1, True)

    curve = rows()[6:]
    assert [bool(row["seconds"]) for row in curve] == [True] * kept + [False] * (6 - kept)
    assert float(curve[kept - 1]["closed"]) > -0.5 > float(curve[0]["closed"])
    assert (curve[-1]["value"], mine["seeds"]) == (curve[0]["value"], 2)
    finals = [float(row["closed"]) for row in rows()[5::6]]
    assert mine["tasks"]["one-fly"]["mean"] == pytest.approx(np.mean(finals), 1e-4)


def test_a_run_that_fails_after_its_last_checkpoint_counts_as_untrained(command, monkeypatch):
    monkeypatch.setattr("training.runs.launch.summarise", lambda *arguments: 1 / 0)
    monkeypatch.setattr("training.plots.save", lambda *arguments: None)
    assert command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 1).status == 1
    assert (reported()["failed"], rows()[-1]["value"]) == (1, rows()[0]["value"])


def _run(task, closed, seed=0):
    """Return a run with these evaluations. With fewer than six it has failed."""
    values = FLYFLEA_1.tasks[task].start * (1 - np.array(closed))
    points = list(map(results.Point, protocol.MARKS, np.arange(6.0), values))
    costs = results.Costs(2_000_000, False, 1.0, False)
    return results.ScoredRun.of(seed, points, costs, "it broke" if len(closed) < 6 else None)


def test_failures_stretch_no_interval_beyond_the_best_run():
    runs = {
        "one-fly": [_run("one-fly", [-9]), _run("one-fly", [-10])],
        "fleas": [_run("fleas", [-1]), _run("fleas", [-1, 0, 0, 0, 0, 0])],
    }
    mine = report.summarise(FLYFLEA_1.only(runs), {"mine": runs})["entries"]["mine"]
    assert -10.001 < mine["low"] < mine["iqm"] < mine["high"] < 0.001
    assert mine["tasks"]["fleas"] == pytest.approx({"mean": -0.5, "low": -1, "high": 0})


@pytest.mark.parametrize(
    "target",
    [
        "agents.networks.weights.Weights.save",
        "pathlib.Path.mkdir",
        "training.benchmark.measures.measure",
    ],
)
def test_a_full_disk_stops_the_benchmark_and_is_no_failure(command, target, no_figures):
    original = pkgutil.resolve_name(target)

    def on_full_disk(*arguments, **keywords):
        is_spared = target.endswith("mkdir") and arguments[0].name != "seed-0"
        is_spared |= target.endswith("measure") and arguments[2] < 400
        if is_spared:
            return original(*arguments, **keywords)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, on_full_disk)
        assert_refused(command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 1), "No space")
    assert not Path("b/report.json").exists()
    assert command("benchmark", f"mine={QUICK}", *ONE_FLY, "--seeds", 1).status == 0


# Refusals


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        *(
            (f"ppo:{key}=1", f"fixes {key}")
            for key in ("steps", "seed", "dtype", "Players", "eval-games", "out")
        ),
        ("ppo:init=ppo", "from scratch"),
        *(
            (f"ppo:opponent={spec}", "no help")
            for spec in ("value", "equilibrium", "best_response", "mixed.json")
        ),
        (f"{QUICK}:rival=expert", "no help"),
        ("alphazero", "agent.simulations=0"),
        ("ppo:agent.sampel=true", "sample"),
        ("ppo:entropi=0.1", "entropy"),
        ("a/b=ppo", "cannot hold a /"),
    ],
)
def test_what_the_protocol_forbids_is_refused_before_anything_trains(command, entry, cause):
    Path("mixed.json").write_text('{"members": ["random", "value"]}')
    ran = command("benchmark", QUICK, entry, "--tasks", "fleas", "--out", "b")
    assert_refused(ran, cause)
    assert not Path("b").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--suite", "flyflea-2"), "flyflea-1"),
        (("--tasks", "duell"), "Did you mean 'duel'"),
        (("--tasks", ","), "names no task"),
        (("--game", "fliegenschmaus"), "choose smaller options"),
        (("--game", "floh_am_po", "--players", 2), "choice"),
        (("--game", RACE, "--suite", "flyflea-1"), "no --suite"),
        (("--players", 3), "need --game"),
        (("--tasks", "fleas", "--device", "cuda:99"), "cannot be used on this machine"),
    ],
)
def test_a_wrong_suite_game_or_device_is_refused_before_anything_trains(command, flags, cause):
    assert_refused(command("benchmark", QUICK, *flags), cause)
    assert not Path("runs").exists()


def test_a_folder_of_something_else_is_left_alone(command):
    Path("b").mkdir()
    Path("b/report.md").write_text("mine")
    assert_refused(command("benchmark", "--out", "b"), "not empty")
    assert_refused(command("benchmark", QUICK, "--out", "b"), "not empty")


@pytest.mark.parametrize("damage", ["", '{"format": 2, "agent": {}, "points": [[1]], "play": 1}'])
def test_damaged_evaluations_are_named_and_can_be_made_again(command, damage, no_figures):
    command("benchmark", QUICK, *ONE_FLY, "--seeds", 1)
    before = rows()
    (file,) = Path("b").rglob("measured.json")
    file.write_text(damage)
    assert_refused(command("benchmark", QUICK, *ONE_FLY, "--seeds", 1), str(file), "remove")
    file.unlink()
    command("benchmark", QUICK, *ONE_FLY, "--seeds", 1)
    assert rows() == before


# Other tasks


def test_a_users_game_is_a_task_that_starts_from_random_without_a_heuristic(command):
    entry = f"mine={QUICK}:agent.play=equilibrium"
    ran = command("benchmark", entry, "--game", RACE, "--seeds", 1, "--out", "b")
    assert "It starts from random" in ran.out
    assert "baseline" not in ran.out
    closed = [float(row["closed"]) for row in rows()]
    assert closed == pytest.approx([0, 0, 0, 1, 1, 1], abs=0.05)
    (task,) = json.loads(Path("b/report.json").read_text())["tasks"].values()
    assert (task["measure"], task["start_agent"]) == ("regret", "random")

    before = contents("b")
    for other in (("--game", RACE, "--option", "goal=9"), ("--suite", "flyflea-1")):
        assert_refused(command("benchmark", entry, *other, "--out", "b"), "is for the game")
    assert contents("b") == before


def test_a_game_for_three_is_measured_exactly_from_its_heuristic(no_figures):
    game = envs.make_game("floh_am_po", advanced=True)
    summary = training.run_benchmark({"mine": QUICK}, game=game, seeds=1)
    task = summary["tasks"]["floh_am_po"]
    assert (task["measure"], task["start_agent"]) == ("nash_conv", "heuristic")
    assert task["start"] == pytest.approx(FLYFLEA_1.tasks["fleas"].start, abs=5e-6)
    assert summary["entries"]["mine"]["iqm"] == pytest.approx(0)
    assert Path("runs/benchmark-floh_am_po/report.md").exists()


def test_a_yardstick_that_leaves_nothing_to_close_is_passed_over(command, monkeypatch):
    flags = ("--game", "floh_am_po", "--option", "advanced=true", "--seeds", 1)
    monkeypatch.setattr("training.benchmark.tasks._MIN_GAP", 1)
    assert_refused(command("benchmark", QUICK, *flags), "random play is already perfect")
    assert not Path("runs").exists()
    monkeypatch.setattr("training.benchmark.tasks._MIN_GAP", 0.04)  # The heuristic has 0.028.
    task = training.benchmark_task(envs.make_game("floh_am_po", advanced=True))
    assert task.measure("random") == pytest.approx(0)


def test_a_task_measures_an_agent_as_the_benchmark_measures_a_finished_run(one_fly, no_figures):
    summary = training.run_benchmark({"mine": QUICK}, ["one-fly"], seeds=1, seed=3, out="b")
    run = training.load_run(next(Path("b").rglob("seed-3")))
    task = training.benchmark_task("one-fly")
    assert task.game == one_fly
    assert task.measure(run, seed=3) == summary["entries"]["mine"]["iqm"] != task.measure(run)
    assert task.measure("equilibrium") == 1
    race = training.benchmark_task(envs.make_game(RACE))
    assert race.measure("equilibrium") == pytest.approx(1, abs=1e-9)
    with pytest.raises(UsageError, match="Did you mean 'one-fly'"):
        training.benchmark_task("onefli")


# The report


@pytest.mark.parametrize("along", ["steps", "seconds"])
@pytest.mark.parametrize("closed", [[-9, -5, -4, -3, -2, -1.7], [-9, 0.5, 1.4, -3, 0.2, 0.6]])
def test_the_figure_shows_every_trained_point_of_an_entry_in_the_boldest_line(closed, along):
    suite = FLYFLEA_1.only(["one-fly"])
    run = _run("one-fly", closed)
    everyone = {"mine": {"one-fly": [run]}} | results.baselines(suite)
    (axes,) = figures.learning_curves(suite, everyone, along).axes
    boldest = max(axes.lines, key=lambda line: line.get_linewidth())
    assert boldest.get_xdata() == pytest.approx(getattr(run, along))
    assert boldest.get_ydata() == pytest.approx(closed)
    bottom, top = axes.get_ylim()
    assert bottom < min(closed[1:]) < max(closed) < top


@pytest.mark.parametrize(("seeds", "bands", "lines"), [(2, 0, 3), (3, 1, 1)])
def test_two_seeds_are_drawn_in_place_of_a_band(seeds, bands, lines):
    runs = [_run("one-fly", np.arange(6) / (6 + seed), seed) for seed in range(seeds)]
    figure = figures.learning_curves(FLYFLEA_1.only(["one-fly"]), {"mine": {"one-fly": runs}})
    (axes,) = figure.axes
    curves = [line for line in axes.lines if len(line.get_xdata()) == 6]
    assert (len(axes.collections), len(curves)) == (bands, lines)


def test_labels_stay_text():
    label = "=1+1 | $x$ <b>\x1b[2J"
    training.run_benchmark({label: QUICK}, ["one-fly"], seeds=1, out="b")
    assert rows()[0]["entry"] == rows(name="costs.csv")[0]["entry"] == f"'{label}"
    assert r"| =1+1 \| \$x\$ \<b\>\\x1b\[2J |" in Path("b/report.md").read_text()


def test_the_baselines_are_printed_without_torch_and_nothing_is_written():
    code = "import sys; from training.benchmark.command import main; main([]); "
    out = python(code + "print('torch' in sys.modules)")
    assert out.endswith("False")
    assert "baseline/td *" in out
    assert "only" not in out
    assert not Path("runs").exists()


@pytest.mark.parametrize("suite", SUITES.values(), ids=SUITES)
def test_the_baselines_are_whole_and_have_their_settings(suite):
    records = json.loads(results.SHIPPED_SETTINGS.read_text())["baselines"]
    shipped = results.baselines(suite)
    assert {f"baseline/{name}" for name in ("ppo", "td", "alphazero", "sb3")} <= set(shipped)
    for label, by_task in shipped.items():
        record = records[label]
        for name, runs in by_task.items():
            assert [run.seed for run in runs] == record["provenance"][suite.name]["seeds"]
            assert len(runs) >= 5
            for run in runs:
                assert np.isfinite(run.seconds).all()
                assert protocol.STEPS <= run.steps[-1] <= protocol.MOST_STEPS
                was_counted = record["provenance"][suite.name]["flyflea"] != "0.3.0"
                assert run.costs.decisions == (run.steps[-1] if was_counted else None)
                assert run.costs.looks_ahead == (label in ("baseline/td", "baseline/alphazero"))
                if was_counted:  # Of the older runs, only the first seed's play was timed.
                    assert run.costs.play_seconds > 0
            assert runs[0].costs.play_seconds > 0
            assert record["settings"][name]["options"] == suite.tasks[name].make_game().options
    for row in csv.DictReader(results.SHIPPED_RESULTS.read_text().splitlines()):
        if row["task"] in suite.tasks:
            closed = suite.tasks[row["task"]].closed(float(row["value"]))
            assert float(row["closed"]) == pytest.approx(closed, abs=1e-4)


@pytest.mark.parametrize("name", ["plain-ppo", "mmd", "dqn", "sb3"])
def test_a_tuned_baseline_has_the_best_settings_of_its_search_and_they_are_inside_it(name):
    record = json.loads(results.SHIPPED_SETTINGS.read_text())["baselines"][f"baseline/{name}"]
    best = max(record["search"], key=lambda point: point["closed"])["settings"]
    assert len(record["search"]) >= 20
    for key, value in best.items():
        tried = [point["settings"][key] for point in record["search"]]
        assert min(tried) < value == record["entry"][key] < max(tried)


def test_the_exact_figures_of_the_protocol(one_fly):
    for task in FLYFLEA_1.tasks.values():
        if task.measure == "nash_conv":
            assert measure(task, "heuristic", 0, 0) == pytest.approx(task.start, abs=5e-6)
    lost = training.measure_regret(one_fly, "heuristic", 20_000)
    assert lost["low"] < FLYFLEA_1.tasks["one-fly"].start < lost["high"]


def test_every_built_in_trainer_runs_in_float32_on_the_budget():
    for trainer in ("ppo", "td", "alphazero"):
        config = Entry.of(trainer).config(FLYFLEA_1.tasks["four-seats"])
        assert (config.settings.dtype, config.settings.steps) == ("float32", 2_000_000)
        assert config.make_game().num_players == 4


def test_the_statistics_are_the_standard_ones():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 5)).round(1)
    assert statistics.interquartile_mean(a) == pytest.approx(stats.trim_mean(a, 0.25, axis=None))
    expected = np.mean(stats.mannwhitneyu(a, b, axis=1).statistic / 25)
    assert statistics.probability_of_improvement(a, b) == pytest.approx(expected)


NOISE = {
    "normal": lambda rng, size: rng.normal(0, 0.05, size),
    "skewed": lambda rng, size: -rng.exponential(0.05, size),
    "one in ten fails": lambda rng, size: rng.normal(0, 0.05, size) - (rng.random(size) < 0.1),
}


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_the_interval_of_the_iqm_covers(seeds, noise):
    rng, means = np.random.default_rng(seeds), np.linspace(0.3, 0.9, 6)[:, None]
    truth = statistics.interquartile_mean(means + NOISE[noise](rng, (6, 50_000)))
    intervals = [
        statistics.bootstrap_interval(means + NOISE[noise](rng, (6, seeds))) for _ in range(200)
    ]
    print(share := np.mean([low <= truth <= high for low, high in intervals]))
    assert share >= 0.92
