"""What a release stored must open in every later one.

The samples never change. A new format adds a folder.
"""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import agents
import training
from agents.networks.weights import Weights
from tests.tools import SHORT, SHORT_FLAGS, assert_refused, midgame

SAMPLES = sorted(Path(__file__).with_name("samples").glob("format-*"))


@pytest.fixture(params=SAMPLES, ids=lambda folder: folder.name, autouse=True)
def _samples(request, command):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_weights_play():
    files, positions = sorted(Path().rglob("*[0-9y].safetensors")), midgame(SHORT, 20)
    assert {Weights.load(file).kind for file in files} == {"policy", "value"}
    for file in files:
        assert SHORT.action_masks(positions)[
            np.arange(20), agents.make(file, SHORT).act(positions)
        ].all()


@pytest.mark.parametrize("trainer", ["ppo", "td"])
def test_a_run_resumes(command, trainer):
    folder = Path(f"unfinished-{trainer}")
    before = (folder / "progress.csv").read_text()
    assert command(trainer, "--resume", folder).status == 0
    after = (folder / "progress.csv").read_text()
    assert after.startswith(before)
    assert len(after) > len(before)


def test_a_sweep_is_found_complete(command):
    before = Path("sweep/results.csv").read_text()
    assert (
        "1 of 1 runs are done" in command("sweep", "--config", "sweep.toml", "--out", "sweep").err
    )
    assert Path("sweep/results.csv").read_text() == before


def test_a_record_loads():
    (match,) = json.loads(Path("arena.json").read_text())["matches"]
    assert (
        len(training.load_records("games.jsonl")["action"]) == match["games"] * match["mean_length"]
    )


def test_the_same_commands_give_the_same_results(command):
    arena, exploit = (json.loads(Path(name).read_text()) for name in ("arena.json", "exploit.json"))
    command(
        "arena",
        "heuristic",
        "--against",
        "random",
        "--games",
        2,
        "--json",
        "arena.json",
        "--report",
        "arena.html",
    )
    command("exploit", "greedy", *SHORT_FLAGS, "--json", "exploit.json")
    assert all(Path(name).exists() for name in ("arena.1.json", "arena.1.html", "exploit.1.json"))
    (now,), (then,) = json.loads(Path("arena.json").read_text())["matches"], arena["matches"]
    assert all(now[key] == pytest.approx(value) for key, value in then.items())
    assert json.loads(Path("exploit.json").read_text())["best_response"] == pytest.approx(
        exploit["best_response"]
    )


def test_a_runs_file_that_lacks_a_later_setting_means_what_the_run_did(command):
    stored = Path("unfinished-ppo/config.toml")
    Path("typed.toml").write_text(stored.read_text().replace("format = 1", ""))
    command("ppo", "--config", stored, "--out", "again")
    command("sweep", "--config", stored, "--seeds", 1, "--out", "swept")
    command("ppo", "--config", "typed.toml", "--out", "typed")
    again, swept, typed = (
        tomllib.loads(Path(folder, "config.toml").read_text())
        for folder in ("again", "swept/default/seed-0", "typed")
    )
    assert again == swept
    assert (again["optimizer"], again["observations"]) == ("adam", "raw")
    assert (typed["optimizer"], typed["observations"]) == ("muon", "standardised")


def test_a_later_setting_cannot_be_changed_by_adding_it_to_a_runs_file(command):
    stored = Path("unfinished-ppo/config.toml")
    stored.write_text('optimizer = "muon"\n' + stored.read_text())
    assert_refused(command("ppo", "--resume", stored.parent), "config.toml was changed")
