"""The part `guide`: Fliegenschmaus in words, for someone who has never played it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from envs.fliegenschmaus import rules
from envs.fliegenschmaus.notation import ACTION_NAMES, SPOT_NAMES, card_text, route, spots_of
from envs.fliegenschmaus.pieces import (
    BOX,
    CARDS,
    COLOURS,
    FEAST,
    FIRST_MOVE,
    FIRST_SWAP,
    MAX_FLIES,
    SPOTS,
    SWATTER,
    Phase,
)
from envs.game import Game
from envs.pictures.stills import LastMove
from envs.pictures.style import counted, listed
from envs.position import Position
from envs.support import Record

VARIANTS: dict[str, dict[str, Any]] = {
    "As in the box": {},
    "Short: two flies": {"flies": 2},
    "Endless pile": {"endless": True},
    "Solved: one fly, endless pile": {"players": 2, "flies": 1, "endless": True},
    "Solved: two flies, endless pile": {"players": 2, "flies": 2, "endless": True},
    "Solved: three players, blank cards": {
        "players": 3,
        "flies": 1,
        "endless": True,
        "deck": "blank",
    },
}


def _record(position: Position) -> Record:
    return position.game.pack([position])[0]


def _flies(count: int) -> str:
    return counted(count, "fly", "flies")


def _carried_colours(card: int, game: Game) -> list[str]:
    return [COLOURS[seat] for seat in range(game.num_players) if rules.carries(card, seat)]


def _is_blank(game: Game) -> bool:
    """Tell whether the game has flight cards, but none that carries a player."""
    deck = game.options["deck"]
    flight_cards = [card for card in range(SWATTER) if deck[CARDS[card]]]
    return bool(flight_cards) and not any(_carried_colours(card, game) for card in flight_cards)


# The game


def title(game: Game) -> str:
    """Name the game, with the options that differ from the printed game."""
    options = game.options
    parts = ["Fliegenschmaus", f"{game.num_players} players"]
    if options["flies"] != MAX_FLIES:
        parts.append(_flies(options["flies"]))
    if options["endless"]:
        parts.append("endless pile")
    if tuple(options["deck"].values()) != BOX:
        parts.append("blank cards" if _is_blank(game) else "own cards")
    return ", ".join(parts)


def summary(game: Game) -> str:
    """Say in a sentence or two what the game is."""
    flies = _flies(game.options["flies"])
    text = f"A card race with real tactics: be the first to bring {flies} to the feast."
    return f"{text} The pile never runs out." if game.options["endless"] else text


def seat_name(seat: int) -> str:
    """Return the colour of a seat."""
    return COLOURS[seat]


# The play


class _Deed(NamedTuple):
    """An action in words: its verb in the present and in the past, and the rest of the phrase."""

    verb: str
    past: str
    rest: str


def _deed(s: Record, action: int) -> _Deed:
    if action < FIRST_SWAP:
        return _placing(s, action)
    if action < FIRST_MOVE:
        first, second = spots_of(action)
        return _Deed("swap", "swapped", f"pads {first} and {second}")
    return _flight(s, action)


def _placing(s: Record, action: int) -> _Deed:
    (pad,) = spots_of(action)
    counts = s["flies"][:, pad].tolist()
    if s["card"] != SWATTER or not any(counts):
        return _Deed("put", "put", f"{card_text(s['card'])} on pad {pad}")
    victims = listed(f"{count} {COLOURS[seat]}" for seat, count in enumerate(counts) if count)
    noun = "fly" if sum(counts) == 1 else "flies"
    return _Deed("swat", "swatted", f"{victims} {noun} on pad {pad}")


def _flight(s: Record, action: int) -> _Deed:
    spots, is_swatted = route(s, action)
    origin, *carrying_pads, end = spots
    words = [f"from {SPOT_NAMES[origin]}"]
    if carrying_pads:
        noun = "pad" if len(carrying_pads) == 1 else "pads"
        words.append(f"via {noun} {listed(carrying_pads)}")
    words.append(f"onto the swatter on pad {end}" if is_swatted else f"to {SPOT_NAMES[end]}")
    _, target = rules.hop(action)
    if target > FEAST:  # Both distances then end on the feast, and their texts must differ.
        words.append("with a step to spare")
    return _Deed("fly", "flew", " ".join(words))


def action_text(position: Position, action: int) -> str:
    """Say what an action would do."""
    deed = _deed(_record(position), action)
    return f"{deed.verb} {deed.rest}"


def move_text(position: Position, move: int) -> str:
    """Say what happened in an action or a draw."""
    player = COLOURS[position.player]
    if position.is_chance:
        return f"{player} drew {card_text(move)}"
    deed = _deed(_record(position), move)
    return f"{player} {deed.past} {deed.rest}"


def advice(position: Position) -> str:
    """Tell the player to move what to do."""
    s = _record(position)
    if s["phase"] == Phase.SWAP:
        text = "The brush swaps two pads, with their cards and flies. Pick both."
        occupied = [pad for pad in range(1, FEAST) if s["flies"][position.player, pad]]
        if occupied:
            text += f" Pads with your own flies cannot be swapped: {listed(occupied)}."
        return text
    if s["phase"] == Phase.SCENT:
        return "The scent moves one of your flies one spot on. Pick it. Your ordinary move follows."
    if s["phase"] == Phase.MOVE:
        text = "Move a fly one or two spots on. Pick the fly, then where it lands."
        return text if rules.pile(s) else f"The pile is empty, so no card is drawn. {text}"
    if s["card"] == SWATTER:
        return (
            "A swatter sends every fly on its pad back to start, yours too, and any that lands "
            "there. Pick a pad."
        )
    colours = _carried_colours(s["card"], position.game)
    if not colours:
        return (
            "Nobody plays this card's colour, so it carries no fly, but it can cover another card. "
            "Pick a pad."
        )
    return (
        f"This card carries {listed(colours)} flies that land on it two spots further. Pick a pad."
    )


def ending(position: Position) -> str:
    """Say why a game is over."""
    winner = _record(position)["winner"]
    if winner < 0:
        return (
            "It is locked: the pile is empty, so the cards on the pads stay for good, and every "
            "player has a fly that can never get past the swatters."
        )
    flies = _flies(position.game.options["flies"])
    return f"{COLOURS[winner].capitalize()} was the first to bring {flies} to the feast."


# The lessons

Lesson = tuple[str, str, LastMove | None]
"""A heading, a text, and a move to show."""


def _example(
    game: Game,
    move: str,
    red: Sequence[int] = (0, 0, 1, 4),
    yellow: Sequence[int] = (0, 0, 2, 5),
    pads: Mapping[int, str] = {},
    endless: bool = False,
    **keys: Any,
) -> LastMove:
    """Return a move of red's in a game of two players.

    Args:
        game: Any game of Fliegenschmaus.
        move: The name of the action, or of the card that is drawn.
        red: The spot of each red fly.
        yellow: The spot of each yellow fly.
        pads: The cards on the pads, by pad. They and the drawn card are taken out of the pile.
        endless: Whether the pile is endless.
        **keys: Other keys of the position. By default the phase is `move`.
    """
    in_play = [*pads.values(), keys.get("card")]
    board = {
        "phase": "move",
        "flies": [[flies.count(spot) for spot in range(SPOTS)] for flies in (red, yellow)],
        "pads": [pads.get(pad) for pad in range(1, FEAST)],
        "deck": {card: count - in_play.count(card) for card, count in zip(CARDS, BOX, strict=True)},
    }
    options: dict[str, Any] = {"endless": endless}
    game_of_two = type(game)(**options)
    position = game_of_two.position(game_of_two.start().to_dict() | board | keys)
    names = CARDS if position.is_chance else ACTION_NAMES
    return position, names.index(move)


def _goal_lesson(game: Game) -> Lesson:
    return (
        "The goal",
        f"Be the first to bring your {_flies(game.options['flies'])} from start, over the seven "
        "pads, to the feast. On your turn you draw a card and play it. Then you move one fly one "
        "or two spots on. Any number of flies can share a spot, and the feast needs no exact "
        "count.",
        _example(game, "fly from start by 2", red=(0, 0, 0, 8), yellow=(0, 0, 4, 6)),
    )


def _flight_card_lesson(game: Game) -> Lesson:
    if _is_blank(game):
        return (
            "Blank cards",
            "Here no flight card carries anybody. Put it on any pad to cover what lay there, such "
            "as a swatter.",
            _example(game, "place on pad 3", pads={3: "swatter"}, phase="place", card="blue"),
        )
    pads = {2: "red", 4: "red+blue", 7: "green"}
    return (
        "Flight cards",
        "Put a flight card on any pad, where it covers what lay there. A fly that lands on its own "
        "colour goes two spots further, again and again. The pile holds all four colours, however "
        "many play. A colour that nobody plays carries no fly, so use it to cover a swatter or a "
        "rival's card.",
        _example(game, "fly from start by 2", red=(0, 0, 0, 1), yellow=(0, 0, 3, 5), pads=pads),
    )


def _special_card_lessons(game: Game) -> list[Lesson]:
    swatter = (
        "The swatter",
        "Put it on any pad. Every fly there goes back to start, your own too. It stays until it is "
        "covered: a fly that lands on it goes back to start, and that ends the turn. Flying over "
        "it is safe.",
        _example(game, "place on pad 5", phase="place", card="swatter"),
    )
    swap = "swap pads 2 and 6"
    brush = (
        "The brush",
        "Swap two pads, with their cards and your rivals' flies. A pad that holds a fly of your "
        "own cannot be swapped, so the brush never moves your flies. Use it to pull a rival back, "
        "or a good card within reach.",
        _example(game, swap, yellow=(0, 0, 0, 2), pads={6: "red"}, phase="swap", card="brush"),
    )
    scent = (
        "The scent",
        "Move one of your flies one spot on, before your ordinary move. You must, and the card "
        "that it lands on counts as usual.",
        _example(game, "fly from pad 1 by 1", phase="scent", card="scent"),
    )
    return [swatter, brush, scent]


def _pile_lessons(game: Game) -> list[Lesson]:
    endless = game.options["endless"]
    counts = (
        "Under the board lie the drawn card and the pile. The counts beside them say what can "
        "come: the flight cards that carry each player, then swatters, brushes and scents. A card "
        "of two colours counts for both, and one that carries nobody is not listed."
    )
    draw = _example(game, "red+yellow", phase="draw", endless=endless)
    if endless:
        rule = "a drawn card goes back, so the counts and the odds never change."
        return [("The endless pile", f"{counts} The pile is endless: {rule}", draw)]

    rule = "once the pile is empty, a turn is the move alone."
    wall = {3: "swatter", 4: "swatter"}
    locked = (
        "The locked game",
        "Two swatters side by side stop every fly behind them. While cards are left, you can cover "
        "one or brush it away. If the pile is empty and no player can bring all their flies home, "
        "the game is locked: a draw.",
        _example(
            game, "fly from start by 1", red=(0, 0, 8, 8), yellow=(0, 2, 8, 8), pads=wall, deck={}
        ),
    )
    return [("The pile", f"{counts} Nothing is reshuffled: {rule}", draw), locked]


def lessons(game: Game) -> list[Lesson]:
    """Teach the rules that apply with the game's options."""
    return [
        _goal_lesson(game),
        _flight_card_lesson(game),
        *_special_card_lessons(game),
        *_pile_lessons(game),
    ]
