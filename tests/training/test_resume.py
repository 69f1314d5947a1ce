"""However a run is stopped, it resumes to the same bits.

FLYFLEA_KILLS=20 makes the kill test a long one.
"""

import errno
import itertools
import os
import random
import shlex
import signal
import time
import tomllib
from pathlib import Path

import filelock
import pytest
import torch

import training
from agents.networks import shipped
from tests.tools import (
    FLEAS,
    FLIES,
    SHORT,
    TINY,
    TINY_KEYWORDS,
    assert_refused,
    contents,
    outcome,
    random_weights,
    start,
)
from training.runs import launch, loop
from training.runs.folder import locked

POOL = (
    "--opponent",
    "past",
    "--opponent",
    "self",
    "--opponent",
    "mcts:simulations=1",
    "--opponent",
    "random",
)


def _rows(folder):
    path = Path(folder, "progress.csv")
    return path.read_text().count("\n") if path.exists() else 0


def _wait_for_rows(process, folder, rows):
    while _rows(folder) < rows:
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


@pytest.mark.parametrize(
    ("trainer", "extra"),
    [("ppo", POOL), ("sb3", ()), ("td", ("--game", "floh_am_po", "--exact-seconds", 0))],
)
def test_a_full_disk_at_any_write_loses_nothing(command, monkeypatch, trainer, extra):
    flags = (
        *TINY,
        *extra,
        "--steps",
        2048,
        "--checkpoint-every",
        500,
        "--evaluations",
        2,
        "--eval-games",
        6,
    )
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
            assert_refused(
                command(trainer, *flags, "--out", failing), "No space", f"--resume {failing}"
            )
        assert command(trainer, "--resume", failing).status == 0
        assert outcome(str(failing)) == outcome("whole")


def test_kills_and_signals_change_nothing(command):
    rng, kills = random.Random(0), int(os.environ.get("FLYFLEA_KILLS", 2))
    # A checkpoint after every update takes most of the time, so kills often hit one.
    flags = (
        *TINY,
        "--steps",
        256 * 40 * (kills + 1),
        "--checkpoint-every",
        1,
        "--opponent",
        "past",
    )
    command("ppo", *flags, "--out", "whole")
    for number, stop in enumerate(
        [signal.SIGKILL] * kills + [rng.choice([signal.SIGINT, signal.SIGTERM])]
    ):
        process = start(
            "-m",
            "training.ppo",
            *(("--resume", "broken") if number else (*flags, "--out", "broken")),
        )
        _wait_for_rows(process, "broken", _rows("broken") + (rng.randint(2, 6) if number else 1))
        time.sleep(rng.random() / 100)
        process.send_signal(stop)
        _, err = process.communicate()
    assert process.returncode == 128 + stop
    assert "python -m training.ppo --resume broken" in err
    assert command("ppo", "--resume", "broken").status == 0
    assert outcome("broken") == outcome("whole")
    assert not list(Path("broken").rglob("*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("owner", "name", "saved"),
    [(loop.Loop, "_evaluate", None), (loop.Loop, "_update", 256), (launch, "summarise", 5120)],
    ids=["before the first update", "in an update", "after the last"],
)
def test_a_signal_saves_the_update_under_way_and_the_message_is_true(
    command, monkeypatch, number, owner, name, saved
):
    real = getattr(owner, name)

    def signalling(*arguments, **keywords):
        signal.raise_signal(number)
        return real(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, signalling)
        ran = command(
            "ppo", *TINY, "--steps", 5120, "--evaluations", 1, "--eval-games", 2, "--out", "my run"
        )
    assert ran.status == 128 + number
    assert max(training.load_run("my run").checkpoints, default=None) == saved
    assert (f"saved as of step {saved:,}" if saved else "Only its settings were saved") in ran.err
    assert command("ppo", *_advice(ran)).status == 0


def _advice(ran):
    """Return the flags of the command that a message ends in."""
    return shlex.split(ran.err.rpartition("python -m training.ppo")[2].splitlines()[0])


def _stop_early(row, agent):
    return row["steps"] < 512


def test_tensorboard_follows_a_run_through_a_kill(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = training.train(FLIES, **TINY_KEYWORDS, steps=2048, out="run", callback=_stop_early)
    state = Path("run/resume.safetensors").read_bytes()
    board = EventAccumulator("run").Reload()
    training.resume(run, callback=lambda row, agent: row["steps"] < 1024)
    board.Reload()
    Path("run/resume.safetensors").write_bytes(
        state
    )  # As after a kill, the events are ahead of the checkpoint.
    with Path("run/events.out.tfevents.flyflea").open("ab") as events:
        events.write(b"half a record")
    training.resume(run)
    for each in (board.Reload(), EventAccumulator("run").Reload()):
        assert [event.step for event in each.Scalars("train/value_loss")] == list(
            range(256, 2049, 256)
        )


@pytest.mark.parametrize("opponent", ["rivals/a, b", "mine.py:make", "expectimax:network=rivals/v"])
def test_a_run_resumes_after_its_project_is_renamed(command, monkeypatch, opponent):
    for folder, kind in (("a, b", "policy"), ("v", "value")):
        Path("old/rivals", folder).mkdir(parents=True)
        random_weights(kind, SHORT).save(Path("old/rivals", folder, "policy.safetensors"))
    Path("old/mine.py").write_text(
        "import agents\ndef make(game, seed): return agents.make('greedy', game)"
    )
    home = Path.cwd()
    monkeypatch.chdir("old")
    keywords = TINY_KEYWORDS | {
        "steps": 1024,
        "opponent": opponent,
        "init": "rivals/a, b",
        "exact_seconds": 0,
        "widths": 8,
    }
    training.train(SHORT, **keywords, out="runs/whole")
    for name in ("unasked", "named"):
        training.train(SHORT, **keywords, out=f"runs/{name}", callback=_stop_early)
    monkeypatch.chdir(home)
    monkeypatch.chdir(Path("old").rename("new"))
    for name, flags in (("unasked", ()), ("named", ("--opponent", opponent))):
        ran = command("ppo", "--resume", f"runs/{name}", *flags)
        assert (ran.status, "may differ" in ran.err) == (0, False), ran.err
        assert outcome(f"runs/{name}") == outcome("runs/whole")


def test_a_run_resumes_with_other_threads_devices_and_files_and_says_so(command):
    random_weights("policy", FLIES).save(Path("rival.safetensors"))
    training.train(
        FLIES,
        **TINY_KEYWORDS,
        steps=1024,
        opponent="rival.safetensors",
        out="run",
        callback=_stop_early,
    )
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace('"cpu"', '"cuda:99"'))
    Path("rival.safetensors").unlink()
    assert_refused(command("ppo", "--resume", "run"), "rival.safetensors", "--opponent")
    random_weights("policy", FLIES, seed=1).save(Path("other.safetensors"))
    assert_refused(
        command("ppo", "--resume", "run", "--opponent", "other.safetensors"), "device cpu"
    )
    ran = command(
        "ppo",
        "--resume",
        "run",
        "--opponent",
        "other.safetensors",
        "--device",
        "cpu",
        "--threads",
        2,
    )
    assert ran.status == 0
    assert "opponent, device, threads. The bits may differ" in ran.err


def test_a_run_from_before_an_option_existed_keeps_its_meaning(command):
    keywords = TINY_KEYWORDS | {"steps": 1024}
    training.train(FLIES, **keywords, out="whole")
    old = training.train(FLIES, **keywords, out="old", callback=_stop_early)
    config = Path("old/config.toml")
    config.write_text(config.read_text().replace("endless = false", ""))
    assert_refused(command("ppo", "--resume", "old", "--option", "endless=true"), "endless")
    assert outcome(training.resume(old).path) == outcome("whole")


@pytest.mark.parametrize("key", ["opponent", "against"])
def test_an_opponent_that_has_changed_is_refused_unless_it_is_named_again(command, key):
    rival = Path("rival.safetensors")
    random_weights("policy", FLIES).save(rival)
    keywords = TINY_KEYWORDS | {"steps": 1024, key: "rival.safetensors"}
    training.train(FLIES, **keywords, out="run", callback=_stop_early)
    random_weights("policy", FLIES, seed=1).save(rival)
    before = contents("run")
    assert_refused(command("ppo", "--resume", "run"), "has changed", str(rival), f"--{key}")
    assert contents("run") == before
    named = {key: "rival.safetensors"}
    training.resume("run", **named, callback=lambda row, agent: False)
    assert training.resume("run").summary  # From then on, that is the run's opponent.


def test_a_run_keeps_the_version_of_each_shipped_network(command, monkeypatch):
    opponents = ["value", "expectimax:depth=1", "expectimax:network=value", "ppo:version=0"]
    keywords = TINY_KEYWORDS | {"steps": 1024, "exact_seconds": 0, "against": "value"}
    training.train(FLEAS, **keywords, opponent=opponents, out="whole")
    with monkeypatch.context() as earlier_release:
        near = shipped._candidates
        earlier_release.setattr(
            shipped, "_candidates", lambda *key: [entry for entry in near(*key) if entry[0] == 0]
        )
        training.train(FLEAS, **keywords, opponent=opponents, out="then")
        training.train(FLEAS, **keywords, opponent=opponents, out="run", callback=_stop_early)
    stored = tomllib.loads(Path("whole/config.toml").read_text())
    assert stored["opponent"][:2] == ["value:version=1", "expectimax:version=1,depth=1"]
    assert stored["opponent"][2:] == ["expectimax:network=value:version=1", "ppo:version=0"]
    assert stored["against"] == ["value=value:version=1"]
    assert outcome(training.resume("run").path) == outcome("then") != outcome("whole")


def test_what_dtype_auto_came_to_holds_until_the_device_changes(command, monkeypatch):
    def stored(folder):
        return tomllib.loads(Path(folder, "config.toml").read_text())["dtype"]

    keywords = TINY_KEYWORDS | {"steps": 1024}
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    training.train(FLIES, **keywords, out="whole")
    for out in ("run", "moved"):
        training.train(FLIES, **keywords, out=out, callback=_stop_early)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    training.resume("run", dtype="bfloat16", callback=lambda row, agent: False)
    assert outcome(training.resume("run", dtype="auto").path) == outcome("whole")
    assert stored("run") == "bfloat16"

    config = Path("moved/config.toml")
    config.write_text(config.read_text().replace('"cpu"', '"cuda"'))
    assert training.resume("moved", device="cpu").summary["provenance"]["dtype"] == "float32"
    assert stored("moved") == "float32"


def test_the_figures_that_a_run_reports_do_not_depend_on_the_clock(command, monkeypatch):
    def figures(out):
        keywords = TINY_KEYWORDS | {"steps": 256, "evaluations": 1, "eval_games": 3}
        run = training.train(SHORT, **keywords, out=out)
        return run.summary["exact"], run.evaluations["nash_conv"].tolist()

    expected = figures("quick")
    ticks = itertools.count(step=1000)
    for clock in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, clock, lambda: next(ticks))
    assert figures("slow") == expected
    assert len(expected[0]["best_possible"]) == 3


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOLCK, "No locks available"), NotImplementedError("No locks here")]
)
def test_a_lock_that_cannot_be_taken_names_its_file_and_the_cause(command, monkeypatch, error):
    def refuse(*arguments, **keywords):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    for name in ("ppo", "sweep"):
        assert_refused(command(name, "--steps", 1, "--out", name), f"{name}/.lock", "No locks")


@pytest.mark.parametrize("until", [768, 10**9], ids=["for a while", "to the end"])
def test_a_table_that_a_spreadsheet_holds_does_not_end_a_run(command, monkeypatch, capfd, until):
    held = []

    def refusing(method):
        def call(path, *arguments, **keywords):
            target = (
                arguments[0] if method.__name__ == "replace" else path if "ab" in arguments else ""
            )
            if held and str(target).endswith("progress.csv"):
                raise PermissionError(errno.EACCES, "in use", str(target))
            return method(path, *arguments, **keywords)

        return call

    for method in (Path.open, Path.replace):
        monkeypatch.setattr(Path, method.__name__, refusing(method))
    run = training.train(
        FLIES,
        **TINY_KEYWORDS,
        steps=2048,
        callback=lambda row, _: held.__setitem__(slice(None), [1] * (row["steps"] < until)),
    )
    assert run.progress["steps"].tolist() == list(range(256, 2049, 256))
    assert (
        (run.path / "progress.new.csv").exists()
        == ("another program" in capfd.readouterr().err)
        == (until > 2048)
    )


def test_what_resume_refuses(command):
    command("ppo", *TINY, "--steps", 512, "--out", "run")
    before = contents("run")
    assert (
        command("ppo", "--resume", "run", "--steps", "512").status == 0
    )  # Finished, and the same settings.
    assert_refused(
        command("ppo", "--resume", "run", "--entropy", 0.5, "--players", 3),
        "--entropy",
        "--players",
        "--init",
    )
    assert_refused(command("ppo", "--resume", "run", "--game", "floh_am_po"), "--game", "--init")
    assert_refused(command("td", "--resume", "run"), "trainer ppo")
    with locked(Path("run")):
        assert_refused(command("ppo", "--resume", "run"), "another process")
    assert contents("run") == before

    Path("run/summary.json").unlink()
    for name, damage, word in [
        ("resume.safetensors", lambda data: data[:-5], "cut off"),
        ("resume.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("config.toml", lambda data: data.replace(b"epochs = 1", b"epochs = 2"), "--init"),
        ("config.toml", lambda data: data.replace(b"format = 2", b"format = 3"), "upgrade"),
        ("config.toml", lambda data: b"", "cut off"),
    ]:
        path = Path("run", name)
        path.write_bytes(damage(before[path]))
        damaged = contents("run")
        assert_refused(command("ppo", "--resume", "run"), word)
        assert contents("run") == damaged
        path.write_bytes(before[path])


@pytest.mark.parametrize(
    "lost",
    [["resume.safetensors"], ["resume.safetensors", "summary.json"], ["policy.safetensors"]],
    ids=str,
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
    assert_refused(refusal, "may not run code", flag)
    assert command("ppo", "--resume", "run", flag, f"mine.py:{flag[2:]}").status == 0
