"""The compiled rules against their plain twins, move by move."""

import random

import pytest

from tests.envs.variants import TWINS, built_in_variants, over


def lockstep(game, moves):
    """Play whole games until `moves` moves are made, comparing every position.

    Return the last position of each game.
    """
    twin, options, rng, ends = TWINS[game.name], game.options, random.Random(0), []
    while moves > 0:
        position, state = game.start(), twin.start(**options)
        while True:
            outcomes, actions = twin.outcomes(state, **options), twin.actions(state)
            assert position.to_dict() == state
            assert position.legal_actions() == actions, state
            assert position.chance_outcomes() == outcomes, state
            if state["phase"] == "over":
                break
            move = rng.choice(actions or [outcome for outcome, _ in outcomes])
            position, state, moves = (
                position.child(move),
                twin.child(state, move, **options),
                moves - 1,
            )
        assert position.is_terminal
        assert position.rewards().tolist() == pytest.approx(twin.rewards(state))
        assert game.position(state) == position
        ends.append(state)
    return ends


@built_in_variants
def test_rules_match_the_twin(game):
    assert len({end["winner"] for end in lockstep(game, 2500)}) > 1


@over("flies2-walls", "flies4-walls")
def test_locks_match_the_twin(game):
    draws = [end["winner"] is None for end in lockstep(game, 8000)]
    assert 20 < sum(draws) < len(draws) - 5
