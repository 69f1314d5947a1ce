import gc
import os
import shutil
from typing import NamedTuple

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test workers share the cores.
# numba's compiler makes many objects, and each full collection walks through all of torch and JAX.
gc.set_threshold(100_000, 50, 100)


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """Skip `fsync`, which matters only in a power cut. The tests write many thousands of files."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def own_registry(monkeypatch):
    """Hide from later tests the games that this one registers, as copying a game does."""
    from envs import game_code, registry

    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    monkeypatch.setattr(game_code, "loaded", dict(game_code.loaded))


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capfd, tmp_path, tmp_path_factory, monkeypatch):
    """Return a function that runs a command or a trainer in this process, in a scratch folder."""
    import importlib

    from training.cli.command import status_of
    from training.command import main as train
    from training.trainers import TRAINERS

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(name, *arguments):
        capfd.readouterr()
        if name in TRAINERS or ":" in name or name.startswith("-"):
            main = train
            arguments = (name, *arguments)
        else:
            module = (
                f"training.{name}" if name in ("regret", "solve") else f"training.{name}.command"
            )
            main = importlib.import_module(module).main
        return Ran(status_of(main, list(map(str, arguments))), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def _solved_one_fly(tmp_path_factory):
    """Solve the game once for a whole test run.

    xdist's workers share the folder, and wait for the cache's lock.
    """
    import envs
    from agents.exact.limits import solver_for

    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "solved"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        game = envs.make_game("fliegenschmaus", flies=1, endless=True)
        solver_for(game).equilibrium(lambda share: None)
    return game, cache


@pytest.fixture
def cache(request, tmp_path_factory, monkeypatch):
    """Give this test, its commands and its subprocesses an empty cache, and return that folder."""
    if "command" in request.fixturenames:
        request.getfixturevalue("command")  # It sets a cache too, so it must come first.
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def one_fly(_solved_one_fly, cache):
    """Return Fliegenschmaus with one fly and an endless pile, solved in this test's cache."""
    game, solved = _solved_one_fly
    shutil.copytree(solved, cache, dirs_exist_ok=True, copy_function=os.link)
    return game
