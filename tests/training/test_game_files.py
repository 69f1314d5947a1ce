"""A game from a file, a script or a notebook: in runs, sweeps, records and workers."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

import envs
import training
from envs import UsageError, game_code, registry
from tests.envs.outside_pig import Pig
from tests.tools import ROOT, TINY_KEYWORDS, assert_refused, contents, outcome, python

HOG = """
from pathlib import Path
from envs.floh_am_po.game import FlohAmPo as Base

Path("ran").touch()

class Hog(Base):
    name = "hog"
    limit = 1
"""
AGENT = "import agents\ndef make(game, seed): return agents.make('random', game, seed)"
KEYWORDS = TINY_KEYWORDS | {"steps": 512, "exact_seconds": 0}


@pytest.fixture
def forget(command, monkeypatch):
    """Write hog.py, and return a function that makes this process forget all about it."""
    Path("hog.py").write_text(HOG)
    known = dict(registry._factories)

    def forget():
        monkeypatch.setattr(registry, "_factories", dict(known))
        monkeypatch.setattr(game_code, "loaded", {})
        Path("ran").unlink(missing_ok=True)

    forget()
    return forget


def test_a_file_gives_a_game_with_its_own_name(forget):
    Path("hog.py").write_text(
        HOG.replace("envs.floh_am_po.game import FlohAmPo", "tests.envs.outside_pig import Pig")
    )
    game = envs.make_game("hog.py:Hog", target=20)
    assert game.name == "hog"
    assert game == envs.make_game("hog", target=20) == pickle.loads(pickle.dumps(game))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hog.py", "hog.py:CLASS"),
        ("dog.py:Hog", "no file dog.py"),
        ("hog.py:Hogg", "Did you mean 'Hog'"),
        ("hog.py:Path", "subclass of envs.Game"),
        ("boar", "FILE.py:CLASS"),
    ],
)
def test_a_wrong_file_is_refused(forget, command, name, cause):
    assert_refused(command("arena", "random", "--game", name), cause)


def test_a_run_resumes_with_its_copy_and_refuses_other_code(forget, command):
    whole = training.train("hog.py:Hog", **KEYWORDS)
    run = training.train("hog.py:Hog", **KEYWORDS, callback=lambda row, agent: False)
    Path("hog.py").write_text(HOG.replace("limit = 1", "limit = 2"))
    forget()
    assert_refused(command("ppo", "--resume", run.path, "--game", "hog.py:Hog"), "differ: --game")
    Path("hog.py").unlink()
    forget()
    assert outcome(training.resume(run).path) == outcome(whole.path)
    assert (run.path / "config.toml").read_text() == (whole.path / "config.toml").read_text()
    forget()
    assert run.agent().game.limit == 1


def test_a_sweep_goes_by_what_the_code_does(forget):
    keywords = KEYWORDS | {"seeds": 1, "out": "s"}
    before = contents(training.run_sweep("hog.py:Hog", **keywords).runs[0].path)
    Path("hog.py").write_text(f"{HOG}# A comment.")
    assert contents(training.run_sweep("hog.py:Hog", **keywords).runs[0].path) == before
    Path("hog.py").write_text(HOG.replace("limit = 1", "limit = 2"))
    with pytest.raises(UsageError, match="other settings: game"):
        training.run_sweep("hog.py:Hog", **keywords)


def test_a_stored_file_runs_no_code_that_was_not_named(forget, command, cache):
    run = training.train("hog.py:Hog", **KEYWORDS)
    assert (
        command(
            "arena", run.path, "random", "--game", "hog.py:Hog", "--games", 2, "--record", "g.jsonl"
        ).status
        == 0
    )
    shutil.rmtree(cache)
    for file in (Path("hog.py"), *run.path.rglob("hog.py")):
        file.write_text(f"{HOG}# Someone else's.")
    record = json.loads(Path("g.jsonl").read_text().splitlines()[0])
    Path("named.jsonl").write_text(
        json.dumps(record | {"game": record["game"] | {"name": "hog.py:Hog"}})
    )
    forget()
    for words in (
        ("ppo", "--resume", run.path),
        ("arena", run.path),
        ("play", "--terminal", "--replay", "g.jsonl"),
    ):
        assert_refused(command(*words), "--game FILE.py:CLASS")
    replay = ("play", "--terminal", "--replay")
    assert_refused(command(*replay, "g.jsonl"), f"add --game {Path('hog.py').resolve()}:Hog")
    for name, file in {
        "moved": {"game_file": "gone.py:Hog"},
        "unnamed": {"game_file": None},
    }.items():
        Path(f"{name}.jsonl").write_text(json.dumps(record | file))
        assert_refused(command(*replay, f"{name}.jsonl"), "add --game FILE.py:CLASS")
    with pytest.raises(UsageError):
        training.load_records("named.jsonl")
    assert not Path("ran").exists()
    assert command("ppo", "--resume", run.path, "--game", "hog.py:Hog").status == 0
    assert training.load_records("g.jsonl")


def test_a_game_of_a_notebook_goes_to_workers_and_to_an_agents_process(command, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Each process would compile.
    Path("mine.py").write_text(AGENT)
    cells = (ROOT / "tests/envs/outside_pig.py").read_text().partition("envs.register_game")[0]
    cells += """
import pickle, agents, training
from training.workers.pools import require_sendable
game = Pig(target=10)
assert not training.run_arena(game, ["mine.py:make", "random"], games=2, workers=2)["faults"]
assert type(pickle.loads(pickle.dumps(game))) is Pig
require_sendable(agents.make("random", game), "an agent")
import pytest
with pytest.raises(envs.UsageError, match="workers cannot import"):
    require_sendable(Pig, "a class of the notebook")
print(pickle.dumps(game).hex())
"""
    sent = bytes.fromhex(python(cells).splitlines()[-1])
    monkeypatch.delenv("NUMBA_DISABLE_JIT")
    monkeypatch.setattr(game_code, "loaded", {})
    moves = [0, 3, 1]
    assert bytes(pickle.loads(sent).replay(moves)[-1]) == bytes(Pig(target=10).replay(moves)[-1])
