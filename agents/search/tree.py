"""Batched tree search that an evaluator guides, with chance nodes and a value for each seat.

`TreeSearch.run` is the whole loop. Its steps are in `simulation.py`, and the two methods differ
only in `selection.py`.
"""

from typing import Any

import numpy as np

from agents.agent import MAX_BATCH, decisions
from agents.search import simulation
from agents.search.evaluators import Evaluator, checked, require_function_and_game
from agents.search.nodes import forest_bytes, make_forest
from agents.search.selection import Constants, most_considered
from agents.search.simulation import Found, Plan, Work
from envs import Game
from envs.engine import bind, streams
from envs.support import Array, UsageError, checks, metering

METHODS = ("gumbel", "puct")
MAX_BYTES = 8 * 10**9


def require_memory(game: Game, roots: int, simulations: int) -> None:
    """Refuse a search whose trees could take more than `MAX_BYTES`."""
    if forest_bytes(game, roots, simulations) > MAX_BYTES:
        raise _too_large(game, roots, simulations, f"and the limit is {MAX_BYTES // 10**6:,} MB")


def _too_large(game: Game, roots: int, simulations: int, why: str) -> UsageError:
    megabytes = forest_bytes(game, roots, simulations) // 10**6
    return UsageError(
        f"{simulations:,} simulations for {roots:,} positions need up to {megabytes:,} MB of "
        f"memory, {why}. Use fewer simulations, or search fewer positions at a time."
    )


def _read_only(answer: Array) -> Array:
    """Return an evaluator's answer as a contiguous, read-only float32 array.

    With one array type, numba compiles only once. The type is read-only because JAX's arrays are,
    which then need no copy.
    """
    view = np.ascontiguousarray(answer, np.float32).view()
    view.flags.writeable = False
    return view


class TreeSearch:
    """A search that keeps its memory from one run to the next.

    Args:
        game: The game.
        simulations: How many each tree gets.
        method: One of `METHODS`.
        constants: The method's constants, if not the default ones.

    Raises:
        UsageError: If an argument is wrong, or if even one tree would take too much memory.
    """

    def __init__(
        self,
        game: Game,
        simulations: int = 32,
        method: str = "gumbel",
        constants: Constants | None = None,
    ) -> None:
        self.game = game
        self.simulations = checks.whole_number(simulations, "simulations", 1)
        self.method = checks.pick(method, METHODS, "method")
        self._plan = Plan(
            is_gumbel=self.method == "gumbel",
            simulations=self.simulations,
            num_outcomes=game.num_outcomes,
            constants=constants or Constants(),
        )
        self._allocate(1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the old trees out of a copy."""
        return TreeSearch, (self.game, self.simulations, self.method, self._plan.constants)

    def _allocate(self, roots: int) -> None:
        game = self.game
        require_memory(game, roots, self.simulations)
        try:
            self._forest = make_forest(game, roots, self.simulations)
        except MemoryError:
            why = "which this machine does not have"
            raise _too_large(game, roots, self.simulations, why) from None
        considered = most_considered(self.simulations, self._plan.constants)
        self._work = Work(
            leaves=np.empty(roots, np.int64),
            waiting=np.empty(roots, np.int64),
            root_noise=np.empty((roots, game.num_actions)),
            halving_visits=np.empty(1 + min(game.num_actions, considered), np.int64),
            legal=np.empty(game.arrays.words, np.int64),
            scratch=np.empty(game.num_actions),
        )

    def run(
        self, positions: Array, evaluate: Evaluator, noise: bool, seed: int
    ) -> tuple[Found, Array]:
        """Search N positions. Nothing is checked, and the arguments are as for `tree_search`.

        Returns:
            What was found, and each seat's value (N, players) after the chosen action.
        """
        metering.note_look_ahead()
        game = self.game
        size = len(positions)
        if size > len(self._work.leaves):
            self._allocate(size)
        forest = self._forest
        work = self._work
        plan = self._plan
        dice = streams.make_streams(seed, size, streams.Purpose.AGENT)

        # This key gives each layout of the records its own cache file for the compiled steps.
        record_types = f"{game.dtype} {game.num_players}"
        plant = game.bind(simulation.plant, "rules")
        descend = game.bind(simulation.descend, "rules")
        add_noise = bind(simulation.add_noise, (), record_types)
        back_up = bind(simulation.back_up, (), record_types)
        report = bind(simulation.report, (), record_types)

        def evaluate_and_back_up(num_waiting: int) -> None:
            if num_waiting:
                logits, values = evaluate(forest.positions.take(work.waiting[:num_waiting]))
            else:
                logits = values = np.empty((0, 0))
            back_up(forest, work, size, _read_only(logits), _read_only(values))

        plant(forest, work, positions)
        evaluate_and_back_up(size)
        add_noise(forest, work, plan, noise, dice)
        for number in range(self.simulations):
            num_waiting = descend(forest, work, plan, dice, number)
            evaluate_and_back_up(num_waiting)

        found = Found(
            action=np.empty(size, np.int64),
            policy=np.zeros((size, game.num_actions)),
            visits=np.zeros((size, game.num_actions), np.int64),
            action_values=np.full((size, game.num_actions), np.nan),
            values=np.empty((size, game.num_players)),
        )
        chosen_values = np.empty((size, game.num_players))
        report(forest, work, plan, noise, found, chosen_values)
        return found, chosen_values

    def in_batches(
        self, positions: Array, evaluate: Evaluator, noise: bool, seed: int, batch_size: int
    ) -> Found:
        """Search any number of positions, `batch_size` at a time."""
        parts = []
        # An empty input still runs one batch, so that the results have the right shapes.
        for start in range(0, max(len(positions), 1), batch_size):
            batch = positions[start : start + batch_size]
            found, _ = self.run(batch, evaluate, noise, streams.derive_seed(seed, start))
            parts.append(found)
        return Found._make(map(np.concatenate, zip(*parts, strict=True)))


def tree_search(
    game: Game,
    positions: Array,
    evaluate: Evaluator,
    simulations: int = 32,
    method: str = "gumbel",
    noise: bool = False,
    seed: int | None = 0,
) -> Found:
    """Search N positions, each in its own tree, with an evaluator such as a network.

    Args:
        game: The game.
        positions: (N,) packed, which all await a decision.
        evaluate: From M packed decisions and chance positions to a pair: logits (M, A), which are
            ignored where illegal and at chance, and each seat's expected score (M, players). For up
            to 4,096 roots, it is called once for the roots and at most once for each simulation.
        simulations: How many each tree gets.
        method: "gumbel" for Gumbel search (Danihelka et al., 2022), or "puct" for AlphaZero's
            (Silver et al., 2018).
        noise: Whether to explore at the root, as in self-play. Gumbel search then adds Gumbel
            noise. PUCT adds Dirichlet noise, and samples the action from the visits.
        seed: For the noise, and for the chance outcomes that the search draws.

    Returns:
        A named tuple of the `action` (N,) to play, the `policy` (N, A) and `values` (N, players) to
        train on, and each action's `visits` and `action_values` (N, A).

    Raises:
        UsageError: If a position does not await a decision, if `evaluate` returns a wrong shape or
            values that are no scores, or if the trees could take more than 8 GB.
    """
    require_function_and_game("tree_search", evaluate, game)
    noise = checks.boolean(noise, "noise")
    seed = streams.check_seed(seed)
    search = TreeSearch(game, simulations, method)
    positions = decisions(game, positions)
    return search.in_batches(positions, checked(evaluate, game), noise, seed, MAX_BATCH)


class TreeSearchAgent:
    """Plays what a search without noise finds.

    It draws its own chance outcomes, so it has no `probabilities`.
    """

    _MAX_SEARCH_BYTES = 10**9
    """The memory limit for one search. A larger batch of positions is searched in parts."""

    def __init__(self, search: TreeSearch, evaluate: Evaluator, seed: int | None = 0) -> None:
        self.game = search.game
        self._search = search
        self._evaluate = evaluate
        self._seed = streams.check_seed(seed)
        trees_that_fit = self._MAX_SEARCH_BYTES // forest_bytes(self.game, 1, search.simulations)
        self._batch_size = min(MAX_BATCH, max(1, trees_that_fit))

    def act(self, positions: Array) -> Array:
        """Return a legal action (N,) for each packed position (N,) that awaits a decision."""
        positions = decisions(self.game, positions)
        masks = self.game.arrays.masks(positions)
        actions = masks.argmax(axis=1)
        has_choice = masks.sum(axis=1) > 1
        self._seed = streams.derive_seed(self._seed)
        found = self._search.in_batches(
            positions.compress(has_choice),
            self._evaluate,
            noise=False,
            seed=self._seed,
            batch_size=self._batch_size,
        )
        actions[has_choice] = found.action
        return actions


def from_evaluator(
    evaluate: Evaluator,
    game: Game,
    simulations: int = 32,
    method: str = "gumbel",
    seed: int | None = 0,
) -> TreeSearchAgent:
    """Make an agent that plays by `tree_search`, without noise.

    Args:
        evaluate: From M packed positions to logits (M, A) and each seat's expected score
            (M, players), as for `tree_search`.
        game: The game that it plays.
        simulations: How many it runs for each decision.
        method: "gumbel" or "puct".
        seed: For the chance outcomes that the search draws.

    Returns:
        An agent without `probabilities`.

    Raises:
        UsageError: If an argument is wrong. The agent raises it for a wrong answer of `evaluate`.
    """
    require_function_and_game("from_evaluator", evaluate, game)
    return TreeSearchAgent(TreeSearch(game, simulations, method), checked(evaluate, game), seed)
