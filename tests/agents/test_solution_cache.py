"""A solution is computed once, and whatever happens to it on the way or on disk, the next reader gets it whole."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import envs
from agents.exact.cache import TableFile
from agents.exact.limits import solver_for
from envs import UsageError
from tests.envs.variants import only

GAME = envs.make_game("fliegenschmaus", flies=1, endless=True, deck=only(scent=1))
TABLE = np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 64)


@pytest.fixture
def file(cache):
    return TableFile(GAME, 1, TABLE.shape)


def never(progress):
    raise AssertionError("this was solved already")


def test_it_is_solved_once_and_then_mapped(cache, capfd):
    first = solver_for(GAME).equilibrium().table
    (path,) = cache.rglob("*.table")
    told = capfd.readouterr().err
    assert str(path) in told
    again = solver_for(GAME).equilibrium(never).table
    assert np.array_equal(first, again)
    assert isinstance(again.base, np.memmap)
    assert not again.flags.writeable
    assert capfd.readouterr().err == ""


def test_a_stored_sample_opens(cache):
    shutil.copytree(Path(__file__).parents[1] / "samples/solution-1", cache / "flyflea/solutions")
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
        lambda data: data.replace(b'"format": 1', b'"format": 2'),
        lambda data: data.replace(b'"scent": 1', b'"scent": 2'),
    ],
)
def test_a_damaged_or_outdated_table_is_solved_again(file, damage):
    file.open_or_solve(lambda progress: 1 - TABLE, None)
    file.path.write_bytes(damage(file.path.read_bytes()))
    assert file.open() is None
    assert np.array_equal(file.open_or_solve(lambda progress: TABLE, None), TABLE)


def test_an_interruption_leaves_nothing_in_the_way(file):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solver_for(GAME).equilibrium(interrupt)
    assert [path.suffix for path in file.path.parent.iterdir()] in ([], [".lock"])
    (killed := file.path.with_name(f".{file.path.name}.123.partial")).touch()
    assert np.array_equal(file.open_or_solve(lambda progress: TABLE, None), TABLE)
    assert not killed.exists()


def test_a_second_solver_waits_for_the_first(file):
    began, waiting = threading.Event(), threading.Event()

    def slowly(progress):
        began.set()
        waiting.wait(30)
        return TABLE

    (first := threading.Thread(target=file.open_or_solve, args=(slowly, never))).start()
    began.wait(30)
    assert np.array_equal(file.open_or_solve(never, lambda share: waiting.set()), TABLE)
    first.join()
    assert waiting.is_set()


def test_no_room_is_refused_before_solving(cache, monkeypatch):
    with pytest.raises(UsageError, match=r"takes 4,000,000\.0 GB, but only .* GB are free.*XDG_CACHE_HOME"):
        TableFile(GAME, 1, (1, 10**15)).open_or_solve(never, None)
    (cache / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache / "file"))
    with pytest.raises(UsageError, match=r"cannot keep a solution in .*XDG_CACHE_HOME"):
        TableFile(GAME, 1, TABLE.shape).open_or_solve(never, None)
