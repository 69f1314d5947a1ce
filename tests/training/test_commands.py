"""A command tells the user's mistake from a fault of flyflea's, and its help has an example."""

import pkgutil
import shlex
from pathlib import Path

import pytest

import envs
from envs import UsageError
from tests.tools import ROOT, TINY, assert_refused
from training.cli.command import parse_flags
from training.command import main as train_main
from training.settings import GameSettings

COMMANDS = [["ppo"], ["td"], ["arena"], ["exploit", "greedy"], ["sweep"], ["play", "--terminal"]]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_only_a_usage_error_ends_in_a_short_message(command, monkeypatch, words):
    def fail(self):
        raise error

    monkeypatch.setattr(GameSettings, "make_game", fail)
    error = envs.UsageError("the cause")
    assert_refused(command(*words), "error: the cause")
    for error in (ValueError("a bug"), KeyError("a bug"), TypeError("a bug")):
        with pytest.raises(type(error), match="a bug"):
            command(*words)


@pytest.mark.parametrize(
    "words",
    [
        ["arena", "mine.py:make", "random"],
        ["ppo", *TINY, "--opponent", "mine.py:make"],
        ["ppo", *TINY, "--potential", "mine.py:make"],
        ["exploit", "mine.py:make"],
    ],
    ids=str,
)
def test_an_exception_in_the_users_code_prints_its_traceback(command, words):
    Path("mine.py").write_text(
        "def helper():\n    return int('x')\n\ndef make(*arguments):\n    return helper()\n"
    )
    ran = command(*words)
    assert ran.status == 2
    assert all(text in ran.err for text in ("Traceback", 'mine.py", line 2, in helper', "error: "))


SETTINGS = {
    "alphazero": "training.alphazero.alphazero:AlphaZeroSettings",
    "arena": "training.arena.settings:ArenaSettings",
    "benchmark": "training.benchmark.command:BenchmarkSettings",
    "exploit": "training.exploit.command:ExploitSettings",
    "play": "training.play.command:PlaySettings",
    "ppo": "training.ppo.ppo:PPOSettings",
    "regret": "training.regret:RegretSettings",
    "sb3": "training.sb3.sb3:SB3Settings",
    "solve": "training.solve:SolveSettings",
    "sweep": "training.sweep.plan:SweepSettings",
    "td": "training.td.td:TDSettings",
}


def _help(command, capfd, name):
    with pytest.raises(SystemExit):
        command(name, "--help")
    return capfd.readouterr().out


def _example_settings(text, program, place):
    """Return the settings that the example on the last line of a help gives."""
    last_line = text.splitlines()[-1]
    assert last_line.startswith(f"example: {program} ")
    words = shlex.split(last_line.removeprefix(f"example: {program} "))
    cls = pkgutil.resolve_name(place)
    values = parse_flags(cls, program, words)
    assert values
    return cls(**values)


def test_every_command_is_listed():
    folders = {file.parent.name for file in ROOT.glob("training/*/__main__.py")}
    files = {file.stem for file in ROOT.glob("training/[!_]*.py") if "__main__" in file.read_text()}
    assert folders | files == set(SETTINGS)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_help_ends_with_an_example_that_parses(command, capfd, name):
    text = _help(command, capfd, name)
    settings = _example_settings(text, f"python -m training.{name}", SETTINGS[name])
    if isinstance(settings, GameSettings):
        assert isinstance(settings.make_game(), envs.Game)


def test_a_command_that_is_given_as_a_trainer_is_spelled_out():
    with pytest.raises(UsageError, match=r"python -m training\.arena greedy random"):
        train_main(["arena", "greedy", "random"])


def test_the_help_of_a_users_learner_has_words_and_an_example(command, capfd):
    learner = f"{ROOT.resolve()}/examples/a2c.py:A2C"
    text = _help(command, capfd, learner)
    assert "Train your own learner." in text
    assert "Settings(" not in text
    program = f"python -m training {shlex.quote(learner)}"
    assert _example_settings(text, program, "examples.a2c:A2C.Settings").steps == 10**6
