"""Solves games in the background, so that the page stays responsive, and can cancel the work."""

import threading
from concurrent import futures

from agents.exact.limits import is_solvable, solver_for
from agents.exact.solution import perfect_play
from envs import Game

_POLL_SECONDS = 0.4


class _Job:
    """One solve, on its own thread. Once it is cancelled, it stops at its next progress report."""

    def __init__(self, game: Game) -> None:
        self.share_done = 0.0
        self.is_wanted = True
        self.outcome: futures.Future[None] = futures.Future()
        # A daemon thread does not hold up Ctrl-C.
        threading.Thread(target=self._run, args=[game], daemon=True).start()

    def _run(self, game: Game) -> None:
        try:
            perfect_play(game, self._report)
            self.outcome.set_result(None)
        except Exception as error:
            self.outcome.set_exception(error)  # `BackgroundSolver.poll` raises it again.

    def _report(self, share_done: float) -> None:
        if not self.is_wanted:
            raise futures.CancelledError
        self.share_done = share_done


class BackgroundSolver:
    """Lets all tabs that ask for a game share one solve. `perfect_play` keeps the solution."""

    def __init__(self) -> None:
        self._jobs: dict[Game, _Job] = {}
        self._solved: set[Game] = set()
        self._lock = threading.Lock()

    def seconds(self, game: Game) -> float:
        """Return about how long solving would take, or 0 if it is done or cannot be done."""
        if game in self._solved or not is_solvable(game) or solver_for(game).is_cached():
            return 0
        return solver_for(game).seconds()

    def poll(self, game: Game) -> float | None:
        """Start solving a game unless that is already running, and wait briefly for the result.

        Returns:
            The share of the work that is done, or None once the game is solved.

        Raises:
            UsageError: the game cannot be solved.
        """
        with self._lock:
            if game not in self._jobs:
                self._jobs[game] = _Job(game)
            job = self._jobs[game]
        if not futures.wait([job.outcome], _POLL_SECONDS).done:
            return job.share_done
        with self._lock:
            if self._jobs.get(game) is job:
                del self._jobs[game]
        if not job.is_wanted:
            # Another tab has cancelled the job. This tab's next poll begins a new one.
            return 0.0
        job.outcome.result()
        self._solved.add(game)
        return None

    def cancel(self, game: Game) -> None:
        """Stop solving a game, if that is under way."""
        with self._lock:
            job = self._jobs.pop(game, None)
            if job is not None:
                job.is_wanted = False
