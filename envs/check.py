"""`check_game`, the thorough check of a new game's rules."""

import math

import numpy as np

from envs.checking.inspector import Inspector
from envs.checking.trail import ENDED, Trail
from envs.engine.arrays import SlipError
from envs.game import Game, require_game
from envs.support import checks, prefixed


def check_game(game: Game, moves: int = 3000) -> None:
    """Play random games, and raise an error at the first mistake that shows in the rules.

    Every game of your own gets most of this check when it is first used. This call also reports
    three things that are usually mistakes but can be intended: a winner that is never set, an
    observation that is the same for every seat, and a number that overflows its field without
    changing the play.

    Args:
        game: The game to check.
        moves: About how many positions to look at closely.

    Raises:
        UsageError: If the rules have a mistake. The message names it and a position that shows it.
    """
    moves = checks.whole_number(moves, "moves", 1)
    inspector = Inspector(require_game(game), game.bind_unchecked)
    trail = inspector.inspect(moves, only_harmful_overflows=False)
    with prefixed(f"{game.name}: "):
        _require_winners(trail)
        sample_size = max(moves, 1000)
        stride = math.ceil(len(trail.positions) / sample_size)
        positions = trail.positions[::stride].copy()
        views = [inspector.observe(positions, seat) for seat in range(game.num_players)]
        if all(np.array_equal(view, views[0]) for view in views):
            raise SlipError(
                "observe gives every seat the same observation. It should number the seats "
                "starting from the observer, since one network plays all seats."
            )


def _require_winners(trail: Trail) -> None:
    if not len(trail.lengths):
        raise SlipError(
            f"no game ended in {len(trail.moves):,} random moves. Does a rule ever set winner?"
        )
    winners = trail.positions["winner"][trail.moves == ENDED]
    if (winners < 0).all():
        raise SlipError(
            f"all {len(trail.lengths)} random games ended in a draw. Does a rule ever set winner?"
        )
