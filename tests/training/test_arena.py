import json
import shlex
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import training
from tests.tools import SHORT, SHORT_FLAGS, assert_refused, contents

UNRULY = """
import os, sys, time, numpy as np
def make(game, seed, fault=None):
    class Agent:
        def act(self, positions):
            assert len(positions) <= 4096
            print("chatter")
            if fault == "raise": raise KeyError("oops")
            if fault == "exit": sys.exit(0)
            if fault == "die": os._exit(3)
            if fault == "hang": time.sleep(600)
            return game.action_masks(positions).argmax(axis=1) + 9 * (fault == "cheat")
    return Agent()
"""


@pytest.fixture
def arena(command):
    def run(*arguments, status=0):
        Path("out.json").unlink(missing_ok=True)
        ran = command("arena", *SHORT_FLAGS, "--json", "out.json", *arguments)
        assert ran.status == status, ran.err
        return json.loads(Path("out.json").read_text()) | {"out": ran.out}

    return run


def _pairs(data):
    return [(match["agent"], match["opponent"]) for match in data["matches"]]


def test_with_no_specs_the_yardsticks_meet_in_whole_rotations(arena):
    data = arena("--games", 10)
    assert list(data) == ["format", "seed", "exact", "game", "matches", "ratings", "faults", "out"]
    assert data["game"] == SHORT.describe()
    assert len(set(_pairs(data))) == 6
    for match in data["matches"]:
        assert (match["games"], match["draws"], match["truncated"]) == (12, 0, 0)
        assert match["score"] == pytest.approx(match["wins"] / 12) == pytest.approx(np.mean(match["by_seat"]))
        assert match["high"] - match["low"] > 0.25
    assert data["ratings"][-1] == {"agent": "random", "elo": 0, "low": 0, "high": 0}
    assert "within noise" in data["out"]


def test_who_meets_whom(arena):
    assert _pairs(arena("Greedy", "--games", 3)) == [("greedy", "greedy")]
    assert _pairs(arena("random", "random", "--games", 3)) == [("random", "random (2)"), ("random (2)", "random")]
    data = arena("a=greedy", "--against", "random", "b=greedy", "--against", "heuristic", "--games", 3)
    assert _pairs(data) == [("a", "random"), ("a", "heuristic"), ("b", "random"), ("b", "heuristic")]


def test_exact_scores_have_no_counts_and_no_width(arena):
    (match,) = arena("heuristic", "--against", "random", "--exact")["matches"]
    assert match["by_seat"][1] == pytest.approx(training.exact_scores(SHORT, ["random", "heuristic", "random"])[1])
    assert match["low"] == match["score"] == match["high"]
    assert {match[key] for key in ("games", "wins", "draws", "truncated", "mean_length")} == {None}


def test_mixed_tables_are_balanced_and_agree_with_the_solver(arena):
    flags = ("random", "greedy", "heuristic", "expert", "--tables", 8, "--games", 3000)
    sampled, exact = arena(*flags)["matches"], arena(*flags, "--exact")["matches"]
    assert [match["games"] for match in sampled] == [18_000] * 4
    assert [match["score"] for match in sampled] == pytest.approx([match["score"] for match in exact], abs=0.01)


@pytest.mark.parametrize("flags", [(), ("--reduce-luck",)])
def test_intervals_hold_the_exact_score(arena, flags):
    truth = arena("heuristic", "--against", "greedy", "--exact")["matches"][0]["score"]
    copies = [f"{k}=heuristic" for k in range(100)]  # Each match has a seed of its own.
    matches = arena(*copies, "--against", "greedy", "--games", 600, *flags)["matches"]
    assert np.mean([match["low"] <= truth <= match["high"] for match in matches]) >= 0.89
    spread = np.std([match["score"] for match in matches])
    assert np.mean([match["high"] - match["low"] for match in matches]) == pytest.approx(2 * 1.96 * spread, rel=0.25)
    if flags:
        gain = np.var([match["plain_score"] for match in matches]) / spread**2
        assert np.mean([match["counts_for"] for match in matches]) == pytest.approx(gain, rel=0.5)


def test_the_record_holds_the_games_behind_the_scores(arena):
    matches = arena("me=heuristic", "random", "--games", 4200, "--record", "games.jsonl")["matches"]
    lines = [json.loads(line) for line in Path("games.jsonl").read_text().splitlines()]
    assert [line["index"] for line in lines] == list(range(8400))
    assert sum(line["rewards"][line["seats"].index("me")] == 1 for line in lines[:4200]) == matches[0]["wins"]
    data = training.load_records("games.jsonl")
    assert len(data["action"]) == pytest.approx(sum(match["mean_length"] * 4200 for match in matches))
    assert data["episode"][-1] == 8399


def test_results_do_not_depend_on_the_workers(arena):
    flags = ("mcts:simulations=2", "ppo:transfer=true,sample=true", "--games", 5000)
    assert arena(*flags, "--record", "a.jsonl") == arena(*flags, "--record", "b.jsonl", "--workers", 2)
    assert Path("a.jsonl").read_bytes() == Path("b.jsonl").read_bytes()


def test_unruly_agents_are_faults_and_the_rest_finish(arena):
    Path("unruly.py").write_text(UNRULY)
    reasons = {"raise": "KeyError", "exit": "SystemExit", "die": "status 3", "hang": "timeout", "cheat": "illegal"}
    rivals = [word for fault in reasons for word in ("--against", f"{fault}=unruly.py:make:fault={fault}")]
    flags = ("--against", "fine=unruly.py:make", "--games", 6, "--timeout", 3, "--record", "games.jsonl")
    data = arena("greedy", *rivals, *flags, status=1)
    assert _pairs(data) == [("greedy", "fine")]
    assert [(f["agent"], f["opponent"], f["culprit"]) for f in data["faults"]] == [("greedy", k, k) for k in reasons]
    assert all(word in fault["reason"] for word, fault in zip(reasons.values(), data["faults"], strict=True))
    assert len(Path("games.jsonl").read_text().splitlines()) == 6
    assert "chatter" not in data["out"]


def test_labels_stay_text_and_the_page_reproduces_itself(arena, command):
    label = "<script>[bold]$(x) 'é'\x1b[2J"
    data = arena(f"{label}=greedy", "random", "--games", 30, "--report", "page.html")
    assert data["matches"][0]["agent"] == label
    assert "<script>[bold]$(x) 'é'\\x1b[2J" in data["out"]

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = (lambda tag, attrs: tags.extend([tag, *dict(attrs)])), texts.append
    parser.feed(Path("page.html").read_text(encoding="utf-8"))
    assert not {"script", "src", "href"} & set(tags)
    words = shlex.split(next(text for text in texts if text.startswith("python -m training.arena")))
    assert command("arena", *words[3:]).out == data["out"]
    assert json.loads(Path("out.1.json").read_text())["matches"] == data["matches"]  # Kept, not overwritten.


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--exact"], ["no exact solver", "without --exact"]),
        (["mcts", "--exact", *SHORT_FLAGS], ["mcts", "probabilities"]),
        (["--exact", "--game", "floh_am_po", "--players", 4, "--option", "road_tiles=100"], ["limit"]),
        (["greddy"], ["'greedy'"]),
        (["a=random", "a=greedy"], ["two different agents"]),
        (["--json", "none/out.json"], ["no folder"]),
        (["--report", "notes.txt"], ["notes.txt", "exists"]),
        (["--record", "."], ["--record"]),
        (["--json", "x", "--record", "x"], ["different files"]),
        (["--games", 0], ["--games"]),
        (["--gmaes", 5], ["'--games'"]),
        (["--tables", 3, "--players", 4], ["only 3"]),
        (["--exact", "--reduce-luck"], ["--exact"]),
        (["--ray-address", "nonsense"], ["HOST:PORT"]),
    ],
)
def test_mistakes_are_refused_before_play(command, arguments, words):
    Path("notes.txt").write_text("precious")
    before = contents(".")
    assert_refused(command("arena", *arguments), *words)
    assert contents(".") == before
