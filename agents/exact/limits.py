"""Which games can be solved, by which solver and how fast, and which agents have exact scores."""

import math
from collections.abc import Callable, Collection

from agents.exact.graph_solver import PARTS, GraphSolver
from agents.exact.induction import InductionSolver
from agents.exact.memory import NotExactError
from agents.exact.own_solver import OwnSolver
from agents.exact.sampling import sampled_decisions
from agents.exact.solver import Solver
from agents.mixtures import Mixture
from envs import Game
from envs.batch.memory import remembers
from envs.batch.opponents import Agent, has_probabilities

# These solvers are quicker than the general one. Each is listed under the part that it needs.
_QUICKER: dict[str, Callable[[Game], Solver]] = {"solver": OwnSolver, "numbering": InductionSolver}


def has_quicker_solver(game: Game) -> bool:
    """Tell whether the game has the part `solver` or `numbering`. Memory is not considered."""
    return any(part in game.parts for part in _QUICKER)


def solvers_for(game: Game, without: Collection[str] = ()) -> list[Solver]:
    """Return the solvers that use none of the parts `without`, from the quickest to the general."""
    parts = game.parts.keys() - set(without)
    quicker = [make(game) for part, make in _QUICKER.items() if part in parts]
    general = GraphSolver(game, parts.intersection(PARTS))
    return [*quicker, general]


def solver_for(game: Game) -> Solver:
    """Return the quickest solver."""
    return solvers_for(game)[0]


def require_solvable(game: Game, num_agents: int = 0) -> None:
    """Refuse at once a game that is known to be too large to solve.

    Args:
        game: the game to solve.
        num_agents: the number of seats that have a fixed agent.
    """
    solver_for(game).require_fit(num_agents)


def may_be_solvable(game: Game) -> bool:
    """Return False if a quick check shows that the game is too large, and True otherwise."""
    try:
        require_solvable(game)
    except NotExactError:
        return False
    return True


def can_solve_within(game: Game, seconds: float) -> bool:
    """Tell whether the equilibrium is cached, or can be solved within `seconds` and the memory.

    The time and the memory are estimated from the game's size, so the answer comes quickly.
    """
    return solver_for(game).fits(seconds)


def is_solvable(game: Game) -> bool:
    """Tell quickly whether the equilibrium is cached, or is sure to fit into memory."""
    return can_solve_within(game, math.inf)


def can_score_within(game: Game, seconds: float) -> bool:
    """Tell whether one quick agent can be scored exactly against another within `seconds`."""
    return solver_for(game).fits(seconds, num_agents=2)


def require_exact_agent(game: Game, agent: Agent, name: str = "this agent") -> None:
    """Refuse, quickly, an agent that cannot be scored exactly. The message calls it `name`."""
    require_solvable(game, num_agents=1)
    if remembers(agent):
        subject = f"{name} is a mixture, which" if isinstance(agent, Mixture) else name
        raise NotExactError(f"{subject} remembers its games, so it has no exact score.")
    if not has_probabilities(agent):
        raise NotExactError(
            f"{name} has no method probabilities(positions), so it has no exact score."
        )
    solver_for(game).require_invariant(agent, sampled_decisions(game))
