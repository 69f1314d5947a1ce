"""Solves one stage: by sweeps where their error can be bounded, and otherwise by `careful.py`.

The glossary in `__init__.py` defines the terms, such as stage, component, subgame, lead and gain.
"""

from collections.abc import Callable
from concurrent import futures
from typing import NamedTuple

import numpy as np

from agents.exact import careful, sweeps
from agents.exact.components import Components, find_components
from agents.exact.graph import Graph, graph_bytes
from agents.exact.subgame import Subgame, cut_out, spans
from agents.exact.sweeps import Goals, Work
from envs.engine import bind
from envs.support import Array, Progress

RequireRoom = Callable[[float], object]
"""A callback that gets the bytes needed beside the stage's graph, and raises if they do not fit."""

_CAREFUL_BYTES = 400  # Each edge of a subgame takes this much, with the chains and their factors.
_SECONDS_BETWEEN_REPORTS = 0.2


class SweepsFailedError(Exception):
    """A component needs the careful methods, and the caller did not allow them."""


class Choices(NamedTuple):
    """The action probabilities of decisions whose play does not follow from the leads alone."""

    nodes: Array
    """(N,): for each action, its decision's row in the game's leads."""
    probabilities: Array
    """(N,): each action's probability. The legal actions of one decision are consecutive."""


class StageResult(NamedTuple):
    """What solving a stage leaves beside its leads. The bounds are as in `Work.bounds`."""

    error: float
    """The largest error of any node."""
    gain: float
    """The largest gain from any node. In the game's first stage, the gain from the start."""
    choices: list[Choices]


def _room_for_excerpt(graph: Graph) -> Graph:
    """Return the arrays for the *excerpt*, a compact copy of the component that is being swept.

    They could hold the whole stage, but pages that are never written take no memory.
    """
    return Graph(
        first_branch=np.zeros(len(graph.first_branch), np.uint32),
        first_edge=np.zeros(len(graph.first_edge), np.uint32),
        probability=np.empty_like(graph.probability),
        mover=np.empty_like(graph.mover),
        target=np.empty_like(graph.target),
        start=0,
        turn_bits=graph.turn_bits,
    )


def _new_work(graph: Graph, components: Components, columns: int) -> Work:
    """Return the working space for a stage in which nothing is solved yet."""
    nodes = len(components.order)
    most_rows = nodes + len(graph.target)  # At worst, every edge is an exit with a row of its own.
    widest_branch = np.diff(graph.first_edge).max()
    return Work(
        status=np.full(len(components.first) - 1, sweeps.WAITING, np.int8),
        bounds=np.full((nodes, 2), np.inf, np.float32),
        leads=np.empty((most_rows, columns)),
        durations=np.empty((most_rows, 1)),
        worth=np.empty(widest_branch),
        backed_up=np.empty(columns),
        shared=np.zeros(2, np.int64),
    )


class _Stage:
    """A stage that is being solved. The arguments are those of `solve_stage`."""

    def __init__(
        self,
        graph: Graph,
        goals: Goals,
        leads: Array,
        require_room: RequireRoom,
        progress: Progress,
    ) -> None:
        self._graph = graph
        self._goals = goals
        self._leads = leads
        self._require_room = require_room
        self._progress = progress
        self.components: Components = find_components(graph)
        self.choices: list[Choices] = []
        nodes = len(self.components.order)
        # The excerpt will take the largest component's share of the graph's memory.
        largest_share = np.diff(self.components.first).max() / nodes
        stage_bytes = graph_bytes(nodes, len(graph.probability), len(graph.target))
        require_room(largest_share * stage_bytes)
        self._excerpt = _room_for_excerpt(graph)
        self.work = _new_work(graph, self.components, columns=leads.shape[1])

    def _report(self, share: float = 0) -> None:
        """Report the share of the nodes that is solved. It ignores `share`, to be a `Progress`."""
        self._progress(self.work.shared[sweeps.DONE] / len(self.components.order))

    def sweep(self, continues_after_failure: bool) -> Array:
        """Sweep all components whose exits are solved, and return those in which that failed."""
        # The kernel runs in another thread, so this one stays free for the progress and for Ctrl-C.
        with futures.ThreadPoolExecutor(1) as pool:
            try:
                job = pool.submit(
                    bind(sweeps.solve_components),
                    self._graph,
                    self._goals,
                    self._leads,
                    self.components,
                    self._excerpt,
                    self.work,
                    continues_after_failure,
                )
                while not futures.wait([job], _SECONDS_BETWEEN_REPORTS).done:
                    self._report()
            except BaseException:
                self.work.shared[sweeps.STOP] = 1
                raise
        job.result()  # This raises whatever the kernel has raised.
        return np.flatnonzero(self.work.status == sweeps.FAILED)

    def solve_carefully(self, failed: Array) -> None:
        """Solve components that do not lead to each other, together if one method suits all."""
        first = self.components.first
        places, index_in_failed = spans(first[failed], first[failed + 1])
        nodes = self.components.order[places].astype(np.int64)
        expected_edges = len(nodes) * len(self._graph.target) / len(self.components.order)
        self._require_room(_CAREFUL_BYTES * expected_edges)
        subgame, vertex_of_node = cut_out(self._graph, self._leads, nodes)
        # Each component alone may be zero-sum, and so have an exact method, where all are not.
        if len(failed) > 1 and not careful.is_zero_sum(subgame, self._goals.aims):
            for index in range(len(failed)):
                self.solve_carefully(failed[index : index + 1])
            return

        answer = careful.solve_subgame(subgame, self._goals, self._report)
        rows = self._graph.start + nodes
        self._leads[rows] = answer.leads[vertex_of_node]
        errors = np.full(len(nodes), answer.error)
        own_bounds = np.column_stack([errors, answer.gains[vertex_of_node]])
        # No score is off by more than 1, and an infinite bound would stand for an unsolved node.
        own_bounds = np.fmin(own_bounds, 1)
        self.work.bounds[nodes] = self._bounds_after_exits(failed)[index_in_failed] + own_bounds
        self.work.status[failed] = sweeps.SOLVED
        self.work.shared[sweeps.DONE] += len(nodes)
        self.choices.append(_choices_at_nodes(subgame, answer.policy, vertex_of_node, rows))

    def _bounds_after_exits(self, failed: Array) -> Array:
        """Return the largest error and gain (failed, 2) after the exits of some components."""
        inspect_edges = bind(sweeps.inspect_edges)
        bounds = []
        for component in failed:
            error, gain, _ = inspect_edges(
                self._graph, self.components, component, self.work.bounds
            )
            bounds.append((error, gain))
        return np.array(bounds)


def _choices_at_nodes(
    subgame: Subgame, policy: Array, vertex_of_node: Array, rows: Array
) -> Choices:
    """Return the part of a subgame's policy that can be stored: that at decisions with a node.

    Args:
        subgame: the subgame that was solved.
        policy: (edges,), how it is played.
        vertex_of_node: (nodes,), the vertex of each of its nodes.
        rows: (nodes,), the row of each of those nodes in the game's leads.
    """
    row_of_vertex = np.full(subgame.size, -1)
    row_of_vertex[vertex_of_node] = rows
    row_of_edge = row_of_vertex[subgame.source]
    has_node = row_of_edge >= 0
    is_stored = subgame.is_choice & has_node
    return Choices(row_of_edge[is_stored], policy[is_stored])


def solve_stage(
    graph: Graph,
    goals: Goals,
    leads: Array,
    may_be_careful: bool,
    require_room: RequireRoom,
    progress: Progress,
) -> StageResult:
    """Fill in a stage's rows of `leads`, in which those of later stages must be known.

    Args:
        graph: the stage.
        goals: what the free seats seek.
        leads: (rows, columns) for the whole game.
        may_be_careful: whether components that sweeps cannot solve go to `careful.py`. The graph
            must then have no turns.
        require_room: a callback that may refuse the memory for the largest component.
        progress: a callback that gets the share that is done.

    Raises:
        SweepsFailedError: if sweeps cannot solve a component, and `may_be_careful` is false.
    """
    stage = _Stage(graph, goals, leads, require_room, progress)
    # Once failed components are solved, those that were waiting for them can be swept.
    while True:
        failed = stage.sweep(continues_after_failure=may_be_careful)
        if not len(failed):
            break
        if not may_be_careful:
            raise SweepsFailedError
        stage.solve_carefully(failed)
    error, gain = stage.work.bounds.max(axis=0).tolist()
    if graph.start == 0:  # Node 0 is the start of the game, and only its gain counts for the gap.
        gain = float(stage.work.bounds[0, sweeps.GAIN])
    return StageResult(error, gain, stage.choices)
