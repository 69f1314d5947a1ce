"""However a run is stopped, it resumes to the same bits. FLYFLEA_KILLS=20 makes the kill test a long one."""

import csv
import errno
import os
import random
import shlex
import signal
import time
from pathlib import Path

import pytest

from tests.tools import TINY, assert_refused, contents, start
from training.runs import loop
from training.runs.folder import locked

POOL = ("--opponent", "past", "--opponent", "self", "--opponent", "mcts:simulations=1", "--opponent", "random")


def _outcome(folder):
    """Return the weights, and the progress without its clock."""
    rows = list(csv.DictReader(Path(folder, "progress.csv").read_text().splitlines()))
    return Path(folder, "policy.safetensors").read_bytes(), [row | {"seconds": None} for row in rows]


def _rows(folder):
    path = Path(folder, "progress.csv")
    return path.read_text().count("\n") if path.exists() else 0


def _wait_for_rows(process, folder, rows):
    while _rows(folder) < rows:
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


@pytest.mark.parametrize(("trainer", "extra"), [("ppo", POOL), ("td", ("--game", "floh_am_po", "--exact-seconds", 0))])
def test_a_full_disk_at_any_write_loses_nothing(command, monkeypatch, trainer, extra):
    flags = (*TINY, *extra, "--steps", 2048, "--checkpoint-every", 500, "--evaluations", 2, "--eval-games", 6)
    command(trainer, *flags, "--out", "whole")
    sync = os.fsync
    for failing in (2, 6, 7, 9, 14):
        calls = iter(range(1, 1000))

        def full(descriptor, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert_refused(command(trainer, *flags, "--out", failing), "No space", f"--resume {failing}")
        assert command(trainer, "--resume", failing).status == 0
        assert _outcome(str(failing)) == _outcome("whole")


def test_kills_and_signals_change_nothing(command):
    rng, kills = random.Random(0), int(os.environ.get("FLYFLEA_KILLS", 2))
    # A checkpoint after every update takes most of the time, so kills often hit one.
    flags = (*TINY, "--steps", 256 * 40 * (kills + 1), "--checkpoint-every", 1, "--opponent", "past")
    command("ppo", *flags, "--out", "whole")
    for number, stop in enumerate([signal.SIGKILL] * kills + [rng.choice([signal.SIGINT, signal.SIGTERM])]):
        process = start("-m", "training.ppo", *(("--resume", "broken") if number else (*flags, "--out", "broken")))
        _wait_for_rows(process, "broken", _rows("broken") + (rng.randint(2, 6) if number else 1))
        time.sleep(rng.random() / 100)
        process.send_signal(stop)
        _, err = process.communicate()
    assert process.returncode == 128 + stop
    assert "python -m training.ppo --resume broken" in err
    assert command("ppo", "--resume", "broken").status == 0
    assert _outcome("broken") == _outcome("whole")
    assert not list(Path("broken").rglob("*.partial"))


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM])
def _signalled(request, monkeypatch):
    add = loop.History.add
    monkeypatch.setattr(loop.History, "add", lambda *arguments: (add(*arguments), signal.raise_signal(request.param)))


@pytest.mark.usefixtures("_signalled")
def test_a_signal_saves_the_update_under_way(command):
    with pytest.raises(SystemExit):
        command("ppo", *TINY, "--out", "run")
    assert [path.stem for path in Path("run/checkpoints").iterdir()] == ["000000000256"]


def test_what_resume_refuses(command):
    command("ppo", *TINY, "--steps", 512, "--out", "run")
    before = contents("run")
    assert command("ppo", "--resume", "run", "--steps", "512").status == 0  # Finished, and the same settings.
    assert_refused(
        command("ppo", "--resume", "run", "--entropy", 0.5, "--players", 3), "--entropy", "--players", "--init run"
    )
    assert_refused(command("ppo", "--resume", "run", "--game", "floh_am_po"), "--game", "--init run")
    assert_refused(command("td", "--resume", "run"), "trainer ppo")
    with locked(Path("run")):
        assert_refused(command("ppo", "--resume", "run"), "another process")
    assert contents("run") == before

    Path("run/summary.json").unlink()
    for name, damage, word in [
        ("resume.safetensors", lambda data: data[:-5], "cut off"),
        ("resume.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("config.toml", lambda data: data.replace(b"epochs = 1", b"epochs = 2"), "--init"),
        ("config.toml", lambda data: data.replace(b"format = 1", b"format = 2"), "upgrade"),
        ("config.toml", lambda data: b"", "cut off"),
    ]:
        path = Path("run", name)
        path.write_bytes(damage(before[path]))
        damaged = contents("run")
        assert_refused(command("ppo", "--resume", "run"), word)
        assert contents("run") == damaged
        path.write_bytes(before[path])


@pytest.mark.parametrize(
    "lost", [["resume.safetensors"], ["resume.safetensors", "summary.json"], ["policy.safetensors"]], ids=str
)
def test_a_run_that_lost_a_file_is_not_trained_over(command, lost):
    command("ppo", *TINY, "--steps", 512, "--checkpoint-every", 1, "--out", "run")
    assert_refused(command("arena", "random", "--json", "run/summary.json"), "exists")
    for name in lost:
        Path("run", name).unlink()
    before = contents("run")
    assert_refused(command("ppo", "--resume", "run"), f"{lost[0]} is missing")
    assert contents("run") == before


@pytest.mark.parametrize("flag", ["--opponent", "--potential"])
def test_a_run_folder_runs_no_code_that_this_user_has_not_named(command, monkeypatch, flag):
    Path("mine.py").write_text(
        "import agents\n"
        "def opponent(game, seed): return agents.make('random', game)\n"
        "def potential(positions): return positions['flies'][:, :, 8]"
    )
    command("ppo", *TINY, "--steps", 256, "--out", "run", flag, f"mine.py:{flag[2:]}")
    assert command("ppo", "--resume", "run").status == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("another user").absolute()))
    refusal = command("ppo", "--resume", "run")
    assert_refused(refusal, "may not run code")
    assert command("ppo", *shlex.split(refusal.err.partition("training.ppo")[2])).status == 0
