"""What seats see: in range, turned round for each, and with nothing lost that bears on play."""

import numpy as np
import pytest

import envs
from tests.envs.variants import assert_same, every_variant, over, sample
from tests.twins.fliegenschmaus import COLOURS, FLIGHTS

SEATS = ["me", "+1", "+2", "+3"]


def turned(game, state, observer):
    """Return the position with seats and their colours renamed, so that `observer` is seat 0."""
    players = game.num_players

    def seat(old):
        return old if old in (None, -1) else (old - observer) % players

    def card(name):
        if name not in FLIGHTS:
            return name
        colours = [COLOURS.index(colour) for colour in name.split("+")]
        return "+".join(COLOURS[c] for c in sorted(seat(c) if c < players else c for c in colours))

    def rows(old):
        return old[observer:] + old[:observer]

    rename = {
        "player": seat,
        "winner": seat,
        "flies": rows,
        "tiles": rows,
        "banks": rows,
        "card": card,
        "pads": lambda pads: [card(name) for name in pads],
        "deck": lambda deck: {card(name): count for name, count in deck.items()},
        "fleas": lambda fleas: [seat(dog) for dog in fleas],
    }
    return {key: rename[key](value) if key in rename else value for key, value in state.items()}


@every_variant
def test_observations_are_float32_from_0_to_1(game):
    packed = game.pack(sample(game))
    for seat in range(game.num_players):
        seen = game.observe(packed, seat)
        assert (seen.dtype, seen.shape) == (np.float32, (len(packed), *game.observation_shape))
        assert 0 <= seen.min() < seen.max() <= 1
        # Kernels write into memory that is not cleared, so an entry that they skip would be noise.
        dirty = np.full_like(seen, np.nan)
        assert_same(game.arrays.observe(packed, np.full(len(packed), seat), dirty), seen)


@over("flies2", "flies3", "flies4", "fleas2", "fleas3-advanced", "fleas4-long-advanced", "pig2")
def test_every_seat_sees_what_seat_0_would_see_in_its_place(game):
    for position in sample(game)[-60:]:
        for seat in range(1, game.num_players):
            mirror = game.position(turned(game, position.to_dict(), seat))
            assert_same(position.observation(seat), mirror.observation(0))
            assert (position.observation(seat) != position.observation(0)).any()


@every_variant
def test_positions_that_look_alike_play_alike(game):
    """An observation settles the legal actions, the reward, and the odds of each next one."""
    packed = game.expand(game.pack(sample(game))).positions
    children, status = game.expand(packed), game.status(packed)
    futures = [{} for _ in packed]
    after = game.observe(children.positions, status.player[children.parent])
    for parent, move, odds, seen in zip(
        children.parent, children.move, children.probability, after, strict=True
    ):
        key = (None if status.is_chance[parent] else move, seen.tobytes())
        futures[parent][key] = futures[parent].get(key, 0) + odds
    known = {}
    rewards = status.rewards[np.arange(len(packed)), status.player]
    for seen, future, reward in zip(game.observe(packed), futures, rewards, strict=True):
        play = {key: round(odds, 9) for key, odds in future.items()}, reward
        assert known.setdefault(seen.tobytes(), play) == play
    assert len(known) < len(packed)


def entries(position, seat):
    return dict(
        zip(position.game.observation_names, position.observation(seat).tolist(), strict=True)
    )


@over("flies2", "flies3-one-fly", "flies4", "flies2-250-cards")
def test_fliegenschmaus_entries_mean_what_their_names_say(game):
    seats = SEATS[: game.num_players]
    for position in sample(game)[-50:]:
        state, expected = position.to_dict(), dict.fromkeys(game.observation_names, 0)

        def carried(card):
            return [
                seat
                for seat, colour in zip(seats, COLOURS, strict=False)
                if colour in str(card).split("+")
            ]

        for seat, row in zip(seats, state["flies"], strict=True):
            for spot, count in zip(
                ["start", *(f"pad {pad}" for pad in range(1, 8)), "feast"], row, strict=True
            ):
                expected[f"flies of {seat} on {spot}"] = count / 4
        for place, card in [
            *((f"pad {i + 1}", card) for i, card in enumerate(state["pads"])),
            ("card", state["card"]),
        ]:
            expected |= {f"{place} carries {seat}": 1 for seat in carried(card)}
            expected[f"{place} swatter"] = float(card == "swatter")
        if not position.is_terminal:
            expected[f"phase {state['phase']}"] = 1
        expected[f"turn of {seats[state['player']]}"] = 1
        copies = {}
        for card, count in state["deck"].items():
            entry = (
                f"pile carries {' and '.join(carried(card)) or 'nobody'}"
                if card in FLIGHTS
                else f"pile {card}"
            )
            copies[entry] = copies.get(entry, 0) + count
        expected |= {entry: count / (count + 8) for entry, count in copies.items()}
        expected["pile size"] = sum(copies.values()) / (sum(copies.values()) + 32)
        assert entries(position, 0) == pytest.approx(expected)


@over("fleas2", "fleas3-one-tile", "fleas4-long-advanced")
def test_floh_am_po_entries_mean_what_their_names_say(game):
    road = game.options["road_tiles"]
    for position in sample(game)[-50:]:
        state = position.to_dict()
        expected = {
            "fleas in the centre": state["fleas"].count(None) / 6,
            "fleas jumping": len(state["jumping"]) / 6,
            "phase roll": float(state["phase"] == "roll"),
            "phase act": float(state["phase"] == "act"),
            "advanced": float(game.options["advanced"]),
            "road tiles": road / 100,
        }
        for number, (seat, tile) in enumerate(zip(SEATS, state["tiles"], strict=False)):
            expected |= {
                f"tiles to go for {seat}, up to {k}": min((road + 1 - tile) / k, 1)
                for k in (6, 16, 101)
            }
            expected[f"fleas on {seat}"] = state["fleas"].count(number) / 6
            expected[f"turn of {seat}"] = float(state["player"] == number)
        assert entries(position, 0) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["fliegenschmaus", "floh_am_po"])
@pytest.mark.parametrize("players", [2, 3, 4])
def test_split_observation_gives_views_that_cover_it_once_in_order(name, players):
    import torch

    game = envs.make_game(name, players=players)
    (size,) = game.observation_shape
    for x in (
        np.arange(size),
        np.arange(6 * size).reshape(2, 3, size),
        torch.arange(2 * size).reshape(2, size),
    ):
        views = game.split_observation(x)
        assert (
            np.concatenate(
                [view.reshape(*x.shape[:-1], -1) for view in views.values()], -1
            ).tolist()
            == x.tolist()
        )
        assert all(np.shares_memory(np.asarray(view), np.asarray(x)) for view in views.values())
    names = game.split_observation(np.array(game.observation_names))
    if name == "fliegenschmaus":
        assert (names["flies"][1, 8], names["pads"][6, players]) == (
            "flies of +1 on feast",
            "pad 7 swatter",
        )
        assert all(
            text.startswith(key.replace("_", " ")[:3])
            for key, view in names.items()
            for text in view.flat
        )
    else:
        assert (names["dogs"][1, 3], names["phase"][1]) == ("fleas on +1", "phase act")
    with pytest.raises(envs.UsageError, match=f"{size}"):
        game.split_observation(np.zeros(size - 1))
