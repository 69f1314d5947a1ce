"""The Markov chain that a policy makes of a subgame, solved as a sparse linear system."""

import functools

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from agents.exact.subgame import Subgame
from agents.exact.subgame_sweeps import solve_lower
from agents.exact.sweeps import ROUNDING
from envs.support import Array

# A factorisation is exact however long play lasts, but a large one may take far too much memory.
# Between these two numbers of vertices, a chain is factorised only if the iterative solver fails.
_ALWAYS_FACTORISED = 1000
_LARGEST_FACTORISED = 30_000
_LEAST_PULL = 1e-15  # Added to the diagonal, so that a chain that hardly ever ends is not singular.
_KRYLOV_STEPS = 2000
_REFINEMENTS = 6
_LIKELY = 0.02  # An edge with a higher probability counts as likely when vertices are ordered.


def _nearest_first(subgame: Subgame, is_used: Array) -> Array:
    """Return the vertices that reach an exit by edges in the mask `is_used`, nearest first."""
    size = subgame.size
    reversed_edges = (subgame.child[is_used], subgame.source[is_used])
    graph = sparse.csr_array((np.ones(is_used.sum()), reversed_edges), (size + 1, size + 1))
    return csgraph.breadth_first_order(graph, size, return_predecessors=False)[1:]


class Chain:
    """The Markov chain that results from playing a subgame by one policy.

    A *lead* is a score minus the score of a draw. Play that never reaches an exit is a draw, so its
    leads are 0.

    Args:
        subgame: the subgame to work on.
        policy: the probability of each edge.
        pull: the probability with which each step ends the game in a draw.
    """

    def __init__(self, subgame: Subgame, policy: Array, pull: float = 0.0) -> None:
        self._subgame = subgame
        self._weights = policy * (1 - pull)
        # Values mostly flow back from the exits along likely edges. So a sweep converges fastest if
        # the vertices are ordered by their distance from an exit along those edges.
        likely = _nearest_first(subgame, policy > _LIKELY)
        possible = _nearest_first(subgame, policy > 0)
        unlikely = possible[~np.isin(possible, likely, kind="table")]
        self._ending = np.concatenate([likely, unlikely])  # The vertices from which play can end.
        played = np.flatnonzero(policy)
        edges = (subgame.source[played], subgame.child[played])
        steps = sparse.csr_array((self._weights[played], edges), (subgame.size, subgame.size + 1))
        steps = steps[self._ending][:, self._ending]
        identity = sparse.eye_array(len(self._ending), format="csr")
        self._matrix = (identity - steps).tocsr()
        self._regularised = self._matrix + _LEAST_PULL * identity
        self._is_iterative = len(self._ending) > _ALWAYS_FACTORISED

    @functools.cached_property
    def _factors(self) -> linalg.SuperLU:
        return linalg.splu(self._regularised.tocsc())

    @functools.cached_property
    def _preconditioner(self) -> linalg.LinearOperator:
        """One Gauss-Seidel sweep, as an operator."""
        lower = sparse.tril(self._regularised, format="csr")
        solve = functools.partial(solve_lower, lower)
        return linalg.LinearOperator(lower.shape, solve, dtype=np.float64)

    def _correction(self, residual: Array, enough: float) -> Array:
        """Solve `matrix @ x = residual`. An iterative solve aims for an error below `enough`."""
        if self._is_iterative:
            # The residual is scaled up, since scipy reports a breakdown if it is tiny.
            scale = np.abs(residual).max()
            found, status = linalg.bicgstab(
                self._matrix,
                residual / scale,
                rtol=max(enough / scale / 10, 1e-10),
                maxiter=_KRYLOV_STEPS,
                M=self._preconditioner,
            )
            if status == 0 or len(residual) > _LARGEST_FACTORISED:
                return found * scale
            self._is_iterative = False
        return self._factors.solve(residual)

    def total(self, rewards: Array, enough: float = ROUNDING / 2) -> tuple[Array, float]:
        """Return the expected sum of `rewards` (vertices,) along the play, and its residual.

        The sums are refined until the residual is at most `enough`, up to `_REFINEMENTS` times.
        """
        wanted = rewards[self._ending]
        found = np.zeros(len(wanted))
        residual = wanted
        for _ in range(_REFINEMENTS):
            if not np.abs(residual).max(initial=0) > enough:  # Unlike `<=`, this stops at NaN too.
                break
            found += self._correction(residual, enough)
            residual = wanted - self._matrix @ found
        sums = np.zeros(len(rewards))
        sums[self._ending] = found
        return sums, float(np.abs(residual).max(initial=0))

    def leads(self, enough: float = ROUNDING / 2) -> tuple[Array, float]:
        """Return the expected leads (vertices, columns), and their residual, as `total` does."""
        rewards = self._subgame.sum(self._weights[:, None] * self._subgame.exits)
        columns = [self.total(column, enough) for column in rewards.T]
        residuals = np.array([residual for _, residual in columns])
        return np.column_stack([sums for sums, _ in columns]), float(residuals.max())

    def durations(self) -> Array:
        """Return a bound (vertices,) on the expected steps until the game is decided."""
        steps, residual = self.total(np.ones(self._subgame.size), enough=0.01)
        residual += ROUNDING * np.abs(steps).max()
        return steps / (1 - residual) if residual < 1 else np.full(len(steps), np.inf)
