"""`tree_search` against the solver, against its papers' formulas, and with bad input."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import agents
import envs
from agents.agent import softmax
from agents.exact.solution import equilibrium
from agents.search import tree
from agents.search.selection import halving_visits
from envs import UsageError
from tests.envs.outside_pig import Pig
from tests.envs.variants import assert_same, only
from tests.envs.wide_game import Wide
from tests.tools import FLEAS, FLIES, SHORT, midgame

both_methods = pytest.mark.parametrize("method", ["gumbel", "puct"])


def choices_of(game, size):
    positions = midgame(game, size)
    return positions[game.action_masks(positions).sum(axis=1) > 1]


def flat(game, values=None):
    """Return an evaluator with flat priors, and with flat values unless a function gives them."""

    def evaluate(positions):
        even = np.full((len(positions), game.num_players), 1 / game.num_players)
        return np.zeros((len(positions), game.num_actions)), values(positions) if values else even

    return evaluate


def arbitrary(game):
    """Return an evaluator whose answers depend on each position alone, whatever the batch."""
    table = np.random.default_rng(0).integers(
        100, size=(game.dtype.itemsize, game.num_actions + game.num_players)
    )

    def evaluate(positions):
        assert not game.status(positions).is_terminal.any()
        outputs = np.sin(positions.view(np.uint8).reshape(len(positions), -1) @ table)
        return outputs[:, : game.num_actions], softmax(outputs[:, game.num_actions :])

    return evaluate


def exact_losses(game, positions):
    """Return what each action (N, A) costs its player by the solver; NaN where illegal."""
    choices, scores = (
        equilibrium(game).search.choices(positions),
        np.full((len(positions), game.num_actions), np.nan),
    )
    scores[choices.expansion.parent, choices.expansion.move] = choices.mover_values
    return np.nanmax(scores, axis=1, keepdims=True) - scores


def at(table, actions):
    return table[np.arange(len(actions)), actions]


def assert_sound_with_exact_values(game, method, share):
    positions, evaluate = choices_of(game, 300), flat(game, equilibrium(game).search.values)
    losses = exact_losses(game, positions)
    found = agents.tree_search(game, positions, evaluate, 512, method)
    assert at(losses, found.action).mean() < share * np.nanmean(losses, axis=1).mean()


def assert_gumbel_improves_on_its_prior(game, simulations, noise):
    positions, values = choices_of(game, 2000), equilibrium(game).search.values
    losses, masks = exact_losses(game, positions), game.action_masks(positions)
    for evaluate in (flat(game, values), lambda some: (arbitrary(game)(some)[0], values(some))):
        prior = softmax(np.where(masks, evaluate(positions)[0], -np.inf))
        found = agents.tree_search(game, positions, evaluate, simulations, noise=noise)
        assert at(losses, found.action).mean() < np.nansum(prior * losses, axis=1).mean()
        assert np.nansum(found.policy * losses) < np.nansum(prior * losses)


@both_methods
def test_with_exact_values_it_loses_a_small_share_of_what_random_choices_lose(method):
    assert_sound_with_exact_values(FLEAS, method, 0.5)


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.parametrize("simulations", [2, 16])
def test_gumbel_improves_on_its_prior(simulations, noise):
    assert_gumbel_improves_on_its_prior(SHORT, simulations, noise)


@both_methods
def test_with_flat_values_every_seats_value_approaches_the_exact_one(method):
    game = envs.make_game("floh_am_po", road_tiles=1)
    positions = midgame(game, 90)
    exact = equilibrium(game).search.values(positions)
    few, some, many = (
        np.abs(agents.tree_search(game, positions, flat(game), n, method).values - exact).mean(
            axis=0
        )
        for n in (4, 64, 2048)
    )
    assert (many < some).all()
    assert (some < few).all()
    assert (many < 0.02).all()


def test_outcomes_count_with_their_true_probabilities():
    """Throwing wins unless the die shows 1, after which the evaluator knows that the rival wins."""
    game = Pig(target=10)
    root = game.pack(
        [game.position({"player": 0, "winner": -1, "throwing": 0, "stake": 0, "banks": [9, 0]})]
    )
    evaluate = flat(game, lambda positions: np.tile([0.0, 1.0], (len(positions), 1)))
    assert agents.tree_search(game, root, evaluate, 12).values[0] == pytest.approx([5 / 6, 1 / 6])


@both_methods
@pytest.mark.parametrize("simulations", [1, 2, 37])
@pytest.mark.parametrize("game", [FLIES, FLEAS, Pig(target=10)], ids=["flies", "fleas", "pig"])
def test_the_result_keeps_its_contract(game, simulations, method):
    positions, calls = midgame(game, 90), []
    masks, before = game.action_masks(positions), positions.tobytes()

    def evaluate(some):
        answer = arbitrary(game)(some)
        calls.append(len(some))
        some.view(np.uint8)[:] = 255  # They are the evaluator's own.
        return answer

    found = agents.tree_search(game, positions, evaluate, simulations, method, noise=True)
    assert len(calls) <= simulations + 1
    assert positions.tobytes() == before
    assert (
        at(found.visits, found.action) >= (1 if method == "puct" else found.visits.max(axis=1))
    ).all()
    assert (found.visits.sum(axis=1) == simulations).all()
    assert found.policy.sum(axis=1) == pytest.approx(1)
    assert not found.policy[~masks].any()
    assert not found.visits[~masks].any()
    assert (np.isnan(found.action_values) == (found.visits == 0)).all()
    assert found.values.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_gumbels_policy_is_the_papers_formula():
    positions, evaluate = choices_of(FLIES, 90), arbitrary(FLIES)
    found = agents.tree_search(FLIES, positions, evaluate, 5, noise=True)
    logits, values = evaluate(positions)
    logits = np.where(FLIES.action_masks(positions), logits, -np.inf)
    tried = softmax(logits) * (found.visits > 0)
    mixed = (
        at(values, positions["player"])
        + 5 * np.nansum(tried * found.action_values, 1) / tried.sum(1)
    ) / 6
    completed = np.where(found.visits > 0, found.action_values, mixed[:, None])
    expected = softmax(logits + (50 + found.visits.max(axis=1, keepdims=True)) * completed)
    assert found.policy == pytest.approx(expected, abs=1e-4)


def test_sequential_halving_gives_each_phase_the_same_budget():
    assert [halving_visits(8, n, 24) for n in range(24)] == [0] * 8 + [1] * 4 + [2] * 4 + [
        3,
        3,
        4,
        4,
        5,
        5,
        6,
        6,
    ]


@pytest.mark.parametrize(("logit", "noise"), [(1.0, True), (0.0, False)])
def test_one_gumbel_simulation_samples_the_prior_and_breaks_ties_fairly(logit, noise):
    positions = choices_of(FLIES, 20)[:1].repeat(5000)  # More than one batch.
    logits = logit * np.sin(np.arange(FLIES.num_actions))

    def evaluate(some):
        return np.broadcast_to(logits, (len(some), len(logits))), flat(FLIES)(some)[1]

    actions = agents.tree_search(FLIES, positions, evaluate, 1, noise=noise).action
    prior = softmax(np.where(FLIES.action_masks(positions[:1]), logits, -np.inf))[0]
    assert np.bincount(actions, minlength=len(logits)) / 5000 == pytest.approx(prior, abs=0.025)
    assert (actions[:904] != actions[4096:]).any()


def test_puct_follows_its_prior_and_dirichlet_noise_varies_it():
    game = Wide()
    positions, logits = game.pack([game.start()] * 50), np.full((50, 150), -np.inf)
    logits[:, [7, 70]] = np.log([0.75, 0.25])  # Both lose, as the evaluator expects.

    def visits(noise):
        return agents.tree_search(
            game, positions, lambda _: (logits, [[0, 1]] * 50), 40, "puct", noise
        ).visits

    assert visits(False)[:, [7, 70]] == pytest.approx(np.tile([30, 10], (50, 1)), abs=1)
    assert len(np.unique(visits(True), axis=0)) > 25


@both_methods
def test_it_finds_the_win_in_a_game_with_many_actions_and_no_chance(method):
    game = Wide()
    found = agents.tree_search(game, game.pack([game.start()]), flat(game), 100, method)
    assert (found.action[0], found.action_values[0, 147], np.nanmin(found.action_values)) == (
        147,
        1,
        0,
    )


def test_a_draw_is_worth_an_equal_share():
    game = envs.make_game("fliegenschmaus", flies=1, deck=only(swatter=2))
    ((swatter, _),) = game.start().chance_outcomes()
    position = game.start().child(swatter).child(3)
    position = (
        position.child(position.legal_actions()[0]).child(swatter).child(4)
    )  # Two swatters make a wall.
    evaluate = flat(game, lambda positions: np.tile([1.0, 0.0], (len(positions), 1)))
    assert agents.tree_search(game, game.pack([position]), evaluate, 4).values[0] == pytest.approx(
        [0.5, 0.5]
    )


@both_methods
def test_a_roots_result_depends_on_the_seed_and_its_place_alone(method):
    positions = choices_of(FLIES, 90)

    def search(seed, roots=positions):
        return agents.tree_search(FLIES, roots, arbitrary(FLIES), 40, method, True, seed)

    with ThreadPoolExecutor(3) as threads:
        first, again, other = threads.map(search, (1, 1, 2))
    assert_same(first, again)
    assert (first.visits != other.visits).any()
    assert_same([field[:7] for field in first], search(1, positions[:7]))


def test_a_search_that_is_used_again_forgets_its_trees():
    positions, evaluate, search = (
        choices_of(FLIES, 90),
        arbitrary(FLIES),
        tree.TreeSearch(FLIES, 20),
    )
    for roots in (positions[30:40], positions, positions[:5]):
        found, chosen_values = search.run(roots, evaluate, True, 3)
        assert_same(
            (found, chosen_values), tree.TreeSearch(FLIES, 20).run(roots, evaluate, True, 3)
        )
        assert at(chosen_values, roots["player"]) == pytest.approx(
            at(found.action_values, found.action)
        )


def test_an_empty_batch_needs_no_evaluation():
    def evaluate(positions):
        raise AssertionError

    found = agents.tree_search(FLIES, FLIES.pack([]), evaluate)
    assert [field.shape for field in found] == [(0,), (0, 44), (0, 44), (0, 44), (0, 2)]
    assert agents.from_evaluator(evaluate, FLIES).act(FLIES.pack([])).shape == (0,)


def test_memory_is_in_proportion_to_roots_times_simulations():
    def peak(roots, simulations):
        positions = midgame(FLIES, roots)
        tracemalloc.start()
        agents.tree_search(FLIES, positions, flat(FLIES), simulations)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / (roots * simulations)

    peak(1, 1)
    assert peak(200, 200) == pytest.approx(peak(100, 50), rel=0.2)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 1e300])
def test_logits_are_ignored_where_illegal_and_at_chance(junk):
    positions, clean = midgame(FLIES, 30), arbitrary(FLIES)

    def dirty(some):
        logits, values = clean(some)
        return np.where(FLIES.action_masks(some), logits, junk), values

    assert_same(
        agents.tree_search(FLIES, positions, dirty), agents.tree_search(FLIES, positions, clean)
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda logits, values: values, "must return a pair"),
        (lambda logits, values: (values, logits), r"logits must have shape \(\d+, 44\)"),
        (lambda logits, values: (logits[1:], values), "logits must have shape"),
        (lambda logits, values: (logits, values[:, 0]), r"values must have shape \(\d+, 2\)"),
        (lambda logits, values: (None, values), "logits must be real numbers"),
        (lambda logits, values: (logits * np.nan, values), "logits hold NaN"),
        (lambda logits, values: (logits + np.inf, values), "logits are infinite"),
        (lambda logits, values: (logits - np.inf, values), "logits are infinite"),
        (lambda logits, values: (logits, values * [1, np.nan]), "values hold NaN"),
        (
            lambda logits, values: (logits, values - 0.6),
            "values must be expected scores from 0 to 1",
        ),
        (
            lambda logits, values: (logits, values + 0.6),
            "values must be expected scores from 0 to 1",
        ),
    ],
)
@pytest.mark.parametrize("good_calls", [0, 1])
def test_a_bad_answer_is_refused_by_name(spoil, words, good_calls):
    calls = iter(range(100))

    def evaluate(some):
        return flat(FLIES)(some) if next(calls) < good_calls else spoil(*flat(FLIES)(some))

    with pytest.raises(UsageError, match=f"the evaluator.*{words}"):
        agents.tree_search(FLIES, midgame(FLIES, 30), evaluate)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"simulations": 0}, "simulations must be"),
        ({"simulations": 10**30}, "memory"),
        ({"simulations": 10**6}, "1,000,000 simulations for 30 positions need .* memory"),
        ({"method": "uct"}, "Did you mean 'puct'"),
        ({"noise": 0.25}, "noise must be"),
        ({"seed": -1}, "seed must be"),
        ({"game": "fliegenschmaus"}, "expected a game"),
        ({"evaluate": None}, "needs a function"),
        ({"positions": [FLIES.start()]}, "expected packed positions"),
        ({"positions": FLIES.pack([FLIES.start()])}, "position 0 awaits chance"),
    ],
)
def test_bad_arguments_are_refused_before_any_evaluation(arguments, words):
    def evaluate(positions):
        raise AssertionError

    with pytest.raises(UsageError, match=words):
        agents.tree_search(
            **{"game": FLIES, "positions": midgame(FLIES, 30), "evaluate": evaluate} | arguments
        )


def test_a_finished_root_is_refused():
    game = Wide()
    with pytest.raises(UsageError, match="position 1 is over"):
        agents.tree_search(game, game.pack([game.start(), game.start().child(0)]), flat(game))


@both_methods
def test_an_agent_from_an_evaluator_keeps_the_rules_and_plays_well(method, monkeypatch):
    monkeypatch.setattr(tree.TreeSearchAgent, "_MAX_SEARCH_BYTES", 10**6)  # It must split.
    agent = agents.from_evaluator(flat(SHORT, equilibrium(SHORT).search.values), SHORT, 8, method)
    positions = midgame(SHORT, 400)
    losses, actions = exact_losses(SHORT, positions), agent.act(positions)
    assert at(losses, actions).mean() < np.nanmean(losses, axis=1).mean() / 5


def even(positions):
    return flat(FLIES)(positions)


def test_an_agent_travels_with_its_dice_and_without_its_trees():
    agent, positions = agents.from_evaluator(even, FLIES), choices_of(FLIES, 90)
    agent.act(positions)
    sent = pickle.dumps(agent)
    assert len(sent) < 2000
    assert (pickle.loads(sent).act(positions) == agent.act(positions)).all()


def test_an_agent_draws_new_dice_for_each_call():
    agent, positions = agents.from_evaluator(flat(FLIES), FLIES, 4), choices_of(FLIES, 90)
    assert (agent.act(positions) != agent.act(positions)).any()


@both_methods
def test_with_exact_values_it_loses_under_a_tenth_of_what_random_choices_lose_with_one_fly(
    one_fly, method
):
    assert_sound_with_exact_values(one_fly, method, 0.1)


@pytest.mark.parametrize("noise", [False, True])
def test_gumbel_improves_on_its_prior_at_two_simulations_with_one_fly(one_fly, noise):
    assert_gumbel_improves_on_its_prior(one_fly, 2, noise)


def test_tensors_that_carry_gradients_are_taken_and_the_result_prints_short():
    import torch

    def evaluate(positions):
        return torch.zeros(len(positions), SHORT.num_actions, requires_grad=True), torch.full(
            (len(positions), 3), 1 / 3
        )

    found = agents.tree_search(SHORT, midgame(SHORT), evaluate, simulations=2)
    assert (found.visits.sum(axis=1) == 2).all()
    assert len(repr(found)) < 400


def _flat(positions):
    return np.zeros((len(positions), FLIES.num_actions)), np.full((len(positions), 2), 0.5)


@pytest.mark.parametrize("simulations", [1, 7, 10])
def test_puct_breaks_ties_fairly(simulations):
    roots = FLIES.pack([FLIES.start().child(10)] * 2100)
    counts = np.bincount(agents.tree_search(FLIES, roots, _flat, simulations, "puct").action)
    assert 230 < counts.min() <= counts.max() < 370


def test_puct_with_noise_samples_its_action_from_the_visits():
    found = agents.tree_search(
        FLIES, FLIES.pack([FLIES.start().child(10)] * 4000), _flat, 12, "puct", noise=True
    )
    chosen = found.policy[np.arange(4000), found.action]
    assert chosen.min() > 0
    assert chosen.mean() == pytest.approx((found.policy**2).sum(axis=1).mean(), abs=0.005)
