"""Every kind of interval holds the truth nineteen times in twenty or more, in short matches too.

The arena's real schedule and results run on made-up games, whose true scores are known.
"""

import collections
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

import agents
import training
from agents.scores import scores_of
from tests.tools import SHORT
from training.arena import schedule
from training.arena.preparation import prepare
from training.arena.results import collect
from training.arena.scores import widened_for_tables
from training.arena.settings import ArenaSettings
from training.arena.standings import Counts, ExactStanding, SampledStanding
from training.arena.verdicts import holm
from training.evaluation import ratings
from training.evaluation.luck import Luck, luck_judge
from training.evaluation.matches import Block, play_block
from training.evaluation.statistics import Estimate, Tally


class World:
    """A model of each seat's chance.

    That follows from its agent's strength, the seat, and how the agent fares against the next.
    """

    def __init__(self, players, strengths, rivalry=0.3):
        self.game, self.strengths = (
            SimpleNamespace(num_players=players, describe=dict),
            np.array(strengths, float),
        )
        self.rivalry = rivalry * np.random.default_rng(0).standard_normal((len(strengths),) * 2)

    def _chances(self, lineup):
        """Return each agent's chance (turn, agent) as the lineup rotates, and its seat."""
        places = np.arange(len(lineup))
        seats = (places + places[:, None]) % len(lineup)
        own = self.strengths[list(lineup)] + self.rivalry[lineup, lineup[1:] + lineup[:1]]
        return softmax(own - 0.3 * seats, axis=1), seats

    def arena(self, seed=0, **flags):
        settings, rng = ArenaSettings(seed=seed, **flags), np.random.default_rng([1, seed])
        contest = prepare(
            settings, self.game, [f"{k}=random" for k in range(len(self.strengths))], (), None
        )
        for number, match in enumerate(contest.matches):
            total = contest.standings[number] = {}
            for lineup in match.lineups:
                (chances, seats), turns = self._chances(lineup), match.games // len(lineup)
                wins = rng.multinomial(turns, chances)
                for place, entrant in enumerate(
                    lineup if settings.tables or len(set(lineup)) == 1 else lineup[:1]
                ):
                    by_seat = np.argsort(seats[:, place])
                    tally = Tally(
                        np.full(len(lineup), turns), wins[by_seat, place], wins[by_seat, place]
                    )
                    own = SampledStanding(tally, None, Counts())
                    own = ExactStanding(chances[by_seat, place]) if settings.exact else own
                    total[entrant] = total[entrant] + own if entrant in total else own
        return collect(contest).data

    def coverage(self, repeats, **flags):
        """Return how often the intervals of scores and of ratings hold, for the worst agent."""
        truth = self.arena(exact=True, tables=flags.get("tables") and 1000)
        elo, held = (
            {row["agent"]: row["elo"] for row in truth["ratings"]},
            collections.defaultdict(list),
        )
        for seed in range(repeats):
            data = self.arena(seed, **flags)
            for k, (row, true) in enumerate(zip(data["matches"], truth["matches"], strict=True)):
                held["score", k].append(row["low"] - 1e-9 <= true["score"] <= row["high"] + 1e-9)
            for row in data["ratings"][:-1]:
                true = elo[row["agent"]] - elo[data["ratings"][-1]["agent"]]
                held["elo", row["agent"]].append(row["low"] - 1e-6 <= true <= row["high"] + 1e-6)
        return [
            min(np.mean(held[key]) for key in held if key[0] == kind) for kind in ("score", "elo")
        ]


@pytest.mark.parametrize(
    ("players", "strengths", "flags"),
    [
        (2, [4, 0, 0], {"games": 2}),
        (2, [6, 4, 2, 0], {"games": 30}),
        (3, [1, 0.5, 0], {"games": 900}),
        (3, [1, 0.5, 0], {"tables": 1, "games": 6}),
        (3, [1, 0.5, 0, 0], {"tables": 5, "games": 10_000}),
        (3, [3, 0, 0, 0, 0], {"tables": 4, "games": 10_000}),
        (3, [3, 0, 0, 0, 0], {"tables": 7, "exact": True}),
        (2, [2, 1, 1, 0, 0], {"tables": 6, "games": 4}),
    ],
    ids=str,
)
def test_scores_and_ratings(players, strengths, flags):
    assert min(World(players, strengths).coverage(100, **flags)) >= 0.9


@pytest.mark.parametrize("flags", [{"games": 6}, {"tables": 9, "exact": True}], ids=str)
def test_agents_that_beat_each_other_in_circles(flags):
    assert min(World(2, [0] * 5, rivalry=2).coverage(100, **flags)) >= 0.9


@pytest.mark.parametrize(
    ("players", "count", "flags"),
    [(2, 10, {}), (3, 4, {}), (2, 6, {"tables": 15}), (3, 6, {"tables": 8})],
    ids=str,
)
def test_equal_agents_seldom_get_any_verdict_or_a_circle(players, count, flags):
    world = World(players, [0] * count, rivalry=0)
    arenas = [world.arena(seed, games=3000, **flags) for seed in range(60)]
    verdicts = [{row["verdict"] for row in data["matches"]} for data in arenas]
    assert np.mean([found != {"within noise"} for found in verdicts]) <= 0.1
    assert not any("circles" in data for data in arenas)


@pytest.mark.parametrize("flags", [{}, {"tables": 6}], ids=str)
def test_real_differences_still_get_their_verdicts(flags):
    rows = World(2, [0.9, 0.6, 0.3, 0], rivalry=0).arena(games=3000, **flags)["matches"]
    assert [row["verdict"] for row in rows] == [
        "better" if row["score"] > 0.5 else "worse" for row in rows
    ]


def test_a_match_and_its_mirror_image_are_one_test():
    world = World(2, [0.1, 0], rivalry=0)
    for seed in range(40):
        first, second = world.arena(seed, games=2000)["matches"]
        assert (first["verdict"] == "better") == (second["verdict"] == "worse")
        assert (first["verdict"] == "better") == (first["low"] > 0.5)


def test_holms_method_steps_down_through_the_sorted_p_values():
    rng = np.random.default_rng(0)
    for p_values in rng.random((200, 6)) ** 3 / 10:
        order = np.argsort(p_values)
        expected = np.logical_and.accumulate(p_values[order] <= 0.05 / np.arange(6, 0, -1))
        rejected = holm([lambda tail, p=p: p <= 2 * tail for p in p_values])
        assert np.array(rejected)[order].tolist() == expected.tolist()


def test_tables_that_were_not_played_widen_an_interval_only_by_their_share():
    rows = World(2, [0, 6, 6, 6], rivalry=0).arena(tables=4, games=2000)["matches"]
    assert rows[0]["games"] == 2 * 2000
    assert rows[0]["score"] < 0.01
    assert 1 / 3 < rows[0]["high"] < 0.34
    assert rows[0]["verdict"] == "worse"


def test_a_drawn_table_tells_a_rating_at_least_as_much_as_one_game():
    pairs = [(0, 1), (1, 2), (2, 3), (3, 0)]
    drawn = [ratings.TableResult(pair, (0.9, 0.1), 1000, 1000) for pair in pairs]
    as_games = [ratings.TableResult(pair, (0.5, 0.5), 1000, 1) for pair in pairs]
    margin = ratings.fit(drawn, 4, unplayed=1 / 3).margin(0)
    assert margin == pytest.approx(ratings.fit(as_games, 4).margin(0), rel=0.01)


@pytest.mark.parametrize("played", [1, 2, 3, 5])
@pytest.mark.parametrize("easy", [0, 1, 3])
def test_the_interval_holds_whichever_tables_are_drawn(played, easy):
    scores = np.array([0.99] * easy + [0.003] * (6 - easy))
    held = []
    for drawn in itertools.combinations(scores, played):
        exact = Estimate(*[np.mean(drawn)] * 3)
        _, low, high = widened_for_tables(exact, drawn, 1 - played / 6, [0.003, 0.997])
        assert high - low < 1
        held.append(low - 1e-9 <= scores.mean() <= high + 1e-9)
    assert np.mean(held) >= 0.95


@pytest.mark.parametrize("games", [2, 10, 40])
def test_a_rating_holds_for_every_true_score_and_a_rout_is_no_noise(games):
    fits = [
        ratings.fit([ratings.TableResult((0, 1), (k / games, 1 - k / games), games, games)], 2)
        for k in range(games + 1)
    ]
    low, high = np.transpose([fit.interval(0) for fit in fits])
    for truth in np.linspace(-1000, 1000, 81):
        odds = binom.pmf(np.arange(games + 1), games, 1 / (1 + 10 ** (-truth / 400)))
        assert odds[(low <= truth) & (truth <= high)].sum() >= 0.95
    assert (low[-1] > 0) == (games > 2)


@pytest.mark.parametrize("games", [3, 600])
def test_the_seats_of_an_agent_against_itself(games):
    world = World(3, [0])
    truth = np.array(world.arena(exact=True)["matches"][0]["by_seat"])
    rows = [world.arena(seed, games=games)["matches"][0] for seed in range(200)]
    held = np.mean([(row["by_seat_low"] <= truth) & (truth <= row["by_seat_high"]) for row in rows])
    assert 0.93 <= held <= (0.98 if games > 100 else 1)


@pytest.mark.parametrize("games", [3, 6, 15, 150])
def test_scores_and_ratings_with_luck_taken_out(games):
    names, size = ("heuristic", "greedy", "greedy"), 150 * games
    luck, lineup = Luck(luck_judge(SHORT), size), [agents.make(name, SHORT) for name in names]
    played = play_block(SHORT, lineup, Block(0, 0, size), listeners=[luck])
    truth = np.mean([training.exact_scores(SHORT, np.roll(names, seat))[seat] for seat in range(3)])
    seats, plain, held = played.seats_of(0), scores_of(played.rewards), []
    for rows in np.arange(size).reshape(-1, games):
        tallies = (
            Tally.of(scores[rows, seats[rows]], seats[rows], 3)
            for scores in (plain, plain - luck.total)
        )
        standing = SampledStanding(*tallies, Counts())
        score, low, high = standing.estimate()
        fit = ratings.fit(
            [ratings.TableResult((0, 1), (score, 1 - score), games, standing.effective_games)], 2
        )
        least, most = fit.interval(0)
        held.append([low <= truth <= high, least <= 400 * np.log10(truth / (1 - truth)) <= most])
    assert np.mean(held, axis=0).min() >= 0.92


@pytest.mark.parametrize(("players", "listed"), [(2, 5), (3, 3), (3, 6), (4, 6)])
def test_tables_differ_and_are_balanced_in_agents_and_orders(players, listed):
    for wanted in range(math.ceil(listed / players), math.comb(listed, players) + 3):
        matches = schedule.mixed_tables(
            ArenaSettings(tables=wanted, games=50, seed=wanted), players, listed
        ).matches
        assert len({frozenset(match.lineups[0]) for match in matches}) == min(
            wanted, math.comb(listed, players)
        )
        assert (
            np.ptp(np.bincount(np.ravel([match.lineups[0] for match in matches]), minlength=listed))
            <= 1
        )
        assert sum(match.games * len(match.lineups) for match in matches) >= 50 * wanted
        for match in matches:
            seatings = [lineup[k:] + lineup[:k] for lineup in match.lineups for k in range(players)]
            assert sorted(seatings) == list(itertools.permutations(match.lineups[0]))


def test_orders_that_are_too_many_to_play_are_drawn_and_the_intervals_cover_the_draw():
    world = World(6, [1, 0, 0, 0, 0, 0], rivalry=1)
    truth = np.mean(
        [world._chances((0, *rest))[0][:, 0] for rest in itertools.permutations(range(1, 6))]
    )
    rows = [world.arena(seed, tables=8, exact=True)["matches"][0] for seed in range(40)]
    assert np.mean([row["low"] < truth < row["high"] for row in rows]) >= 0.9
