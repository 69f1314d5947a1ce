"""The page's requests. Each tab has a table of its own, and names the revision that it is looking at."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.exceptions import HTTPException

from envs.support import checks
from training.play import views
from training.play.lobby import Lobby
from training.play.solving import Solving
from training.play.table import Table
from training.play.views import View

MAX_TABLES = 100
_PATIENCE_SECONDS = 5
_FIELDS = {
    "play": ("action",),
    "board": ("number",),
    "advance": (),
    "undo": (),
    "hint": (),
    "analysis": (),
    "branch": ("number", "seats"),
}
"""What each command takes besides `revision`."""


class Api:
    """Keeps the tables that were used last. Its methods may be called from several threads."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby, self._solving = lobby, Solving()
        self._tables: dict[str, tuple[Table, threading.Lock]] = {}
        self._lock = threading.Lock()

    def ask_about_game(self, name: str, body: Any) -> View:
        """Answer a question about a game with some options, which needs no table."""
        if name not in ("offer", "lessons", "solve", "cancel"):
            raise HTTPException(404, f"there is no question {checks.show(name)}")
        given = checks.exact_keys(body, ("game", "options"), "field")
        game = self._lobby.find(given["game"], given["options"])
        match name:
            case "offer":
                return views.offer(self._lobby, game) | {"seconds": self._solving.seconds(game)}
            case "lessons":
                return views.lessons(game)
            case "solve":
                share = self._solving.poll(game)
                return {"solved": share is None, "share": 1.0 if share is None else share}
        self._solving.cancel(game)
        return {}

    def open(self, body: Any) -> View:
        given = checks.known_keys(body, ("game", "seats", "options"), "field")
        choice = given.get("game"), given.get("seats"), given.get("options")
        return self._keep(self._lobby.open(*choice) if given else self._lobby.first())

    def state(self, key: str) -> View:
        with self._using(key) as table:
            return views.state(table) | {"id": key}

    def record(self, key: str) -> str:
        with self._using(key) as table:
            return table.record().line()

    def command(self, key: str, name: str, body: Any) -> View:
        if name not in _FIELDS:
            raise HTTPException(404, f"there is no command {checks.show(name)}")
        given = checks.exact_keys(body, ("revision", *_FIELDS[name]), "field")
        with self._using(key) as table:
            if checks.whole_number(given["revision"], "revision", 0) != table.revision:
                raise HTTPException(409, "that click was for an earlier position, so it changed nothing")
            match name:
                case "hint":
                    return views.hint(table)
                case "analysis":
                    return views.analysis(table)
                case "board":
                    return views.board(table, checks.whole_number(given["number"], "number", 0, len(table.moves)))
                case "branch":
                    moves = table.moves[: checks.whole_number(given["number"], "number", 0, len(table.moves))]
                    return self._keep(self._lobby.play_on(table.game, moves, given["seats"], table.log))
                case "play":
                    table.play(given["action"])
                case "advance":
                    table.advance()
                case "undo":
                    table.undo()
            return views.state(table) | {"id": key}

    def _keep(self, table: Table) -> View:
        key = secrets.token_urlsafe(12)
        with self._lock:
            self._tables[key] = table, threading.Lock()
            if len(self._tables) > MAX_TABLES:
                del self._tables[next(iter(self._tables))]
        return views.state(table) | {"id": key}

    @contextmanager
    def _using(self, key: str) -> Iterator[Table]:
        with self._lock:
            if key not in self._tables:
                raise HTTPException(
                    404, f"this game is closed: the server was restarted, or keeps {MAX_TABLES} newer ones"
                )
            table, lock = self._tables[key] = self._tables.pop(key)  # Last, as the most recently used.
        if not lock.acquire(timeout=_PATIENCE_SECONDS):
            raise HTTPException(503, "this game is still waiting for an agent or for the solver")
        try:
            yield table
        finally:
            lock.release()
