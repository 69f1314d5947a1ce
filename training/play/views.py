"""What the page is told, as JSON. The page itself knows no rules and no game."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from envs import Game, Position, pictures
from envs.pictures.stills import LastMove
from envs.pictures.style import SEATS
from training.evaluation.analysis import Ranking
from training.play.guide import Guide
from training.play.live_game import HUMAN, LiveGame, LoggedMove
from training.play.lobby import Lobby, page_options

View = dict[str, Any]
"""A JSON object for the page."""

# An entry of a docstring's Args section: a name, and its text over one or more lines.
_ARGUMENT = re.compile(r"^ {4}(\w+): (.+(?:\n {5}.+)*)", re.MULTILINE)


def menu(lobby: Lobby) -> View:
    """Describe the games and players on offer, and the game that comes first."""
    catalogue = {}
    for name, game in sorted(lobby.examples.items()):
        title_without_options, _, _ = Guide(game).title(game).partition(",")
        catalogue[name] = {
            "title": title_without_options,
            "players": game.options.get("players"),
            "variants": lobby.variants[name],
        }
    return {
        "games": [{"name": name, "players": players} for name, players in sorted(lobby.games)],
        "catalogue": catalogue,
        "players": list(lobby.roster.specs),
        "people": [label for label, spec in lobby.roster.specs.items() if spec == HUMAN],
        "seats": lobby.seats,
        "first": {
            "game": lobby.game.name,
            "options": page_options(lobby.game),
            "solves": lobby.solves_first(),
        },
        "emblems": [{"colour": seat.colour, "outline": seat.outline} for seat in SEATS],
    }


def offer(lobby: Lobby, game: Game) -> View:
    """Describe a game that could begin, with the players that can start in it."""
    guide = Guide(game)
    return {
        "title": guide.title(game),
        "summary": guide.summary(game),
        "options": game.options,
        "notes": _option_notes(game),
        "names": guide.OPTION_NAMES,
        "seats": [guide.seat_name(seat) for seat in range(game.num_players)],
        "players": [player._asdict() for player in lobby.roster.offers(game)],
    }


def lessons(game: Game) -> View:
    """Return the lessons on a game's rules. A lesson may show the board after an example move."""
    shown = []
    for heading, text, example in Guide(game).lessons(game):
        picture = None
        if example is not None:
            before, move = example
            picture = _picture(before.child(move), example)
        shown.append({"heading": heading, "text": text, "board": picture})
    return {"lessons": shown}


def state(live: LiveGame, key: str) -> View:
    """Show a game as it stands. `key` is the id by which the page refers to this game."""
    guide = live.guide
    position = live.position
    actions = position.legal_actions() if live.awaits_person else []
    return {
        "id": key,
        "revision": live.revision,
        "game": live.game.name,
        "options": page_options(live.game),
        "title": guide.title(live.game),
        "origin": live.origin,
        "seats": [
            {"name": guide.seat_name(seat), "label": player.label, "human": player.agent is None}
            for seat, player in enumerate(live.players)
        ],
        "people": sorted(live.people),
        "replay": live.is_replay,
        "exact": live.is_judged_exactly,
        "ending": live.ending,
        "finished": position.is_terminal,
        "player": position.player,
        "chance": position.is_chance,
        "advice": guide.advice(position) if live.awaits_person else "",
        "actions": [_action(live, position, action) for action in actions],
        "canUndo": live.undo_to is not None,
        "board": _present_board(live),
        "log": [_logged_move(move) for move in live.log],
    }


def board(live: LiveGame, number: int) -> View:
    """Show the position before move `number`, for the analysis."""
    position = live.positions[number]
    last = None
    if number > 0:
        follows_action = not live.log[number - 1].is_chance
        # At a decision, the previous action's arrows would distract from the legal actions'.
        would_distract = follows_action and bool(position.legal_actions())
        if not would_distract:
            last = _played(live, number - 1)
    return _picture(position, last, marks=True)


def hint(live: LiveGame) -> View:
    """Rank the actions of the person who is to move."""
    return {"ranking": _ranking(live, live.position, live.hint()), "source": live.judge.source}


def analysis(live: LiveGame) -> View:
    """Show the analysis of a game so far. Decisions and mistakes are keyed by move number."""
    found = live.analyse()
    decisions = {}
    for decision in found.decisions:
        ranking = _ranking(live, found.positions[decision.number], decision.ranking)
        decisions[decision.number] = decision._asdict() | {"ranking": ranking}
    arrays = ("start", "luck", "skill", "decided", "error", "result", "lost", "chances")
    return {
        "exact": found.exact,
        "source": found.source,
        "finished": live.position.is_terminal,
        **{name: getattr(found, name).tolist() for name in arrays},
        "own": live.own_losses(found),
        "decisions": decisions,
        "mistakes": [mistake.number for mistake in found.mistakes()],
    }


def _option_notes(game: Game) -> dict[str, str]:
    """Return each option's entry in the Args section of the game's docstring, as plain text."""
    _, _, section = (inspect.getdoc(game) or "").partition("Args:")
    entries = _ARGUMENT.findall(section)
    return {name: " ".join(text.replace("`", "").split()) for name, text in entries}


def _picture(
    position: Position,
    last: LastMove | None,
    targets: bool = False,
    marks: bool = False,
    trail: Sequence[LastMove] = (),
) -> View:
    """Show a position as `pictures.svg` does, or as text if the game has no drawing."""
    if "drawing" not in position.game.parts:
        return {"text": str(position)}
    return {"svg": pictures.svg(position, last, targets=targets, marks=marks, trail=trail)}


def _played(live: LiveGame, number: int) -> LastMove:
    return live.positions[number], live.moves[number]


def _actions_of_latest_turn(live: LiveGame) -> list[LastMove]:
    """Return the actions of the latest turn in which a player has acted."""
    numbers = [number for number, move in enumerate(live.log) if not move.is_chance]
    if not numbers:
        return []
    latest_turn = live.log[numbers[-1]].turn
    return [_played(live, number) for number in numbers if live.log[number].turn == latest_turn]


def _present_board(live: LiveGame) -> View:
    """Show the present position. A turn's actions stay on the board until the next player acts."""
    last = _played(live, len(live.moves) - 1) if live.moves else None
    trail = [played for played in _actions_of_latest_turn(live) if played != last]
    is_clickable = live.awaits_person
    return _picture(live.position, last, targets=is_clickable, marks=is_clickable, trail=trail)


def _logged_move(move: LoggedMove) -> View:
    return {
        "seat": move.seat,
        "chance": move.is_chance,
        "name": move.name,
        "text": move.text,
        "turn": move.turn,
        "label": move.label,
    }


def _action(live: LiveGame, position: Position, action: int) -> View:
    return {
        "action": action,
        "name": live.game.action_name(action),
        "text": live.guide.action_text(position, action),
    }


def _ranking(live: LiveGame, position: Position, ranking: Ranking) -> list[View]:
    return [_action(live, position, action) | {"value": value} for action, value in ranking]
