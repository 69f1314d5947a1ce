"""Lists a game within the memory limit, and refuses as early as possible one that is too large."""

import functools
import math

from agents.exact import memory
from agents.exact.explorer import Explorer, Reductions, Size
from agents.exact.graph import graph_bytes, turn_bits
from agents.exact.index import SLOT_BYTES
from agents.exact.listing import LEAST_STAGE, Listing, list_game
from agents.exact.memory import NotExactError
from agents.exact.sampling import least_nodes
from agents.messages import title
from envs import Game
from envs.support import Progress, quiet
from envs.support.ownership import is_own

_MOST_OUTCOMES_BY_EDGE = 50
_OUTCOME_BYTES = 16

_sizes: dict[object, tuple[Size, int]] = {}
"""For each listing, lower bounds on its size and on the number of nodes in its largest stage."""


class TooSlowError(Exception):
    """Listing a game takes more effort than was allowed."""


@functools.lru_cache(64)
def _least_nodes(game: Game, fingerprint: str, reductions: Reductions, enough: float) -> int:
    """Cache `least_nodes`, which takes about a second. The play page needs it at every move."""
    return least_nodes(Explorer(game, reductions), enough)


class Lister:
    """Lists one game under some reductions, and knows what solving it takes.

    Args:
        game: the game to solve.
        reductions: which positions are held.
        is_staged: whether to use the part `stages`.
    """

    def __init__(self, game: Game, reductions: Reductions, is_staged: bool) -> None:
        self._game = game
        self._reductions = reductions
        self._is_staged = is_staged
        self._key = (game, game.fingerprint, reductions, is_staged)
        columns = 1 if game.num_players == 2 else game.num_players
        self._node_bytes = game.dtype.itemsize + SLOT_BYTES + 8 * columns

    @functools.cached_property
    def explorer(self) -> Explorer:
        """The game's compiled rules."""
        return Explorer(self._game, self._reductions)

    def _refusal(self, nodes: int) -> NotExactError:
        others = "".join(f" {reason}" for reason in self._game.withheld.values())
        if is_own(type(self._game).__module__):
            others += " If a field only counts up, as a turn counter does, no memory is enough."
        return NotExactError(
            f"this game ({title(self._game)}) is too large, so no exact solver fits: it has at "
            f"least {nodes:,} positions, which exceed the limit of {memory.limit() / 1e9:g} GB of "
            f"memory. {memory.ADVICE}{others}"
        )

    def require_room(self, size: Size, largest_stage: int, more_bytes: float = 0) -> int:
        """Return the bytes that it takes to solve a game of this size.

        Raises:
            NotExactError: if those bytes, which include `more_bytes`, exceed the limit.
        """
        share = min(largest_stage / max(size.expanded, 1), 1)
        stage_bytes = graph_bytes(largest_stage, share * size.branches, share * size.edges)
        needed = size.nodes * self._node_bytes + stage_bytes + more_bytes
        if needed >= memory.limit():
            raise self._refusal(size.nodes)
        # Merged outcomes take no memory, so without a limit of their own they could take very long.
        most_outcomes = max(_MOST_OUTCOMES_BY_EDGE * size.edges, memory.limit() / _OUTCOME_BYTES)
        if size.outcomes > most_outcomes:
            raise NotExactError(
                f"this game ({title(self._game)}) is too large: its positions have at least "
                f"{size.outcomes:,} chance outcomes in all, and the limit for those grows with "
                f"that for memory. {memory.ADVICE}"
            )
        # An edge names a node or an exit, with its turns, in 32 bits.
        most = 2 ** (32 - turn_bits(self._game, self._reductions))
        if max(size.nodes, largest_stage + share * size.edges) >= 0.99 * most:
            raise NotExactError(
                f"this game ({title(self._game)}) is too large for the solver to number, with any "
                f"amount of memory: it has at least {size.nodes:,} positions."
            )
        return int(needed)

    def _least_stage(self, nodes: int) -> int:
        return min(nodes, LEAST_STAGE) if self._is_staged else nodes

    def _require_nodes(self, nodes: int) -> None:
        size = Size(nodes, expanded=nodes, branches=nodes, edges=nodes, outcomes=0, tickets=0)
        self.require_room(size, self._least_stage(nodes))

    def require_plausible(self) -> None:
        """Refuse, within about a second, a game that is known or seen to be too large."""
        seats = self._game.num_players if self._reductions.rotation else 1
        self._require_nodes(self._game.least_positions // seats)
        if self._key in _sizes:
            self.require_room(*_sizes[self._key])
        if not memory.holds(self._key):
            enough = min(memory.limit() / self._node_bytes, 2**32)
            fingerprint = self._game.fingerprint
            self._require_nodes(_least_nodes(self._game, fingerprint, self._reductions, enough))

    def listing(self, progress: Progress = quiet, most_effort: float = math.inf) -> Listing:
        """Return the listing, which this process keeps while there is room.

        Raises:
            NotExactError: if solving the game would pass the memory limit.
            TooSlowError: if listing it takes more than `most_effort`.
        """

        def note(size: Size, largest_stage: int) -> None:
            """Remember the size so far, and free the memory that it needs, or else refuse it."""
            known = (size, largest_stage)
            _sizes[self._key] = max(known, _sizes.get(self._key, known))
            memory.make_room(self.require_room(size, largest_stage))

        def watch(size: Size) -> None:
            note(size, self._least_stage(size.nodes))
            if size.effort > most_effort:
                raise TooSlowError
            # The total is unknown. The expanded share of the nodes found so far is high from early
            # on, so a high power of that share serves as the progress.
            progress((size.expanded / size.nodes) ** 8)

        def make() -> Listing:
            listing = list_game(self.explorer, self._is_staged, watch)
            note(listing.size, max(map(len, listing.stages)))
            return listing

        self.require_plausible()
        if self._key in _sizes and _sizes[self._key][0].effort > most_effort:
            raise TooSlowError
        return memory.kept(self._key, 0, make)
