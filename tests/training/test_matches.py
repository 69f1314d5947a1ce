import numpy as np
import pytest

import agents
import envs
import training
from agents.exact.solution import equilibrium
from agents.scores import scores_of
from agents.search.expectimax import Search
from envs import UsageError
from tests.envs.outside_pig import Pig
from tests.tools import FLEAS, FLIES, SHORT
from training.evaluation import ratings
from training.evaluation.luck import Luck
from training.evaluation.matches import Block, play_block
from training.evaluation.statistics import Tally


@pytest.mark.parametrize(
    ("players", "draws", "length", "score"),
    [(2, 0.023, 86.3, 0.926), (3, 0.060, 110.7, 0.814), (4, 0.100, 129.1, 0.699)],
)
def test_the_figures_of_an_independent_implementation(players, draws, length, score):
    game = envs.make_game("fliegenschmaus", players=players)
    alone = training.play_games(game, ["random"] * players, 12_000)
    assert (~alone.rewards.any(axis=1)).mean() == pytest.approx(draws, abs=0.009)
    assert alone.length.mean() == pytest.approx(length, abs=1)
    assert alone.score == pytest.approx(1 / players, abs=0.015)
    match = training.play_games(game, ["heuristic", *["greedy"] * (players - 1)], 6000)
    assert match.score[0] == pytest.approx(score, abs=0.018)


@pytest.mark.parametrize("game", [FLEAS, Pig(target=20)], ids=repr)
def test_results_are_what_the_recorded_moves_give(game):
    players = game.num_players
    result = training.play_games(
        game, ["mcts:simulations=5", *["random"] * (players - 1)], 6 * players, record=True
    )
    for moves, rewards, length in zip(result.moves, result.rewards, result.length, strict=True):
        *positions, end = game.replay(moves)
        assert end.is_terminal
        assert (end.rewards() == rewards).all()
        assert sum(not position.is_chance for position in positions) == length
    for index in range(players):
        assert (result.seating == index).sum(axis=0).tolist() == [6] * players
        assert result.score[index] == pytest.approx(
            scores_of(result.rewards)[result.seating == index].mean()
        )


def test_a_result_prints_short():
    result = training.play_games(SHORT, ["random"] * 3, 3e2, record=True)
    assert len(repr(result)) < 200
    assert all(words in repr(result) for words in ("300 games", f"{result.high[2]:.3f}"))


def test_seeds_replay_and_blocks_differ():
    a, b, c = (
        training.play_games(FLEAS, ["random"] * 3, 8190, seed=seed).length for seed in (1, 1, 2)
    )
    assert (a == b).all()
    assert (a != c).any()
    assert (a[:4095] != a[4095:]).any()


def test_a_game_that_never_ends_is_cut_off_as_a_draw():
    game = envs.make_game("fliegenschmaus", flies=2, deck={"swatter": 99, "brush": 99})

    # A fly that can land on a swatter does so, for ever.
    def stall(observations, masks):
        swatters = observations[
            :, [game.observation_names.index(f"pad {pad} swatter") for pad in range(1, 8)]
        ]
        liking = np.ones(masks.shape)
        liking[:, 28:42] += 1e9 * np.pad(swatters, ((0, 0), (0, 1)))[:, (np.arange(14) + 1) // 2]
        liking[:, 1] = 1e9
        return (liking * masks).argmax(axis=1)

    result = training.play_games(game, [agents.from_policy(stall, game)] * 2, 20)
    assert result.truncated.any()
    assert (result.length[result.truncated] == 1000).all()
    assert not result.rewards[result.truncated].any()


@pytest.mark.parametrize(
    ("lineup", "games", "complaint"),
    [(["random"], 2, "each of the 2 seats"), ("random", 2, "lineup"), (["random"] * 2, 0, "games")],
)
def test_bad_arguments(lineup, games, complaint):
    with pytest.raises(UsageError, match=complaint):
        training.play_games(FLIES, lineup, games)


@pytest.mark.parametrize(
    ("odds", "games", "most"),
    [((0.9, 0.1), 1000, 0.97), ((0.45, 0.32, 0.23), 600, 0.97), ((0.99, 0.98), 10, 1)],
)
def test_intervals_hold_the_truth_nineteen_times_in_twenty(odds, games, most):
    rng, seats = np.random.default_rng(0), np.arange(games) % len(odds)
    found = [
        Tally.of(1.0 * (rng.random(games) < np.take(odds, seats)), seats, len(odds)).estimate()
        for _ in range(2000)
    ]
    assert 0.94 <= np.mean([low <= np.mean(odds) <= high for _, low, high in found]) <= most


def test_intervals_stay_honest_when_all_games_end_alike():
    seats = np.arange(10) % 2
    assert Tally.of(np.ones(10), seats, 2).estimate() == pytest.approx((1, 0.025**0.1, 1))
    assert Tally.of(np.zeros(10), seats, 2).estimate() == pytest.approx((0, 0, 1 - 0.025**0.1))
    assert Tally.of(np.full(10, 0.5), seats, 2).estimate().low < 0.35


def test_luck_has_mean_zero_by_any_values_and_good_ones_remove_the_noise():
    lineup, block = (
        [agents.make(name, SHORT) for name in ("random", "heuristic", "heuristic")],
        Block(0, 0, 4095),
    )
    arbitrary = Search(
        SHORT, lambda positions: np.sin(positions["tiles"] + positions["fleas"][:, :3]), depth=0
    )
    good, poor = Luck(equilibrium(SHORT).search, 4095), Luck(arbitrary, 4095)
    games = play_block(SHORT, lineup, block, listeners=[good, poor])
    for luck in (good, poor):
        assert (np.abs(luck.total.mean(axis=0)) < 3.5 * luck.total.std(axis=0) / 64).all()
    assert (
        games.tally(0, scores_of(games.rewards) - good.total).variance
        < games.tally(0).variance / 10
    )


def test_ratings_recover_the_strengths_behind_the_scores():
    strengths = np.array([4.0, 2.0, 1.0, 1.0])
    lineups = [(0, 1, 1), (1, 3, 3), (0, 2, 3)]
    tables = [
        ratings.TableResult(k, strengths[list(k)] / strengths[list(k)].sum(), 1e9, np.inf)
        for k in lineups
    ]
    fit = ratings.fit(tables, 4)
    assert fit.elo == pytest.approx(400 * np.log10(strengths), abs=1e-3)
    assert fit.margin(0) == 0


def test_ratings_stay_finite_and_their_intervals_hold():
    assert 400 < ratings.fit([ratings.TableResult((0, 1), (1, 0), 1000, 1000)], 2).elo[0] < 2000
    rng, held = np.random.default_rng(0), []
    for wins in rng.binomial(300, 0.5, 400) / 300:
        fit = ratings.fit(
            [ratings.TableResult((0, 1, 1), (wins, (1 - wins) / 2, (1 - wins) / 2), 300, 300)], 2
        )
        held.append(abs(fit.elo[0] - 400 * np.log10(2)) < fit.margin(0))
    assert 0.92 < np.mean(held) < 0.98
