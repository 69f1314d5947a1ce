"""The Markov chain that a policy makes of a subgame, solved as a sparse linear system.

The glossary in `__init__.py` defines subgame, vertex, exit, lead, pull, residual and duration.
"""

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
# This is added to the diagonal, so that a chain that hardly ever ends is not singular.
_LEAST_PULL = 1e-15
_KRYLOV_STEPS = 2000
_LEAST_KRYLOV_TOLERANCE = 1e-10  # One iterative solve need not shrink the residual by more.
_REFINEMENTS = 6
_DURATION_RESIDUAL = 0.01  # Durations serve only in bounds, so they may be rough.
_LIKELY = 0.02  # An edge with a higher probability counts as likely when vertices are ordered.


def _nearest_first(subgame: Subgame, is_used: Array) -> Array:
    """Return the vertices that reach an exit by edges in the mask `is_used`, nearest first."""
    size = subgame.size
    # All exits lead to the extra vertex `size`. The search goes backwards from there.
    reversed_edges = (subgame.child[is_used], subgame.source[is_used])
    graph = sparse.csr_array((np.ones(is_used.sum()), reversed_edges), shape=(size + 1, size + 1))
    order = csgraph.breadth_first_order(graph, size, return_predecessors=False)
    return order[1:]  # The extra vertex itself comes first.


def _ending_vertices(subgame: Subgame, policy: Array) -> Array:
    """Return the vertices from which play can reach an exit, in a good order for a sweep."""
    # Values mostly flow back from the exits along likely edges. So a sweep converges fastest if
    # the vertices are ordered by their distance from an exit along those edges.
    likely = _nearest_first(subgame, policy > _LIKELY)
    possible = _nearest_first(subgame, policy > 0)
    unlikely = possible[~np.isin(possible, likely, kind="table")]
    return np.concatenate([likely, unlikely])


def _largest(residual: Array) -> float:
    """Return the largest magnitude in an array, or 0 if it is empty."""
    return float(np.abs(residual).max(initial=0))


class Chain:
    """The Markov chain that results from playing a subgame by one policy.

    Its linear system is `(identity - transitions) @ sums = rewards`. Play that never reaches an
    exit is a draw, with leads of 0. So the system has rows only for the vertices from which play
    can end, which also keeps it from being singular.

    Args:
        subgame: the subgame to work on.
        policy: (edges,), the probability of each edge.
        pull: the probability with which each step ends the game in a draw.
    """

    def __init__(self, subgame: Subgame, policy: Array, pull: float = 0.0) -> None:
        self._subgame = subgame
        self._weights = policy * (1 - pull)
        self._ending = _ending_vertices(subgame, policy)
        played = np.flatnonzero(policy)
        edges = (subgame.source[played], subgame.child[played])
        shape = (subgame.size, subgame.size + 1)  # The extra column is for the exits.
        all_transitions = sparse.csr_array((self._weights[played], edges), shape=shape)
        transitions = all_transitions[self._ending][:, self._ending]
        identity = sparse.eye_array(len(self._ending), format="csr")
        self._matrix = (identity - transitions).tocsr()
        self._regularised = self._matrix + _LEAST_PULL * identity
        self._is_iterative = len(self._ending) > _ALWAYS_FACTORISED

    @functools.cached_property
    def _factors(self) -> linalg.SuperLU:
        """The LU factors of the regularised matrix."""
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
            wanted_shrinking = enough / scale / 10  # A tenth leaves a margin of safety.
            found, status = linalg.bicgstab(
                self._matrix,
                residual / scale,
                rtol=max(wanted_shrinking, _LEAST_KRYLOV_TOLERANCE),
                maxiter=_KRYLOV_STEPS,
                M=self._preconditioner,
            )
            has_converged = status == 0
            if has_converged or len(residual) > _LARGEST_FACTORISED:
                return found * scale
            self._is_iterative = False
        return self._factors.solve(residual)

    def total(self, rewards: Array, enough: float = ROUNDING / 2) -> tuple[Array, float]:
        """Return the expected sum of `rewards` (vertices,) along the play, and its residual.

        The sums are refined until the residual is at most `enough`, up to `_REFINEMENTS` times.
        """
        right_side = rewards[self._ending]
        found = np.zeros(len(right_side))
        residual = right_side
        for _ in range(_REFINEMENTS):
            needs_refining = _largest(residual) > enough  # This is false for NaN too.
            if not needs_refining:
                break
            found += self._correction(residual, enough)
            residual = right_side - self._matrix @ found
        sums = np.zeros(len(rewards))
        sums[self._ending] = found
        return sums, _largest(residual)

    def leads(self, enough: float = ROUNDING / 2) -> tuple[Array, float]:
        """Return the expected leads (vertices, columns), and their residual, as `total` does."""
        # A vertex's reward is the part of its leads that comes straight from its exits.
        rewards = self._subgame.sum(self._weights[:, None] * self._subgame.exits)
        columns = []
        residuals = []
        for column_of_rewards in rewards.T:
            sums, residual = self.total(column_of_rewards, enough)
            columns.append(sums)
            residuals.append(residual)
        return np.column_stack(columns), float(np.max(residuals))

    def durations(self) -> Array:
        """Return a bound (vertices,) on the expected steps until the game is decided."""
        steps, residual = self.total(np.ones(self._subgame.size), enough=_DURATION_RESIDUAL)
        residual += ROUNDING * np.abs(steps).max()
        # Each real step has added at least `1 - residual` to the sums, which bounds their number.
        if residual < 1:
            return steps / (1 - residual)
        return np.full(len(steps), np.inf)
