"""Cross-play, a match's datasets, the arena's checkpoints and circles, and the PSRO example."""

import functools
import itertools
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtri

import agents
import envs
import training
from envs import UsageError
from tests.tools import FLEAS, FLIES, ROOT, SHORT, random_weights
from training.arena.circles import find_circles
from training.arena.verdicts import decide
from training.evaluation.statistics import Estimate
from training.runs.folder import RunFolder

pytestmark = pytest.mark.usefixtures("command")


def _last_action(observations, masks):
    return masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1)


def test_sampled_crossplay_holds_the_exact_figures():
    population = ["heuristic", "random", agents.from_policy(_last_action, SHORT)]
    exact = training.crossplay(SHORT, population, exact=True)
    assert exact.scores.shape == (3, 3, 3, 3)
    assert (exact.low == exact.high).all()
    for seating in ((0, 1, 2), (2, 1, 0), (1, 1, 0)):
        assert exact.scores[seating] == pytest.approx(
            training.exact_scores(SHORT, [population[k] for k in seating])
        )
    tables = [training.crossplay(SHORT, population, 300, seed=seed) for seed in range(4)]
    assert (
        0.92 < np.mean([(t.low <= exact.scores) & (exact.scores <= t.high) for t in tables]) < 0.99
    )
    named = dict(zip("ab", population, strict=False))
    for given, labels in ((named, ["a", "b"]), (named.values(), population[:2])):
        assert (
            (table := training.crossplay(SHORT, given, 300)).scores == tables[0].scores[:2, :2, :2]
        ).all()
        assert table.labels == labels
    assert exact.labels == ["heuristic", "random", "_FunctionAgent"]
    assert training.crossplay("fliegenschmaus", ["random"] * 2, 1).labels == [
        "random",
        "random (2)",
    ]


@pytest.mark.parametrize(
    ("population", "keywords", "words"),
    [
        (["unknown"] * 101, {}, "1,030,301 seatings"),
        ([], {}, "one or more"),
        (["random", "unknown"], {}, r"agents\[1\]: unknown agent"),
        ({"mine": "unknown"}, {}, r"agents\['mine'\]: unknown agent"),
        (["random"], {"games": 0}, "games"),
        (["random", "mcts"], {"exact": True}, "mcts has no method probabilities"),
    ],
)
def test_a_bad_crossplay_is_refused(population, keywords, words):
    with pytest.raises(UsageError, match=words):
        training.crossplay(SHORT, population, **keywords)


def test_a_match_gives_the_same_decisions_as_its_file_and_says_who_made_them():
    result = training.play_games(
        FLEAS, ["Heuristic", agents.from_policy(_last_action, FLEAS), "random"], 9, record=True
    )
    result.save("games.jsonl")
    data, loaded = result.arrays(), training.load_records("games.jsonl")
    assert list(data) == list(loaded)
    assert all(data[key].tolist() == loaded[key].tolist() for key in data.keys() - {"position"})
    assert data["position"].tobytes() == loaded["position"].tobytes()
    assert set(data["agent"]) == {"heuristic", "_FunctionAgent", "random"}
    assert len(set(map(id, loaded["agent"]))) == 3
    own = data["agent"] == "_FunctionAgent"
    assert own.tolist() == (result.seating[data["episode"], data["player"]] == 1).tolist()
    assert (
        data["action"][own] == _last_action(None, FLEAS.action_masks(data["position"][own]))
    ).all()


def test_labels_and_what_saving_refuses():
    one, other = agents.make("random", SHORT), agents.make("random", SHORT)
    result = training.play_games(SHORT, [one, other, one], 2)
    assert result.labels == ["Random", "Random (2)", "Random"]
    with pytest.raises(UsageError, match="record=True"):
        result.save("games.jsonl")
    with pytest.raises(UsageError, match="labels must be a list of 3"):
        training.play_games(SHORT, [one] * 3, 2, labels=["a"])

    result = training.play_games(SHORT, [one] * 3, 20, record=True, labels=list("abc"))
    assert set(result.arrays()["agent"]) == set("abc")
    Path("notes.txt").write_text("mine")
    for path, words in (
        ("notes.txt", "no earlier result"),
        (".", "no earlier result"),
        ("gone/x", "no folder"),
    ):
        with pytest.raises(UsageError, match=words):
            result.save(path)
    for _ in range(2):
        result.save("games.jsonl")
    assert sorted(map(str, Path().iterdir())) == ["games.1.jsonl", "games.jsonl", "notes.txt"]


@pytest.mark.parametrize("game", [FLIES, FLEAS], ids=["flies", "fleas"])
def test_turns_are_counted_and_one_seed_deals_alike_to_any_lineup(game):
    dealt = []
    for agent in ("random", "heuristic"):
        result = training.play_games(game, [agent] * game.num_players, 3, record=True)
        replays = [game.replay(moves)[:-1] for moves in result.moves]
        assert result.turns.tolist() == [
            len(list(itertools.groupby(p.player for p in each))) for each in replays
        ]
        games = zip(replays, result.moves, strict=True)
        dealt.append([[m for p, m in zip(*each, strict=True) if p.is_chance] for each in games])
    for first, second in zip(*dealt, strict=True):
        assert first[: len(second)] == second[: len(first)] != []


def test_the_arena_enters_each_checkpoint():
    for run in ("x/a", "y/a", "b"):
        (folder := RunFolder(Path(run))).checkpoints.mkdir(parents=True)
        for steps in (1000, 256):
            random_weights("policy", SHORT, steps).save(folder.checkpoint(steps))

    def labels(given):
        return [
            each["agent"]
            for each in training.run_arena(SHORT, given, against=["random"], games=3)["matches"]
        ]

    assert labels(["b/checkpoints/", "mine=x/a/checkpoints:sample=true"]) == [
        "b@256",
        "b@1000",
        "mine@256",
        "mine@1000",
    ]
    assert labels(["x/a/checkpoints", "y/a/checkpoints"])[::2] == [
        "x/a/checkpoints@256",
        "y/a/checkpoints@256",
    ]


class Hand:
    """Plays well, unless the last other agent to act is the one that beats it."""

    def __init__(self, name, beaten_by, table):
        self.name, self.beaten_by, self.table = name, beaten_by, table
        self.well, self.badly = agents.make("heuristic", FLIES), agents.make("random", FLIES)

    def act(self, positions):
        self.table += [self.name] * (self.table[-1] != self.name)
        return (self.badly if self.table[-2] == self.beaten_by else self.well).act(positions)


def test_the_arena_shows_a_circle():
    table, names = [None], ["rock", "paper", "<scissors>"]
    hands = {name: Hand(name, names[(k + 1) % 3], table) for k, name in enumerate(names)}
    results = training.run_arena(FLIES, hands | {"random": "random"}, games=30, report="page.html")
    assert results["circles"] == [["rock", "<scissors>", "paper"]]
    page = Path("page.html").read_text()
    assert "rock beats &lt;scissors&gt;, which beats paper, which beats rock." in page
    assert page.count('class="circled"') == 3


@pytest.mark.parametrize("count", [16, 48])
def test_chance_seldom_closes_a_circle_of_equal_agents(count):
    def interval(score, tail):
        margin = -0.01 * ndtri(tail)
        return Estimate(score, score - margin, score + margin)

    rng = np.random.default_rng(0)
    pairs = list(itertools.combinations(range(count), 2))
    found = []
    for _ in range(60):
        intervals = {pair: functools.partial(interval, rng.normal(0.5, 0.01)) for pair in pairs}
        verdicts = decide(intervals, 0.5)
        wins = [pair for pair in pairs if verdicts[pair] == "better"]
        wins += [pair[::-1] for pair in pairs if verdicts[pair] == "worse"]
        found.append(bool(find_circles(wins)))
    assert np.mean(found) <= 0.05


def test_psro_leaves_a_mixture_that_plays(monkeypatch):
    script = str(ROOT / "examples/psro.py")
    monkeypatch.setattr(
        sys, "argv", [script, "--players", "2", "--rounds", "2", "--steps", "1", "--games", "10"]
    )
    psro = runpy.run_path(script, run_name="__main__")
    members = json.loads(Path("runs/psro/mixture.json").read_text())["members"]
    assert [member["spec"] for member in members] == ["random", "response-1", "response-2"]
    agents.check("runs/psro/mixture.json", envs.make_game("fliegenschmaus"), games=1)
    # Rock wins double, so paper is played most.
    first = 0.5 + np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]]) / 10
    payoffs = psro["symmetric_payoffs"](np.stack([first, 1 - first], axis=-1))
    assert psro["fictitious_play"](payoffs) == pytest.approx([0.25, 0.5, 0.25], abs=0.05)
