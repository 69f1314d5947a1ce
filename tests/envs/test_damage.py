"""Damaged dicts and bytes give a valid position or a ValueError, and nothing else."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from envs import UsageError
from tests.envs.variants import TWINS, over, sample

games = over("flies2-walls", "flies2-endless", "flies4", "fleas3-advanced", "pig2")
seeded = settings(max_examples=120, derandomize=True, database=None, deadline=None)

words = st.sampled_from(["draw", "move", "over", "act", "swatter", "red", "brush", "", "\ud800"])
leaves = st.none() | st.booleans() | st.integers(-2, 5) | st.integers() | st.floats() | words
junk = (
    leaves
    | st.lists(leaves, max_size=3)
    | st.dictionaries(words | st.integers(0, 2), leaves, max_size=2)
)


def assert_playable(position):
    game = position.game
    assert game.position(position.to_dict()) == position
    assert str(position)
    children = game.expand(game.pack([position])).positions
    assert (len(children) == 0) == position.is_terminal
    seen = game.observe(
        np.concatenate([children, game.pack([position])])
    )  # This checks each of them too.
    assert 0 <= seen.min() <= seen.max() <= 1
    if game.name in TWINS:
        twin, state = TWINS[game.name], position.to_dict()
        moves = twin.actions(state) or [
            outcome for outcome, _ in twin.outcomes(state, **game.options)
        ]
        assert list(map(game.write_dict, children)) == [
            twin.child(state, move, **game.options) for move in moves
        ]


def damaged(value, data):
    """Replace or drop one part of `value`, at any depth."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 9)) == 9:
        return data.draw(junk)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.integers(0, 9)) == 9:
        del value[key]
    else:
        value[key] = damaged(value[key], data)
    return value


@games
@seeded
@given(data=st.data())
def test_a_damaged_dict(game, data):
    state = sample(game)[-data.draw(st.integers(1, 20))].to_dict()
    try:
        position = game.position(damaged(state, data))
    except UsageError:
        return
    assert_playable(position)


@games
@seeded
@given(data=st.data())
def test_damaged_or_random_bytes(game, data):
    size = game.dtype.itemsize
    raw = bytearray(bytes(sample(game)[-data.draw(st.integers(1, 20))]))
    patch = data.draw(
        st.sampled_from([b"\0", b"\1", b"\2", b"\xff"]) | st.binary(min_size=1, max_size=size)
    )
    at = data.draw(st.integers(0, size - len(patch)))
    raw[at : at + len(patch)] = patch
    try:
        position = game.unpack(np.frombuffer(raw, game.dtype)[0])
    except UsageError:
        return
    assert_playable(position)
