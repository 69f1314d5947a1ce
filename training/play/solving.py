"""Solves games in the background, so that the page can show progress, go on meanwhile, and cancel."""

import threading
from concurrent import futures

from agents.exact.limits import is_solvable, solver_for
from agents.exact.players import perfect_play
from envs import Game

_POLL_SECONDS = 0.4


class _Job:
    def __init__(self, game: Game) -> None:
        self.share, self.is_wanted = 0.0, True
        self.outcome: futures.Future[object] = futures.Future()
        threading.Thread(target=self._run, args=[game], daemon=True).start()  # A daemon does not hold up Ctrl-C.

    def _run(self, game: Game) -> None:
        try:
            perfect_play(game, self._report)
            self.outcome.set_result(None)
        except Exception as error:  # `Solving.poll` raises it again.
            self.outcome.set_exception(error)

    def _report(self, share: float) -> None:
        if not self.is_wanted:
            raise futures.CancelledError
        self.share = share


class Solving:
    """Tabs that ask for the same game share one solve. The solution itself is kept by `perfect_play`."""

    def __init__(self) -> None:
        self._jobs: dict[Game, _Job] = {}
        self._solved: set[Game] = set()
        self._lock = threading.Lock()

    def seconds(self, game: Game) -> float:
        """Return about how long solving would take at most; 0 if it has been done, or cannot be."""
        if game in self._solved or not is_solvable(game) or solver_for(game).is_cached():
            return 0
        return solver_for(game).seconds()

    def poll(self, game: Game) -> float | None:
        """Begin or go on solving, and wait a moment. Return the share that is done, or None once all is."""
        with self._lock:
            job = self._jobs[game] = self._jobs.get(game) or _Job(game)
        if not futures.wait([job.outcome], _POLL_SECONDS).done:
            return job.share
        with self._lock:
            if self._jobs.get(game) is job:
                del self._jobs[game]
        if not job.is_wanted:  # Another tab has cancelled. This one's next poll begins again.
            return 0.0
        job.outcome.result()
        self._solved.add(game)
        return None

    def cancel(self, game: Game) -> None:
        with self._lock:
            if job := self._jobs.pop(game, None):
                job.is_wanted = False
