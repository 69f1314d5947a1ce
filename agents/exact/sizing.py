"""Lists a game within the memory limit, and refuses as early as possible one that is too large.

The glossary in `__init__.py` defines node, edge, stage, exit, column and turns.
"""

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

_LEAD_BYTES = 8
# A game may have this many chance outcomes for each edge. It may also have as many as would fit the
# memory limit if each took `_OUTCOME_BYTES`.
_MOST_OUTCOMES_PER_EDGE = 50
_OUTCOME_BYTES = 16
_NUMBER_BITS = 32  # Nodes and the targets of edges are numbered by a uint32.
_USABLE_NUMBERS = 0.99  # Only this share of those numbers is used, since the sizes are estimates.
_PROGRESS_POWER = 8
_SHARE_BEFORE_FORECAST = 0.1  # The first nodes may be untypical, so they give no forecast.
_FORECAST_MARGIN = 1.5  # The later nodes may have fewer edges than the earlier ones.

_sizes: dict[object, tuple[Size, int]] = {}
"""For each listing, lower bounds on its size and on the number of nodes in its largest stage.

They outlive the listing, so a game that was refused once is refused at once the next time.
"""


class TooSlowError(Exception):
    """Listing a game takes more effort than was allowed."""


def _is_too_slow(size: Size, most_effort: float) -> bool:
    """Tell whether a listing that has come this far takes more than `most_effort` in all.

    Every node that has been found will be expanded too, so the answer often comes early.
    """
    if size.effort <= _SHARE_BEFORE_FORECAST * most_effort:
        return False
    forecast = size.effort * size.nodes / size.expanded
    return size.effort > most_effort or forecast > _FORECAST_MARGIN * most_effort


@functools.lru_cache(64)
def _least_nodes(game: Game, fingerprint: str, reductions: Reductions, enough: float) -> int:
    """Cache `least_nodes`, which takes about a second. The play page needs it at every move.

    The fingerprint keeps the cache from serving edited rules.
    """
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
        # A node has a position, a place in the index, and a row of leads.
        self._node_bytes = game.dtype.itemsize + SLOT_BYTES + _LEAD_BYTES * columns

    @functools.cached_property
    def explorer(self) -> Explorer:
        """The game's compiled rules."""
        return Explorer(self._game, self._reductions)

    def _refusal(self, nodes: int) -> NotExactError:
        """Return the error for a game whose nodes do not fit the memory."""
        # The game may know why it lacks a part that would have saved memory.
        hints = "".join(f" {reason}" for reason in self._game.withheld.values())
        is_users_game = is_own(type(self._game).__module__)
        if is_users_game:
            hints += " If a field only counts up, as a turn counter does, no memory is enough."
        return NotExactError(
            f"this game ({title(self._game)}) is too large, so no exact solver fits: it has at "
            f"least {nodes:,} positions, which exceed the limit of {memory.limit() / 1e9:g} GB of "
            f"memory. {memory.ADVICE}{hints}"
        )

    def require_room(self, size: Size, largest_stage: int, more_bytes: float = 0) -> int:
        """Return the bytes that it takes to solve a game of this size.

        Args:
            size: the size of the game, or of what has been listed so far.
            largest_stage: the number of nodes in the largest stage.
            more_bytes: what is needed beside the nodes and the graph of that stage.

        Raises:
            NotExactError: if the game exceeds the memory limit, or another limit of the solver.
        """
        # The stage is taken to have the same share of the branches and edges as of the nodes.
        share = min(largest_stage / max(size.expanded, 1), 1)
        stage_branches = share * size.branches
        stage_edges = share * size.edges
        stage_bytes = graph_bytes(largest_stage, stage_branches, stage_edges)
        needed = size.nodes * self._node_bytes + stage_bytes + more_bytes
        if needed >= memory.limit():
            raise self._refusal(size.nodes)
        # Merged outcomes take no memory, so without a limit of their own they could take very long.
        most_outcomes = max(_MOST_OUTCOMES_PER_EDGE * size.edges, memory.limit() / _OUTCOME_BYTES)
        if size.outcomes > most_outcomes:
            raise NotExactError(
                f"this game ({title(self._game)}) is too large: its positions have at least "
                f"{size.outcomes:,} chance outcomes in all, and the limit for those grows with "
                f"that for memory. {memory.ADVICE}"
            )
        # An edge's target shares its bits with its turns. It is a node of the game, or else a row
        # of the excerpt in `sweeps.py`, which has one for each node and each exit of a component.
        most_targets = 2 ** (_NUMBER_BITS - turn_bits(self._game, self._reductions))
        targets = max(size.nodes, largest_stage + stage_edges)
        if targets >= _USABLE_NUMBERS * most_targets:
            raise NotExactError(
                f"this game ({title(self._game)}) is too large for the solver to number, with any "
                f"amount of memory: it has at least {size.nodes:,} positions."
            )
        return int(needed)

    def _least_stage(self, nodes: int) -> int:
        """Return how many of a game's nodes to expect in its largest stage, at the least."""
        return min(nodes, LEAST_STAGE) if self._is_staged else nodes

    def _require_nodes(self, nodes: int) -> None:
        """Refuse a number of nodes that would not fit, even with only one edge each."""
        size = Size(nodes, expanded=nodes, branches=nodes, edges=nodes, outcomes=0, tickets=0)
        self.require_room(size, self._least_stage(nodes))

    def require_plausible(self) -> None:
        """Refuse, within about a second, a game that is known or seen to be too large."""
        positions_per_node = self._game.num_players if self._reductions.rotation else 1
        self._require_nodes(self._game.least_positions // positions_per_node)
        if self._key in _sizes:
            size, largest_stage = _sizes[self._key]
            self.require_room(size, largest_stage)
        if not memory.holds(self._key):
            most_nodes = min(memory.limit() / self._node_bytes, 2**_NUMBER_BITS)
            fingerprint = self._game.fingerprint
            estimate = _least_nodes(self._game, fingerprint, self._reductions, most_nodes)
            self._require_nodes(estimate)

    def listing(self, progress: Progress = quiet, most_effort: float = math.inf) -> Listing:
        """Return the listing, which this process keeps while there is room.

        Raises:
            NotExactError: if solving the game would pass the memory limit.
            TooSlowError: if its `Size.effort` is more than `most_effort`, or is forecast to be.
        """

        def note(size: Size, largest_stage: int) -> None:
            """Remember the size so far, and free the memory that it needs, or else refuse it."""
            found = (size, largest_stage)
            found_earlier = _sizes.get(self._key, found)
            _sizes[self._key] = max(found, found_earlier)
            needed = self.require_room(size, largest_stage)
            memory.make_room(needed)

        def watch(size: Size) -> None:
            note(size, self._least_stage(size.nodes))
            if _is_too_slow(size, most_effort):
                raise TooSlowError
            # The total is unknown. The expanded share of the nodes found so far is high from early
            # on, so a high power of that share serves as the progress.
            expanded_share = size.expanded / size.nodes
            progress(expanded_share**_PROGRESS_POWER)

        def make() -> Listing:
            listing = list_game(self.explorer, self._is_staged, watch)
            largest_stage = max(len(stage) for stage in listing.stages)
            note(listing.size, largest_stage)
            return listing

        self.require_plausible()
        if self._key in _sizes:
            known_size, _ = _sizes[self._key]
            if _is_too_slow(known_size, most_effort):
                raise TooSlowError
        # No room is made in advance, since `note` makes it as the listing grows.
        return memory.kept(self._key, needed=0, make=make)
