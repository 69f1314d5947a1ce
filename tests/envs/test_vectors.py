"""Each vector operation does the same compiled as in Python, and touches only its own array."""

import numba
import numpy as np
import pytest

from envs.engine import lowest, ones, vectors


def use_all(records, where, out, answers):
    for i in range(len(records)):
        field, counts = records[i]["field"], records[i]["counts"]
        total = vectors.total(counts)
        holder = vectors.holder(counts, i * total // len(records))
        answers[i] = (
            vectors.places(field, -1),
            total,
            holder,
            int(vectors.outside(field, i % 2 - 2, i % 3)),
        )
        vectors.fill(field, where[i], -7)
        vectors.put_scaled(out[i], 1, field, i % len(field), 0.25)
        vectors.put(out[i], 20, out[0], 5)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 13), (1, 16), (2, 9), (4, 9), (7, 9)])
def test_compiled_and_plain_agree(shape):
    rng, size = np.random.default_rng(0), shape[0] * shape[1]
    dtype = np.dtype(
        [("before", "i1"), ("field", "i1", shape), ("counts", "i1", (size,)), ("after", "i1")]
    )
    records = rng.integers(-2, 2, 200 * dtype.itemsize, np.int8).view(dtype)
    records["counts"] = rng.multinomial(min(255, 30 * size), np.full(size, 1 / size), 200)
    given = (
        records,
        rng.integers(-(2**63), 2**63, 200),
        np.ones((200, 26), np.float32),
        np.zeros((200, 4), np.int64),
    )
    plain, compiled = ([array.copy() for array in given] for _ in range(2))
    use_all(*plain)
    numba.njit(use_all)(*compiled)
    assert [array.tobytes() for array in plain] == [array.tobytes() for array in compiled]


def test_bits_are_counted_and_found_in_the_whole_word():
    compiled = numba.njit(lambda word: (ones(word), lowest(word)))
    for word, expected in {0: (0, 64), 12: (2, 2), -1: (64, 0), -(2**63): (1, 63)}.items():
        assert compiled(word) == (ones(word), lowest(word)) == expected


def test_an_array_with_gaps_is_refused():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda out: vectors.put(out[::2], 0, out, 2))(np.zeros(8))


@pytest.mark.parametrize("number", [np.float32, np.int32])
def test_nonzero_lists_every_pattern_of_eight_entries(number):
    x = np.unpackbits(np.arange(256, dtype=np.uint8)).astype(number) * -3 + 0
    for nonzero in (vectors.nonzero, numba.njit(lambda *given: vectors.nonzero(*given))):
        for size in (0, 16, len(x)):
            count = nonzero(x, size, found := np.full(len(x) + 1, -1, np.int32))
            assert found[:count].tolist() == np.flatnonzero(x[:size]).tolist()
            assert (found[size:] == -1).all()


@pytest.mark.parametrize(("number", "entry"), [(np.float32, np.float32), (np.int32, np.int16)])
def test_add_rows_is_a_product_with_some_rows(number, entry):
    rng, block, rows = np.random.default_rng(0), vectors.BLOCK, np.array([4, 0, 2, 1], np.int32)
    matrix, factors = (
        rng.integers(-99, 99, (5, block)).astype(entry),
        rng.integers(-999, 999, 5).astype(number),
    )
    expected = np.pad(factors[rows[:3]] @ matrix[rows[:3]], 3) + 1
    for add_rows in (vectors.add_rows, numba.njit(lambda *given: vectors.add_rows(*given))):
        add_rows(sums := np.ones(block + 6, number), 3, matrix, factors, rows, 3)
        assert (sums == expected).all()
