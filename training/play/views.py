"""What the page is told, as JSON. It knows no rules and no game."""

from typing import Any

from agents.messages import title
from envs import Game, pictures
from envs.pictures.style import SEATS
from training.evaluation.analysis import Ranking
from training.play.lobby import Lobby
from training.play.table import Table

View = dict[str, Any]


def menu(lobby: Lobby) -> View:
    return {
        "games": [{"name": name, "players": players} for name, players in sorted(lobby.games)],
        "players": list(lobby.specs),
        "seats": lobby.seats,
        "emblems": [{"colour": seat.colour, "outline": seat.outline} for seat in SEATS],
    }


def board(table: Table, number: int, targets: bool = False) -> View:
    """Show the position before move `number`: as a picture, or as text if the game has no drawing."""
    position = table.positions[number]
    if "drawing" not in table.game.parts:
        return {"text": str(position)}
    last = (table.positions[number - 1], table.moves[number - 1]) if number else None
    return {"svg": pictures.svg(position, last, targets=targets)}


def state(table: Table) -> View:
    game, position, yours = table.game, table.position, table.awaits_person
    legal = position.legal_actions() if yours else []
    return {
        "revision": table.revision,
        "game": game.name,
        "title": title(game),
        "seats": [{"label": player.label, "human": player.agent is None} for player in table.players],
        "replay": table.is_replay,
        "ending": table.ending,
        "player": position.player,
        "chance": position.is_chance,
        "actions": [{"action": action, "name": game.action_name(action)} for action in legal],
        "canUndo": table.undo_to is not None,
        "board": board(table, len(table.moves), targets=yours),
        "log": [{"seat": move.seat, "chance": move.is_chance, "name": move.name} for move in table.log],
    }


def _ranking(game: Game, ranking: Ranking) -> list[View]:
    return [{"action": action, "name": game.action_name(action), "value": value} for action, value in ranking]


def hint(table: Table) -> View:
    return {"ranking": _ranking(table.game, table.hint()), "source": table.analyst.source}


def analysis(table: Table) -> View:
    found = table.analyse()
    return {
        "exact": found.exact,
        "source": found.source,
        "finished": table.position.is_terminal,
        **{key: getattr(found, key).tolist() for key in ("start", "luck", "skill", "result", "lost", "chances")},
        "decisions": {
            each.number: each._asdict() | {"ranking": _ranking(table.game, each.ranking)} for each in found.decisions
        },
        "mistakes": [each.number for each in found.mistakes()],
    }
