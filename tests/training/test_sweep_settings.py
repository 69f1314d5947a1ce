"""More seeds of a cell copy its settings. A new cell takes what is given, or is refused."""

import shutil
import tomllib
from pathlib import Path

import pytest

from envs import UsageError
from tests.tools import ROOT, assert_refused
from training.runs.folder import RunFolder
from training.sweep.plan import plan

pytestmark = pytest.mark.usefixtures("command")
STORED = {
    "game": "floh_am_po",
    "players": 4,
    "options": {"advanced": True},
    "epochs": 3,
    "opponent": ["greedy"],
}


def _planned(**keywords):
    return [run.config.table() for run in plan({"out": "s", "seeds": 1} | keywords)[1]]


def _store(**keywords):
    """Leave in the folder `s` the configurations of a sweep that was planned in an empty one."""
    for run in plan({"out": "empty", "seeds": 1} | keywords)[1]:
        Path("s", run.name).mkdir(parents=True)
        RunFolder(Path("s", run.name)).write_config(run.config)


def test_a_sweep_of_the_first_release_grows_by_seeds_with_the_defaults_of_its_time(command):
    shutil.copytree(ROOT / "tests/samples/format-1/sweep", "s")
    (first,) = (tomllib.loads(file.read_text()) for file in Path("s").rglob("config.toml"))
    Path("more.toml").write_text("[grid]\nentropy = [0.01]")
    ran = command("sweep", "--config", "more.toml", "--out", "s", "--seeds", 2)
    assert (ran.status, "1 of 2 runs are done" in ran.err) == (0, True)
    (file,) = Path("s").glob("*/seed-1/config.toml")
    later = {"optimizer": "adam", "muon_decay": 0.05, "observations": "raw"}
    later |= {"format": 2, "cuda_graph": "auto", "compile": False}
    second = tomllib.loads(file.read_text())
    assert (second.pop("dtype_chosen_for"), first.pop("dtype")) == ("cpu", "auto")
    del second["dtype"]
    assert second == first | {"seed": 1} | later


def test_a_new_cell_is_refused_beside_one_with_the_defaults_of_another_time(command):
    shutil.copytree(ROOT / "tests/samples/format-1/sweep", "s")
    settings = (ROOT / "tests/samples/format-1/sweep.toml").read_text()
    Path("more.toml").write_text(settings.replace("[0.01]", "[0.01, 0.5]"))
    ran = command("sweep", "--config", "more.toml", "--out", "s")
    assert_refused(ran, "new cell entropy-0.5", "optimizer = adam", "another --out")

    # The advice works.
    kept = ran.err.partition("whose runs have ")[2].partition(". Give")[0].split(", ")
    lines = ['{} = "{}"'.format(*pair.split(" = ")) for pair in kept]
    Path("more.toml").write_text("\n".join([*lines, Path("more.toml").read_text()]))
    assert "1 of 2 runs are done" in command("sweep", "--config", "more.toml", "--out", "s").err


def test_more_seeds_of_a_cell_copy_its_settings():
    _store(**STORED, grid={"clip": [0.1]})
    more = {"seeds": 2, "grid": {"clip": [0.1]}}
    assert _planned(**more) == _planned(**STORED, **more, out="empty")


@pytest.mark.parametrize("keywords", [{"steps": "100k"}, {"optimizer": "adam"}, {"init": "ppo"}])
def test_runs_from_before_the_defaults_followed_other_settings_keep_theirs(keywords):
    then = {"games": 2048, "minibatch": 4096, "epochs": 1, "learning_rate": 0.016}
    _store(**keywords, **then)
    assert all(table.items() >= then.items() for table in _planned(**keywords, seeds=2))


def test_a_new_cell_borrows_nothing():
    _store(**STORED, grid={"clip": [0.1]})
    assert _planned(grid={"clip": [0.3]}) == _planned(grid={"clip": [0.3]}, out="empty")
    both = {"grid": {"clip": [0.1, 0.3]}}
    assert _planned(**STORED, **both) == _planned(**STORED, **both, out="empty")


@pytest.mark.parametrize("left_out", ["epochs", "opponent", "options"])
def test_a_new_cell_is_refused_if_it_would_be_unlike_the_others(left_out):
    _store(**STORED, grid={"clip": [0.1]})
    keywords = {key: value for key, value in STORED.items() if key != left_out}
    name = "advanced" if left_out == "options" else left_out
    with pytest.raises(UsageError, match=f"new cell clip-0.3.*whose runs have {name} = "):
        _planned(**keywords, grid={"clip": [0.1, 0.3]})


def test_defaults_that_follow_the_grid_do_so_in_a_new_cell_too():
    _store(grid={"steps": ["1M"], "players": [2]})
    tables = _planned(grid={"steps": ["1M", "10M"], "players": [2, 4]})
    sizes = [(table["games"], table["gae_lambda"]) for table in tables]
    assert sizes == [(410, 0.2), (410, 0.4), (2048, 0.2), (2048, 0.4)]


def test_a_damaged_run_of_another_seed_is_passed_over():
    _store(epochs=3, seeds=2)
    Path("s/default/seed-0/config.toml").write_text("format = ")
    assert _planned(seed=5)[0]["epochs"] == 3


def test_a_stored_setting_that_names_code_must_be_given_again(command):
    Path("mine.py").write_text("open('ran', 'w').close()")
    (run,) = plan({"seeds": 1})[1]
    Path("s", run.name).mkdir(parents=True)
    config = run.config.replace(opponent=(f"{Path('mine.py').absolute()}:make",))
    RunFolder(Path("s", run.name)).write_config(config)
    assert_refused(command("sweep", "--out", "s"), "other settings: opponent")
    assert not Path("ran").exists()
