"""`training.run_arena` is the arena's command as a Python call, and also takes objects."""

import html
import json
import multiprocessing
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from envs import UsageError
from tests.envs.outside_pig import Pig
from tests.tools import FLIES, SHORT, SHORT_FLAGS, python


class First:
    def act(self, positions):
        return SHORT.action_masks(positions).argmax(axis=1)


class Broken:
    def act(self, positions):
        raise KeyError("oops")


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        (
            ["--against", "greedy", "--reduce-luck"],
            {"against": "greedy", "reduce_luck": True, "json": None},
        ),
        (["--against", "it=greedy", "--exact"], {"against": {"it": "greedy"}, "exact": True}),
        (["--tables", 2, "--seed", 7], {"tables": "2", "seed": np.int64(7)}),
    ],
)
def test_the_call_gives_the_commands_bits(command, flags, keywords):
    command(
        "arena",
        "mine=heuristic",
        "random",
        "greedy",
        *SHORT_FLAGS,
        "--games",
        30,
        "--json",
        "out.json",
        *flags,
    )
    expected = json.loads(Path("out.json").read_text())
    labelled = {"mine": "heuristic", "random": "random", "greedy": "greedy"}
    assert training.run_arena(SHORT, labelled, games=3e1, **keywords) == expected
    listed = ["mine=heuristic", "random", "greedy"]
    assert (
        training.run_arena("floh_am_po", listed, options={"road_tiles": 3}, games="30", **keywords)
        == expected
    )


@pytest.mark.parametrize("keywords", [{}, {"reduce_luck": True}, {"exact": True}], ids=str)
def test_an_object_scores_what_its_spec_does(keywords):
    found = [
        training.run_arena(SHORT, {"mine": mine}, against=["greedy"], games=30, **keywords)
        for mine in ("ppo:transfer=true", agents.make("ppo:transfer=true", SHORT))
    ]
    assert found[0] == found[1]


def test_values_may_be_an_agent_or_a_function():
    def score(values):
        return training.run_arena(
            FLIES, ["greedy"], against=["random"], games=4, reduce_luck=True, values=values
        )

    assert score(agents.make("value", FLIES)) == score("value")
    assert score(lambda positions: np.full((len(positions), 2), 0.5)) != score("value")


def test_objects_are_labelled_by_class_and_one_that_raises_is_a_fault(capsys):
    data = training.run_arena(SHORT, [First(), First(), Broken()], against=["random"], games=3)
    assert [match["agent"] for match in data["matches"]] == ["First", "First (2)"]
    assert [(fault["culprit"], "KeyError" in fault["reason"]) for fault in data["faults"]] == [
        ("Broken", True)
    ]
    out, err = capsys.readouterr()
    assert not out
    assert all(
        words in err
        for words in ("Traceback", "Broken against random is left out", "Broken has no rating")
    )


def test_a_fault_takes_out_all_orders_of_its_table():
    data = training.run_arena(
        SHORT, ["random", "greedy", "heuristic", Broken()], tables=4, games=12
    )
    assert [match["games"] for match in data["matches"]] == [12] * 3
    assert [fault["culprit"] for fault in data["faults"]] == ["Broken"] * 3


@pytest.mark.parametrize(
    ("entrants", "keywords", "complaint"),
    [
        ({"mine": First()}, {"workers": 2}, "mine: an object.*workers"),
        (["random"], {"against": [First()], "timeout": 1}, "First: an object.*timeout"),
        (["random"], {"reduce_luck": True, "values": len, "workers": 2}, "values: an object"),
        (["random"], {"reduce_luck": True, "values": 5}, "values must be"),
        ({"mine": First()}, {"exact": True}, "mine: .*probabilities"),
        ({"mine": agents.make("random", FLIES)}, {}, "mine: .*made for"),
        ({"mine": First}, {}, "mine: expected a spec"),
        ({1: "random"}, {}, "label"),
        ([], {"games": 0}, "--games"),
        ([], {"seed": None}, "--seed"),
        ([], {"gmaes": 5}, "'games'"),
        ([], {"players": 4}, "game's name"),
        ([], {"exact": True, "reduce_luck": True}, "--exact"),
    ],
)
def test_mistakes(entrants, keywords, complaint):
    with pytest.raises(UsageError, match=complaint):
        training.run_arena(SHORT, entrants, **keywords)


@pytest.mark.parametrize("game", [SHORT, Pig(target=20)], ids=repr)
def test_the_page_shows_the_call_that_made_it(game, tmp_path):
    data = training.run_arena(
        game, {"<it's>": "random"}, against=["random"], games=6, report=tmp_path / "page.html"
    )
    call = html.unescape(re.search("<pre>(.*)</pre>", (tmp_path / "page.html").read_text())[1])
    assert eval(call, {"training": training, "envs": envs}) == data


def test_calls_on_threads_keep_apart_and_leave_the_process_as_it_was(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import agents\ndef make(game, seed): return agents.make('random', game, seed)"
    )

    def run(seed, spec=f"{tmp_path}/mine.py:make"):
        return training.run_arena(SHORT, {"mine": spec}, against=["greedy"], games=300, seed=seed)

    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, str(np.random.get_state()), multiprocessing.active_children()

    before = state()
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(run, [0, 1])) == [run(0, "random"), run(1, "random")]
    assert state() == before


def test_the_call_is_loaded_on_first_use_and_brings_nothing_heavy():
    code = """import sys, training
heavy = {"torch", "matplotlib", "ray"}
print("training.arena" in sys.modules, training.run_arena.__name__, heavy & {*sys.modules})"""
    assert python(code) == "False run_arena set()"
