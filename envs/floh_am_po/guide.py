"""The part `guide`: Floh am Po in words, for someone who has never played it."""

from typing import Any

import numpy as np

from envs.floh_am_po.notation import DOG_NAMES, FLEA_NAMES, colours_of
from envs.floh_am_po.pieces import CENTRE, PRINTED_ROAD, RUN
from envs.game import Game
from envs.pictures.stills import LastMove
from envs.pictures.style import counted, listed
from envs.position import Position
from envs.support import Record

VARIANTS: dict[str, dict[str, Any]] = {
    "Basic: two dice": {},
    "Advanced: more dice for those behind": {"advanced": True},
    "Short road": {"road_tiles": 7},
}
OPTION_NAMES = {"start_fleas": FLEA_NAMES}


def _record(position: Position) -> Record:
    return position.game.pack([position])[0]


# The game


def title(game: Game) -> str:
    """Name the game, with whatever differs from the basic one."""
    options = game.options
    parts = ["Floh am Po", f"{game.num_players} players"]
    if options["advanced"]:
        parts.append("advanced")
    if options["road_tiles"] != PRINTED_ROAD:
        parts.append(counted(options["road_tiles"], "road tile"))
    return ", ".join(parts)


def summary(game: Game) -> str:
    """Say in two sentences what the game is."""
    race = "A dice race: the more fleas a dog has, the faster it runs."
    if game.num_players == 2:
        return f"{race} With two players nobody ever has a choice, so take three or four."
    return (
        f"{race} Luck decides most of it, so even the best player wins little more often than the "
        "worst."
    )


def seat_name(seat: int) -> str:
    """Return the colour of a seat's dog."""
    return DOG_NAMES[seat]


# The play


def _deeds(position: Position, action: int, give: str, run: str, stand_still: str) -> str:
    """Put an action into words. The last three arguments are the verbs, in the wanted tense."""
    seat = position.player
    before = _record(position)
    after = _record(position.child(action))
    deeds = []
    if action != RUN:
        flea = before["jumping"].argmax()
        deeds.append(f"{give} the {FLEA_NAMES[flea]} flea to {DOG_NAMES[after['fleas'][flea]]}")
    if not after["jumping"].any():
        tile = after["tiles"][seat]
        goal = "the bone" if after["winner"] >= 0 else f"tile {tile}"
        deeds.append(f"{run} to {goal}" if tile > before["tiles"][seat] else stand_still)
    return " and ".join(deeds)


def action_text(position: Position, action: int) -> str:
    """Say what an action would do."""
    return _deeds(position, action, "give", "run", "stand still")


def move_text(position: Position, move: int) -> str:
    """Say what happened in an action or a throw."""
    player = DOG_NAMES[position.player]
    if not position.is_chance:
        return f"{player} {_deeds(position, move, 'gave', 'ran', 'stood still')}"
    colours = colours_of(move)
    text = f"{player} threw {listed(FLEA_NAMES[colour] for colour in colours)}"
    robbed = set(_record(position)["fleas"][colours].tolist()) - {position.player, CENTRE}
    if robbed:
        text += f", taking from {listed(DOG_NAMES[seat] for seat in sorted(robbed))}"
    return text


def advice(position: Position) -> str:
    """Tell the player to move what to do."""
    s = _record(position)
    if not s["jumping"].any():
        fleas = np.count_nonzero(s["fleas"] == position.player)
        return (
            f"What you threw has jumped on, and your dog runs a tile for each flea: {fleas}. Pick "
            "your dog."
        )
    flea = FLEA_NAMES[s["jumping"].argmax()]
    text = f"You threw {flea}, but that flea was on your dog already, so it jumps"
    if position.game.num_players == 2:
        return f"{text} to {DOG_NAMES[1 - position.player]}, your only rival. Pick that dog."
    return f"{text} off. Pick the dog that gets it."


def ending(position: Position) -> str:
    """Say why a game is over."""
    return f"The {DOG_NAMES[_record(position)['winner']]} dog was the first to reach the bone."


# The lessons


def _example(game: Game, move: int, **keys: Any) -> LastMove:
    """Return a move of red's in a game of three players, in a position with these keys."""
    options = {"advanced": game.options["advanced"]}
    game_of_three = type(game)(**options)
    description = game_of_three.start().to_dict() | {"tiles": [2, 5, 2]} | keys
    return game_of_three.position(description), move


def _throw(*colours: str) -> int:
    """Return the chance outcome in which the dice show these colours."""
    return sum(1 << FLEA_NAMES.index(colour) for colour in colours)


def lessons(game: Game) -> list[tuple[str, str, LastMove | None]]:
    """Teach the rules. Each lesson is a heading, a text, and a move to show."""
    goal = (
        "The goal",
        f"Dogs race over {counted(game.options['road_tiles'], 'tile')} to the bone, and the first "
        "to reach or pass it wins. Fleas make them run: on your turn you throw the dice, fleas "
        "jump, and then your dog runs one tile for each flea that it has.",
        _example(game, RUN, phase="act", fleas=[0, 1, 2, 0, 0, None]),
    )
    jumping_on = (
        "Fleas jump on",
        "There are six fleas, and each die shows each flea's colour once. A flea whose colour "
        "comes up jumps onto your dog, from the centre or from another dog. A colour that shows "
        "twice counts once.",
        _example(game, _throw("orange", "pink")),
    )
    throw_from_behind = _example(game, _throw("pink", "slate"), tiles=[2, 5, 4])
    if game.options["advanced"]:
        dice = (
            "More dice for those behind",
            "In this advanced game you throw one die, and one more for each tile ahead of you that "
            'has a dog on it. A die marked "=" shows the same colour as one of the others, so it '
            "adds nothing.",
            throw_from_behind,
        )
    else:
        dice = ("Two dice", "You throw two dice, wherever your dog is.", throw_from_behind)
    jumping_off = (
        "Fleas jump off",
        "If you throw the colour of a flea that is on your dog already, it jumps off. You pick the "
        "dog that gets it, and that is the only choice in the game. A flea speeds that dog up, so "
        "think twice before you give one to the leader. With two players there is no choice at "
        "all.",
        _example(game, 2, phase="act", fleas=[0, 1, 2, 0, None, None], jumping=[0]),
    )
    return [goal, jumping_on, dice, jumping_off]
