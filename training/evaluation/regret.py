"""Regret: what an agent's decisions lose against perfect play, in a solved game."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import agents
from agents.exact.limits import require_solvable
from agents.exact.memory import NotExactError
from agents.exact.solution import equilibrium, perfect_play
from envs.batch.opponents import Agent
from envs.engine import streams
from envs.game import Game, require_game
from envs.support import Array, Progress, formats, parsing, part_of
from training.evaluation.matches import MAX_GAMES, Advance, Block, BlockPlay, blocks, resolved
from training.evaluation.statistics import Tally

DEFAULT_GAMES = 2000
WRONG = 1e-4
"""A choice that loses more than this is wrong."""
CUT_OFF = "cut off"
"""The key in `by_phase` for the value that was lost by leaving games unfinished."""


def _phases(game: Game, positions: Array) -> Iterator[tuple[str, Array]]:
    """Yield each phase's name, and which positions are in it. By default, all are in `act`."""
    has_phases = "phase" in (game.dtype.names or ())
    codes = positions["phase"] if has_phases else np.zeros(len(positions))
    for code, example in zip(*np.unique(codes, return_index=True), strict=True):
        name = game.write_dict(positions[example]).get("phase", "act")
        yield str(name), codes == code


class _Charges:
    """A listener that charges each of an agent's decisions what it loses against the best action.

    Attributes:
        lost: For each phase, the sum (G,) in each game.
        wrong: For each phase, the number of wrong choices.
        choices: For each phase, the number of decisions with more than one legal action.
    """

    def __init__(self, game: Game, agent: Agent, games: int) -> None:
        self._game = game
        self._agent = agent
        self._solution = perfect_play(game)
        self.lost: dict[str, Array] = defaultdict(lambda: np.zeros(games))
        self.wrong: dict[str, int] = defaultdict(int)
        self.choices: dict[str, int] = defaultdict(int)

    def __call__(self, games: Array, positions: Array, moves: Array, agent: Agent | None) -> None:
        if agent is not self._agent:
            return
        choices = self._solution.choices(positions)
        is_chosen = choices.expansion.move == moves[choices.expansion.parent]
        best_values = np.maximum.reduceat(choices.mover_values, choices.first)
        losses = best_values - choices.mover_values[is_chosen]
        has_choice = np.diff(choices.first, append=len(is_chosen)) > 1
        for phase, rows in _phases(self._game, positions):
            self.lost[phase][games[rows]] += losses[rows]
            self.wrong[phase] += (losses[rows] > WRONG).sum()
            self.choices[phase] += has_choice[rows].sum()

    def charge_cut_off(self, games: Array, finals: Array, seats: Array) -> None:
        """Charge unfinished games what their last positions were worth beyond a draw.

        Stalling loses nothing in any single decision, so an agent could otherwise stall for ever
        without regret.
        """
        values = self._solution.values(finals)[np.arange(len(games)), seats]
        self.lost[CUT_OFF][games] = np.maximum(values - 1 / self._game.num_players, 0)


class _Played(NamedTuple):
    """A block's charges, and the seat (G,) that the agent held in each of its games."""

    charges: _Charges
    seats: Array


def require_solved(game: Game) -> None:
    """Refuse a game in which regret cannot be measured."""
    try:
        require_solvable(require_game(game))
    except NotExactError as error:
        advice = "Regret needs the solution; without it, use the arena."
        raise NotExactError(error.reason, advice) from None


def _play(game: Game, source: Any, block: Block, progress: Progress) -> _Played:
    """Play a block against the equilibrium."""
    # Many libraries take only seeds of 32 bits.
    agent_seed = streams.derive_seed(block.seed, 0) >> 32
    rival_seed = streams.derive_seed(block.seed, 1) >> 32
    agent = agents.make(source, game, agent_seed)
    rival = equilibrium(game, rival_seed)
    charges = _Charges(game, agent, block.size)
    lineup = [agent] + [rival] * (game.num_players - 1)
    play = BlockPlay(game, lineup, block, listeners=[charges, Advance(block.size, progress)])
    games = play.play()
    seats = games.seats_of(0)
    cut_off = np.flatnonzero(games.truncated)
    if len(cut_off):
        charges.charge_cut_off(cut_off, play.finals.take(cut_off), seats[cut_off])
    return _Played(charges, seats)


def _figures(played: list[_Played], phases: list[str], games_by_seat: Array) -> dict[str, float]:
    """Return `lost` and `wrong` over some phases. Every seat has the same weight in `lost`."""
    lost_by_seat = np.zeros(len(games_by_seat))
    wrong = 0
    choices = 0
    for charges, seats in played:
        for phase in charges.lost:
            if phase in phases:
                lost_by_seat += np.bincount(seats, charges.lost[phase], len(games_by_seat))
                wrong += charges.wrong[phase]
                choices += charges.choices[phase]
    lost = np.mean(lost_by_seat / games_by_seat)
    return {"lost": float(lost), "wrong": float(wrong / max(choices, 1))}


def measure_regret(
    game: Game,
    agent: Any,
    games: int = DEFAULT_GAMES,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure the score that an agent gives away in a game against perfect play.

    The agent plays against `equilibrium`, and each of its decisions is charged its exact loss. A
    game that is cut off is also charged what its last position was worth beyond a draw.

    Args:
        game: A game that can be solved.
        agent: An agent or a spec.
        games: The number of games.
        seed: Decides the games. None takes a fresh seed.
        progress: A function that is called with the share of the games that is played.

    Returns:
        A dict. `lost` is the mean loss in a game, and `low` and `high` are its 95% interval.
        `wrong` is the share of choices that lose more than 0.0001. `by_phase` has `lost` and
        `wrong` for each phase of a turn.

    Raises:
        NotExactError: If the game cannot be solved.
    """
    require_solved(game)
    players = game.num_players
    seed = streams.check_seed(seed)
    games = parsing.count(games, "games", players, MAX_GAMES)
    source = resolved(agent, game)
    played = []
    tallies = []
    for block in blocks(games, players, seed):
        share = part_of(progress, block.first / block.size, games / block.size)
        charges, seats = _play(game, source, block, share)
        played.append(_Played(charges, seats))
        lost_by_game = sum(charges.lost.values(), start=np.zeros(block.size))
        tallies.append(Tally.of(lost_by_game, seats, players))

    tally = sum(tallies[1:], tallies[0])
    phases = sorted({phase for charges, _ in played for phase in charges.lost})
    total = _figures(played, phases, tally.games)
    _, low, high = tally.corrected_estimate()
    return {
        "format": formats.FORMAT,
        "game": game.describe(),
        "games": games,
        "lost": total["lost"],
        "low": min(low, total["lost"]),
        "high": max(high, total["lost"]),
        "wrong": total["wrong"],
        "by_phase": {phase: _figures(played, [phase], tally.games) for phase in phases},
    }
