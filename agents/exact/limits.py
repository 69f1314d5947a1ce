"""Which games can be solved, by what and how soon, and which agents can be scored exactly."""

from agents.exact.induction import InductionSolver
from agents.exact.own_solver import OwnSolver
from agents.exact.solver import NotExactError, Solver, memory_limit
from agents.mixtures import Mixture
from envs import Batch, Game
from envs.batch.memory import remembers
from envs.batch.opponents import has_probabilities
from envs.engine import bytewise
from envs.support import Array

_SOLVERS: tuple[type[Solver], ...] = (OwnSolver, InductionSolver)
_SAMPLED_GAMES, _SAMPLED_STEPS = 32, 16


def has_solver(game: Game) -> bool:
    """Tell whether the game has a solver for its options, however much memory that would take."""
    return any(solver.part in game.parts for solver in _SOLVERS)


def solver_for(game: Game) -> Solver:
    for solver in _SOLVERS:
        if solver.part in game.parts:
            return solver(game)
    withheld = [game.withheld[solver.part] for solver in _SOLVERS if solver.part in game.withheld]
    reason = f" with these options. {withheld[0]}" if withheld else "."
    raise NotExactError(f"{game.name} has no exact solver{reason} For a strong agent use mcts, or a shipped expert.")


def is_solvable(game: Game) -> bool:
    return has_solver(game) and solver_for(game).memory() <= memory_limit()


def require_solvable(game: Game, agents: int = 0) -> Solver:
    """Return the solver, or refuse a game that cannot be solved with so many agents, before anything is allocated."""
    solver = solver_for(game)
    solver.require_memory(solver.memory(agents))
    return solver


def can_solve_within(game: Game, seconds: float) -> bool:
    """Tell whether the equilibrium is in the user's cache, or is expected to be solved in `seconds`."""
    return is_solvable(game) and (solver_for(game).seconds() <= seconds or solver_for(game).is_cached())


def can_score_within(game: Game, seconds: float) -> bool:
    """Tell whether an exact score of one quick agent against another fits the memory limit and `seconds`."""
    if not has_solver(game):
        return False
    solver = solver_for(game)
    return solver.memory(agents=2) <= memory_limit() and solver.seconds(agents=2) <= seconds


def _early_decisions(game: Game) -> Array:
    batch, seen = Batch(game, _SAMPLED_GAMES), []
    batch.reset()
    for _ in range(_SAMPLED_STEPS):
        seen.append(batch.positions)
        batch.step(batch.random_actions())
    return bytewise.concatenate(seen)


def require_exact_agent(game: Game, agent: object, name: str = "this agent") -> None:
    """Refuse, quickly, an agent that cannot be scored exactly."""
    solver = require_solvable(game, agents=1)
    if remembers(agent):
        kind = " is a mixture, which" * isinstance(agent, Mixture)
        raise NotExactError(f"{name}{kind} remembers its games, so it has no exact score.")
    if not has_probabilities(agent):
        raise NotExactError(f"{name} has no method probabilities(positions), so it has no exact score.")
    # The first decisions are few among all that the solver probes later, but every game passes through them.
    positions = _early_decisions(game)
    if len(choices := positions.compress(game.arrays.masks(positions).sum(axis=1) > 1)):
        solver.ask(agent, choices)
