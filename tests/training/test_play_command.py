"""The command `training.play`: its flags, and the terminal with piped input."""

import io
import json
import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest

import envs
import training
from tests.envs.outside_pig import Pig
from training.cli.command import status_of
from training.evaluation.records import GameRecord
from training.play.command import main
from training.play.lobby import Lobby

FLIES = ["--terminal", "--seed", "1", "--option", "flies=1"]
DOGS = ["--terminal", "--seed", "1", "--game", "floh_am_po", "--option", "road_tiles=4"]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(arguments, *lines):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        return status_of(main, arguments), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("specs", "seats"),
    [
        ([], ["human", "expert", "expert"]),
        (["random"], ["human", "random", "random"]),
        (["random", "a=greedy"], ["human", "random", "a"]),
        (["random", "human"], ["random", "human", "random"]),
        (["Ann=human", "Bo=Human"], ["Ann", "Bo", "expert"]),
        (["random", "greedy", "random", "b=heuristic"], ["random", "greedy", "random"]),
    ],
)
def test_who_sits_where(specs, seats):
    assert Lobby(envs.make_game("floh_am_po", road_tiles=4), specs).seats == seats


@pytest.mark.parametrize(("arguments", "source"), [(FLIES, "Estimated"), (DOGS, "Exact")])
def test_a_whole_game_is_played_saved_and_replayed(run, arguments, source):
    status, out, err = run([*arguments, "heuristic"], *["1"] * 150, "save game.jsonl")
    assert status == 0
    assert "Type a number" in out
    assert "Pick" not in out
    assert "the game is over" in err
    assert "no legal action" not in err
    assert ") wins." in out
    analysis = training.analyse("game.jsonl")
    assert analysis.positions[-1].is_terminal

    decision = analysis.decisions[0]
    position = analysis.positions[decision.number]
    status, out, err = run(
        ["--terminal", "--replay", "game.jsonl"], f"show {decision.number}", "undo"
    )
    assert status == 0
    assert source in out
    assert f"{100 * analysis.luck[0]:+.2f}" in out
    assert f"{position.game.part('guide').action_text(position, decision.action)} (played)" in out
    assert "game.jsonl, index 0" in out
    assert ("estimate's error" in out) == (source == "Estimated")
    assert not re.search(r"seat \d|dog \d|flea \d", out)
    assert "a record cannot be changed" in err


def test_the_terminal_blames_nobody_for_the_mistakes_of_a_seats_earlier_player(run, tmp_path):
    game, moves = envs.make_game("fliegenschmaus", flies=1), [2, 6, 29, 10, 6, 28, 10, 1, 28]
    record = GameRecord(game, 0, ["random until move 9, then human", "greedy"], moves, [0, 0], True)
    (tmp_path / "game.jsonl").write_text(record.line())
    out = run(["--terminal", "--replay", "game.jsonl"])[1]
    assert re.search(r"luck +own mistakes +others' choices", out)
    assert re.search(r"red \(human\) +\S+% +\S+ +\+0\.00 ", out)
    assert re.search(r"7 +red \(random\) +swat", out)


def test_bad_lines_and_undo_change_nothing(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    noise = [
        "0",
        "99",
        "-1",
        "fly",
        "\x1b[2J",
        "",
        "save",
        "save notes.txt",
        "save no/where",
        "show 9",
        "help",
        "hint",
    ]
    status, out, err = run(
        [*FLIES, "random"], "save a", *noise, "2", "undo", "undo", "save b", "quit", "save c"
    )
    assert status == 0
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not (tmp_path / "c").exists()
    assert err.count("is no legal action") == 5
    assert "nothing to undo" in err
    assert "chances" in out
    assert "\x1b" not in out + err


def test_the_terminal_teaches_the_game_and_takes_either_name_of_an_action(run):
    _, out, err = run([*DOGS, "random", "--seed", "2"], "rules", "run", "undo", "run to tile 3")
    assert "Fleas jump off" in out
    assert "your dog runs a tile for each flea" in out
    assert out.count("red ran to tile 3") == 2
    assert not err.count("no legal action")


def test_a_seed_repeats_a_watched_game_and_labels_stay_text(run):
    arguments = [*FLIES, "[red]\x1b[2J=random", "random"]
    _, out, _ = run(arguments)
    assert "red ([red]\\x1b[2J)" in out
    assert "\x1b" not in out
    assert run(arguments)[1] == out
    assert run([*arguments, "--seed", "2"])[1] != out


def test_a_game_that_has_only_its_rules_is_played_and_judged_perfectly(run):
    status, out, err = run(
        ["--terminal", "--game", Pig.name, "--option", "target=10"], "hint", *["Throw"] * 300
    )
    assert (status, "seat 1 (expert)" in out, "Exact" in out, "There is no analysis" in err) == (
        0,
        True,
        True,
        False,
    )


def test_a_game_with_no_values_is_played_by_the_names_of_its_actions(run, monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0")
    status, out, err = run(
        ["--terminal", "--game", Pig.name, "--option", "target=10"], "hint", *["Throw"] * 300
    )
    assert status == 0
    assert "seat 1 (mcts)" in out
    assert ") wins." in out
    assert "There is no analysis" in err


def test_an_agent_that_fails_leaves_the_game_to_be_saved(run, tmp_path):
    (tmp_path / "bad.py").write_text(
        "class Bad:\n def __init__(s, *_): pass\n def act(s, p): return 1 / 0"
    )
    status, _, err = run([*FLIES, "bad.py:Bad", "human"], "save game.jsonl")
    assert status == 1
    assert "ZeroDivisionError: division by zero (bad.py, line 3)" in err
    assert json.loads((tmp_path / "game.jsonl").read_text())["truncated"]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--terminal", "heuristik"], "Did you mean 'heuristic'"),
        (["--terminal", "a=random", "a=greedy"], "two different agents"),
        (["--terminal", "random", "random", "random"], "do not fit 2 seats"),
        (["--terminal", "--values", "greedy"], "has no weights"),
        (["--terminal", "--replay", "none.jsonl"], "cannot read the record"),
        (["--replay", "none.jsonl", "--players", "3"], "leave out --players"),
        (["--index", "1"], "add --replay"),
        (["--port", "70000"], "from 0 to 65,535"),
    ],
)
def test_mistakes_in_the_flags(run, arguments, reason):
    status, out, err = run(arguments)
    assert (status, out) == (2, "")
    assert reason in err


def test_a_port_in_use(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = run(["--port", str(port := taken.getsockname()[1])])
    assert status == 2
    assert f"port {port}: it is in use" in err


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_the_server_prints_its_address_and_stops_at_ctrl_c():
    command = [sys.executable, "-m", "training.play", "random", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            assert httpx.get(f"{address}api/menu", trust_env=False, timeout=60).json()["seats"] == [
                "human",
                "random",
            ]
            server.send_signal(signal.SIGINT)
            assert "Traceback" not in server.communicate(timeout=60)[1]
            assert server.returncode == 0
        finally:
            server.kill()
