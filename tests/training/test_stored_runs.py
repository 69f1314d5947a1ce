"""What releases stored still plays the same moves, and resumes."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from agents.networks.array_files import load_arrays
from envs import game_code, registry
from tests.tools import ROOT, SHORT, assert_refused, contents, midgame
from training.runs.training import Training

SAMPLES = ROOT / "tests/samples"
LATEST = SAMPLES / "release-b990586"
PLAYS = json.loads((ROOT / "tests/promises/plays.json").read_text())
"""Each stored agent's actions in forty positions, as the release that stored it played them."""


def _code(folder, name):
    return f"{next(Path(folder, 'code').rglob('*.py'))}:{name}"


def test_every_stored_agent_is_pinned():
    folders = [file.parent for file in SAMPLES.rglob("policy.safetensors")]
    assert {folder.relative_to(SAMPLES).as_posix() for folder in folders} < set(PLAYS)


@pytest.mark.parametrize("name", PLAYS)
def test_a_stored_agent_plays_what_it_played(name, monkeypatch):
    path = SAMPLES / name
    game = SHORT
    if path.name == "race":
        game = envs.make_game(_code(path, "Race"))
    elif "benchmark" in name:
        game = envs.make_game("floh_am_po", advanced=True)
    elif path.name == "ur":
        game = envs.make_game("royal_ur", pieces=2)
    elif path.name == "pig":
        game = envs.make_game("pig_dice", players=3, target=50)
        for games in (registry._factories, game_code.loaded):  # Other tests register a "pig".
            monkeypatch.delitem(games, "pig", raising=False)
    positions = midgame(game, 400)
    positions = positions[game.action_masks(positions).sum(axis=1) > 1][:40]
    needs_code = path.name in ("own-learner", "own-network", "learner", "by-shape")
    agent = agents.make(f"{path}:code={path / 'code'}" if needs_code else path, game)
    ids = [np.arange(40)] if path.suffix == ".json" else []
    assert "".join(map(str, agent.act(positions, *ids))) == PLAYS[name]


RUNS = {
    "runs-2/own-network": {"network": "linear"},
    "runs-2/own-learner": {"trainer": "Counts"},
    "release-6454ecc/ppo-subclass": {"trainer": "Advantage"},
    "release-6454ecc/ppo": {},
    "release-6454ecc/td": {},
    "release-6454ecc/alphazero": {},
    "release-b990586/ppo": {},
    "release-b990586/td": {},
    "release-b990586/td-expected": {},
    "release-b990586/alphazero": {},
    "release-b990586/by-shape": {"network": "Heads"},
    "release-b990586/learner": {"trainer": "Imitator"},
    "release-b990586/race": {"game": "Race"},
}


def _resumed(name, monkeypatch, **keywords):
    """Resume a copy of a sample. Return the run, and the learner's weights before it went on."""
    path = shutil.copytree(SAMPLES / name, "run")
    iterate = Training.iterate
    seen = []

    def watch(self):
        if self.learner.iteration and not seen:
            seen.extend([self.weights(), self.learner])
        return iterate(self)

    monkeypatch.setattr(Training, "iterate", watch)
    named = {role: _code(path, target) for role, target in RUNS.get(name, {}).items()}
    return training.resume(path, **named, **keywords), *seen


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_goes_on_from_its_weights(command, monkeypatch, name):
    before = training.load_run(SAMPLES / name).evaluations["score_random"].tolist()
    stored, _ = load_arrays(SAMPLES / name / "policy.safetensors")
    run, restored, _ = _resumed(name, monkeypatch)
    for key, array in stored.items():
        assert restored.tensors[key] == pytest.approx(array, abs=1e-6), key
    assert run.evaluations["score_random"][: len(before)].tolist() == before
    assert run.evaluations["steps"][-1] >= 64


def test_a_stored_learner_gets_back_all_that_it_listed(command, monkeypatch):
    _, _, learner = _resumed("release-b990586/learner", monkeypatch, callback=lambda *_: False)
    assert [seen.iteration for seen in learner.history] == [2, 3, 4]
    assert {
        state["step"].item() for state in learner.optimizer.state.values() if "exp_avg" in state
    } == {5}
    assert len(learner.games.past) > 4


@pytest.mark.parametrize(
    ("name", "by_muon"), [("by-shape", ["policy.weight", "value.weight"]), ("ppo", [])]
)
def test_a_stored_run_keeps_which_matrices_its_muon_fitted(command, monkeypatch, name, by_muon):
    run, _, learner = _resumed(f"release-b990586/{name}", monkeypatch)
    state = learner.optimizer.state
    assert [
        key for key, p in learner.network.named_parameters() if "momentum" in state[p]
    ] == by_muon
    assert "muon_layers" not in tomllib.loads((run.path / "config.toml").read_text())


def test_a_stored_run_gets_the_versions_of_its_opponents(command, monkeypatch, capfd):
    run, _, _ = _resumed("release-b990586/ppo", monkeypatch)
    assert "may differ" not in capfd.readouterr().err
    stored = tomllib.loads((run.path / "config.toml").read_text())
    assert stored["opponent"][2] == "value:version=1,transfer=true"


def test_a_stored_subclass_that_needs_numpy_resumes_once_its_mended_file_is_named(command):
    shutil.copytree(LATEST / "mmd", "run")
    ran = command(_code("run", "MMD"), "--resume", "run")
    assert ran.status == 2
    assert all(words in ran.err for words in ("expected np.ndarray", "mended file"))
    advice = re.search(r"FILE.py in:  python -m training (.*)", ran.err)[1]
    assert command(*advice.replace("FILE.py", f"{ROOT}/examples/mmd.py").split()).status == 0
    assert training.load_run("run").progress["steps"].tolist() == [32, 64]


@pytest.mark.parametrize(
    ("release", "against"),
    [
        ("6454ecc", ["rival=ppo/policy.safetensors", "greedy"]),
        ("b990586", ["greedy", "value:transfer=true"]),
    ],
)
def test_a_stored_sweep_gives_the_same_tables(command, release, against):
    shutil.copytree(SAMPLES / f"release-{release}", ".", dirs_exist_ok=True)
    Path("sweep.toml").write_text(f"against = {against}\ngrid = {{clip = [0.1]}}")
    assert command("sweep", "--config", "sweep.toml", "--out", "sweep", "--seeds", 1).status == 0
    for name in ("results.csv", "curves.csv"):
        stored = SAMPLES / f"release-{release}/sweep" / name
        assert Path("sweep", name).read_text() == stored.read_text()


def test_a_stored_benchmark_gives_the_same_scores_and_trains_nothing(command):
    shutil.copytree(LATEST / "benchmark", "b")
    before = contents("b/runs")
    entry = "tiny=ppo:widths=4,games=50,rollout=2000,minibatch=20000"
    assert command("benchmark", entry, "--tasks", "fleas", "--seeds", 1, "--out", "b").status == 0
    assert contents("b/runs") == before
    assert Path("b/results.csv").read_text() == (LATEST / "benchmark/results.csv").read_text()
    other = entry.replace("games=50", "games=40")
    assert_refused(command("benchmark", other, "--tasks", "fleas", "--out", "b"), "settings: games")
