"""Answers the page's requests.

Each game in progress is a table with a secret key. A command names the revision of the table that
the page is looking at, so that a click on an earlier position changes nothing.
"""

import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

from envs.support import checks
from training.play import views
from training.play.live_game import LiveGame
from training.play.lobby import Lobby
from training.play.solving import BackgroundSolver
from training.play.views import View

MAX_TABLES = 100
_LOCK_TIMEOUT_SECONDS = 5
_QUESTIONS = ("offer", "lessons", "solve", "cancel")
_COMMAND_FIELDS: dict[str, list[str]] = {
    "play": ["action"],
    "advance": [],
    "undo": [],
    "hint": [],
    "analysis": [],
    "board": ["number"],
    "branch": ["number", "seats"],
}
"""What each command takes besides `revision`."""


class Api:
    """Keeps the tables that were used last. Its methods may be called from several threads.

    A method that takes a `body` takes a request's JSON, unchecked. Such a method raises a
    UsageError for a wrong request, which becomes status 400, and an HTTPException for any other
    status.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._solver = BackgroundSolver()
        self._tables: OrderedDict[str, tuple[LiveGame, threading.Lock]] = OrderedDict()
        self._lock = threading.Lock()

    def ask_about_game(self, question: str, body: object) -> View:
        """Answer a question about a game with some options, which needs no table."""
        if question not in _QUESTIONS:
            raise HTTPException(404, f"there is no question {checks.show(question)}")
        fields = checks.exact_keys(body, ("game", "options"), "field")
        game = self._lobby.find(fields["game"], fields["options"])
        match question:
            case "offer":
                return views.offer(self._lobby, game) | {"seconds": self._solver.seconds(game)}
            case "lessons":
                return views.lessons(game)
            case "solve":
                share = self._solver.poll(game)
                return {"solved": share is None, "share": 1.0 if share is None else share}
            case _:
                self._solver.cancel(game)
                return {}

    def open(self, body: object) -> View:
        """Open a table, by default the one that the command line asked for, and show it."""
        fields = checks.known_keys(body, ("game", "seats", "options"), "field")
        if not fields:
            return self._keep(self._lobby.first())
        live = self._lobby.open(fields.get("game"), fields.get("seats"), fields.get("options"))
        return self._keep(live)

    def still_open(self, keys: list[str]) -> View:
        """Say which of these tables are still kept. That does not count as using them."""
        with self._lock:
            return {"open": [key for key in keys if key in self._tables]}

    def state(self, key: str) -> View:
        """Show a table as it stands."""
        with self._using(key) as live:
            return views.state(live, key)

    def record(self, key: str) -> str:
        """Return a table's game so far, as a line of a record file."""
        with self._using(key) as live:
            return live.record().line()

    def command(self, key: str, name: str, body: object) -> View:
        """Carry out the command `name` at a table. A command that moves returns the new state."""
        if name not in _COMMAND_FIELDS:
            raise HTTPException(404, f"there is no command {checks.show(name)}")
        fields = checks.exact_keys(body, ("revision", *_COMMAND_FIELDS[name]), "field")
        with self._using(key) as live:
            if checks.whole_number(fields["revision"], "revision", 0) != live.revision:
                raise HTTPException(
                    409, "that click was for an earlier position, so it changed nothing"
                )
            number = checks.whole_number(fields.get("number", 0), "number", 0, len(live.moves))
            match name:
                case "hint":
                    return views.hint(live)
                case "analysis":
                    return views.analysis(live)
                case "board":
                    return views.board(live, number)
                case "branch":
                    moves = live.moves[:number]
                    return self._keep(self._lobby.play_on(live.game, moves, fields["seats"], live))
                case "play":
                    live.play(fields["action"])
                case "advance":
                    live.advance()
                case "undo":
                    live.undo()
            return views.state(live, key)

    def _keep(self, live: LiveGame) -> View:
        """Store a new table and return its state. This may evict the least recently used one."""
        key = secrets.token_urlsafe(12)
        with self._lock:
            self._tables[key] = (live, threading.Lock())
            if len(self._tables) > MAX_TABLES:
                self._tables.popitem(last=False)
        return views.state(live, key)

    @contextmanager
    def _using(self, key: str) -> Iterator[LiveGame]:
        """Lock a table for one request, and yield its game."""
        with self._lock:
            if key not in self._tables:
                raise HTTPException(
                    404,
                    f"this game is closed: the server restarted, or keeps {MAX_TABLES} newer ones",
                )
            self._tables.move_to_end(key)
            live, table_lock = self._tables[key]
        if not table_lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise HTTPException(503, "this game is still waiting for an agent or for the solver")
        try:
            yield live
        finally:
            table_lock.release()
