import functools
import tracemalloc

import numpy as np
import pytest

import agents
import envs
import training
from agents.exact.solution import equilibrium
from agents.networks.learned import value_search
from agents.scores import scores_of
from agents.search import expectimax
from agents.search.expectimax import Pruning, Search
from agents.search.selective import ReplySearch, SelectiveSearch
from tests.envs.outside_pig import Pig
from tests.tools import FLEAS, FLIES, SHORT, midgame, random_weights


def plain_expectimax(game, leaves, width, margin):
    """The same search, one position at a time."""

    def leaf(position):
        return (
            scores_of(position.rewards())
            if position.is_terminal
            else leaves(game.pack([position]))[0]
        )

    @functools.cache
    def value(position, turns):
        if position.is_terminal or turns == 0:
            return leaf(position)

        def onward(child):
            return value(child, turns - (child.is_chance or child.player != position.player))

        if position.is_chance:
            return sum(
                odds * onward(position.child(outcome))
                for outcome, odds in position.chance_outcomes()
            )
        children = [position.child(action) for action in position.legal_actions()]
        children = sorted(children, key=lambda child: -leaf(child)[position.player])[:width]
        children = [
            c
            for c in children
            if leaf(c)[position.player] >= leaf(children[0])[position.player] - (margin or 1)
        ]
        return max(map(onward, children), key=lambda values: values[position.player])

    return value


@pytest.mark.parametrize(
    ("game", "depth", "pruning"),
    [
        (FLIES, 1, ()),
        (FLIES, 2, (2,)),
        (FLIES, 2, (3, 0.1)),
        (FLEAS, 2, ()),
        (Pig(target=10), 4, ()),
    ],
)
def test_batched_search_matches_a_plain_one(game, depth, pruning, monkeypatch):
    pruning = Pruning(*pruning)
    monkeypatch.setattr(expectimax, "_CHUNK", 7)
    table = np.random.default_rng(0).random((*game.observation_shape, game.num_players))

    def leaves(positions):
        return np.sin(game.observe(positions, 0) @ table * 10) / 3 + 0.5

    positions, plain = midgame(game, 90)[::9].copy(), plain_expectimax(game, leaves, *pruning)
    expected = [plain(game.unpack(record), depth) for record in positions]
    assert Search(game, leaves, depth, pruning).values(positions) == pytest.approx(
        np.array(expected)
    )


def plain_selective_action(game, evaluate, position, width, doubt):
    """What SelectiveSearch plays, worked out for one position."""
    me = position.player

    def judge(end):
        return scores_of(end.rewards()) if end.is_terminal else evaluate(game.pack([end]))[1][0]

    def best_end(at):
        if at.is_terminal or at.is_chance or at.player != me:
            return at
        return max(
            (best_end(at.child(action)) for action in at.legal_actions()),
            key=lambda end: judge(end)[me],
        )

    def reply(at):
        if at.is_terminal or at.is_chance:
            return judge(at)
        logits, legal = evaluate(game.pack([at]))[0][0], list(at.legal_actions())
        found = np.array(
            [
                judge(at.child(action))
                for action in legal
                if logits[action] >= logits[legal].max() - 3.5
            ]
        )
        return found[found[:, at.player] >= found[:, at.player].max() - 0.01].mean(axis=0)

    def closer(end):
        return (
            sum(p * reply(end.child(card)) for card, p in end.chance_outcomes())
            if end.is_chance
            else reply(end)
        )

    found = {action: judge(position.child(action)) for action in position.legal_actions()}
    distinct = {values[me]: action for action, values in reversed(found.items())}
    ends = {
        distinct[own]: best_end(position.child(distinct[own]))
        for own in sorted(distinct, reverse=True)[:width]
    }
    least = (
        max(judge(end)[me] for end in ends.values())
        - doubt * np.var(list(found.values()), axis=0).sum()
    )
    close = sorted(action for action, end in ends.items() if judge(end)[me] >= least)
    return max(close, key=lambda action: closer(ends[action])[me])


@pytest.mark.parametrize(
    "game", [FLIES, envs.make_game("fliegenschmaus", players=4, deck={"red": 0})]
)
def test_selective_search_matches_a_plain_one(game):
    table = np.random.default_rng(0).random(
        (*game.observation_shape, game.num_actions + game.num_players)
    )

    def evaluate(positions):
        noise = np.sin((game.observe(positions, 0)[:, :, None] * table).sum(axis=1) * 10)
        return noise[:, : game.num_actions] * 4, noise[:, game.num_actions :] / 3 + 0.5

    def leaves(positions):
        return evaluate(positions)[1]

    positions, played = midgame(game, 120)[::4].copy(), []
    for width, doubt in [(44, 0), (3, 0), (3, 1)]:
        search = SelectiveSearch(game, leaves, width, doubt, ReplySearch(game, leaves, evaluate))
        played.append(expectimax.SearchAgent(search).act(positions).tolist())
        assert played[-1] == [
            plain_selective_action(game, evaluate, game.unpack(s), width, doubt) for s in positions
        ]
    assert (
        played[2]
        != played[1]
        != played[0]
        == agents.from_values(leaves, game).act(positions).tolist()
    )


def test_deep_expectimax_agrees_with_the_solver_whatever_its_network():
    positions = midgame(SHORT, 30)
    exact = equilibrium(SHORT).search.choices(positions).mover_values
    errors = [
        np.abs(
            value_search(random_weights("value", SHORT), SHORT, depth)
            .choices(positions)
            .mover_values
            - exact
        ).mean()
        for depth in (1, 9)
    ]
    assert errors[0] > 0.1
    assert errors[1] < 1e-3


def test_search_memory_does_not_grow_with_the_positions():
    agent, peaks = agents.make("expectimax", FLIES), []
    for size in (5000, 15_000):
        positions = midgame(FLIES, size)
        tracemalloc.start()
        agent.act(positions)
        peaks.append(tracemalloc.get_traced_memory()[1] - size * 44 * 16)  # Less the probabilities.
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_mcts_gets_stronger_with_its_budget_and_beats_greedy():
    game = envs.make_game("fliegenschmaus", flies=2)
    weak, strong = (
        training.play_games(game, [f"mcts:simulations={n}", "greedy"], 200) for n in (3, 300)
    )
    assert weak.high[0] < 0.5 < strong.low[0]


def test_mcts_plays_for_its_own_seat_among_three():
    positions = midgame(SHORT, 400)
    positions = positions[SHORT.action_masks(positions).sum(axis=1) > 1]
    choices = equilibrium(SHORT).search.choices(positions)

    def regret(spec):
        played = (
            choices.expansion.move
            == agents.make(spec, SHORT).act(positions)[choices.expansion.parent]
        )
        return (choices.mover_values[choices.first_best()] - choices.mover_values[played]).mean()

    assert regret("mcts:simulations=3000") < regret("random") / 10


@pytest.mark.parametrize("budget", [{"depth": 1}, {"depth": 2, "width": 2, "margin": 0.05}])
def test_from_values_plays_as_expectimax_does_over_the_same_values(budget):
    positions, shipped = midgame(FLIES, 30), agents.make("expectimax", FLIES).search.leaves
    spec = "expectimax:" + ",".join(f"{key}={value}" for key, value in budget.items())
    own = agents.from_values(lambda some: shipped(some).tolist(), FLIES, **budget)
    assert (own.act(positions) == agents.make(spec, FLIES).act(positions)).all()


@pytest.mark.parametrize(
    ("values", "depth", "words"),
    [
        (lambda positions: np.zeros(len(positions)), 1, "values must have shape"),
        (lambda positions: np.full((len(positions), 2), np.nan), 1, "values hold NaN"),
        (lambda positions: np.full((len(positions), 2), -1), 1, "from 0 to 1"),
        ("value", 1, "needs a function"),
        (np.zeros, 9, "depth=9 would judge"),
    ],
)
def test_from_values_refuses_bad_input(values, depth, words):
    with pytest.raises(envs.UsageError, match=words):
        agents.from_values(values, FLIES, depth).act(midgame(FLIES, 30))
