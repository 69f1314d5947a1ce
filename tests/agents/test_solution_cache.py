"""A solution is computed once, and whatever happens to it, the next reader gets it whole."""

import errno
import shutil
import threading
from pathlib import Path

import filelock
import numpy as np
import pytest

import envs
from agents.exact.cache import SolutionFile
from agents.exact.limits import solver_for
from tests.envs.variants import only

GAME = envs.make_game("fliegenschmaus", flies=1, endless=True, deck=only(scent=1))
TABLE = np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 64)


@pytest.fixture
def file(cache):
    return SolutionFile(GAME, 1)


def never(*_):
    raise AssertionError("this was solved already")


def test_it_is_solved_once_and_then_mapped(cache, capfd):
    first = solver_for(GAME).equilibrium().arrays[0]
    (path,) = cache.rglob("*.table")
    told = capfd.readouterr().err
    assert str(path) in told
    again = solver_for(GAME).equilibrium(never).arrays[0]
    assert np.array_equal(first, again)
    assert not again.flags.owndata
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_sample_opens(cache, number):
    shutil.copytree(
        Path(__file__).parents[1] / f"samples/solution-{number}", cache / "flyflea/solutions"
    )
    assert solver_for(GAME).equilibrium(never)(GAME.pack([GAME.start()])).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-4],
        lambda data: data + b"\0",
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: bytes(len(data)),
        lambda data: data.replace(b'"solver": 1', b'"solver": 0'),
        lambda data: data.replace(b'"format": 2', b'"format": 3'),
        lambda data: data.replace(b'"scent": 1', b'"scent": 2'),
    ],
)
def test_a_damaged_or_outdated_table_is_solved_again(file, damage):
    file.open_or_solve(lambda: [1 - TABLE], never)
    file.path.write_bytes(damage(file.path.read_bytes()))
    assert file.open() is None
    assert np.array_equal(file.open_or_solve(lambda: [TABLE], never), [TABLE])


def test_an_interruption_leaves_nothing_in_the_way(file):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solver_for(GAME).equilibrium(interrupt)
    assert [path.suffix for path in file.path.parent.iterdir()] in ([], [".lock"])
    (killed := file.path.with_name(f".{file.path.name}.123.partial")).touch()
    assert np.array_equal(file.open_or_solve(lambda: [TABLE], never), [TABLE])
    assert not killed.exists()


def test_a_second_solver_waits_for_the_first(file):
    began, waiting = threading.Event(), threading.Event()

    def slowly():
        began.set()
        waiting.wait(30)
        return [TABLE]

    (first := threading.Thread(target=file.open_or_solve, args=(slowly, never))).start()
    began.wait(30)
    assert np.array_equal(file.open_or_solve(never, lambda share: waiting.set()), [TABLE])
    first.join()
    assert waiting.is_set()


def test_a_solution_that_cannot_be_kept_is_used_all_the_same(cache, monkeypatch, capfd):
    (cache / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache / "file"))
    assert np.array_equal(SolutionFile(GAME, 1).open_or_solve(lambda: [TABLE], never), [TABLE])
    assert "XDG_CACHE_HOME" in capfd.readouterr().err


@pytest.mark.parametrize("error", [OSError(errno.ENOLCK, "No locks"), NotImplementedError()])
def test_a_cache_that_cannot_be_locked_does_not_stop_a_solve(file, monkeypatch, error):
    def refuse(*arguments, **keywords):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert np.array_equal(file.open_or_solve(lambda: [TABLE], never), [TABLE])
    assert file.exists()
