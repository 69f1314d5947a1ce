"""Solves one stage: by sweeps where their error can be bounded, and otherwise by `careful.py`."""

from collections.abc import Callable
from concurrent import futures
from typing import NamedTuple

import numpy as np

from agents.exact import careful, sweeps
from agents.exact.components import Components, find_components
from agents.exact.graph import Graph, graph_bytes
from agents.exact.subgame import cut_out, spans
from agents.exact.sweeps import Goals, Work
from envs.engine import bind
from envs.support import Array, Progress

RequireRoom = Callable[[float], object]
"""A callback that gets the bytes needed beside the stage's graph, and raises if they do not fit."""

_CAREFUL_BYTES = 400  # For each edge of a subgame, with its chains and their factors.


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
    gain: float
    """The largest gain from any node. In the game's first stage, the gain from the start."""
    choices: list[Choices]


class _Stage:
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
        share = np.diff(self.components.first).max() / nodes
        require_room(share * graph_bytes(nodes, len(graph.probability), len(graph.target)))
        # The *excerpt* holds a compact copy of the component that is being swept. Its arrays could
        # hold the whole stage, but pages that are never written take no memory.
        self._excerpt = Graph(
            first_branch=np.zeros(len(graph.first_branch), np.uint32),
            first_edge=np.zeros(len(graph.first_edge), np.uint32),
            probability=np.empty_like(graph.probability),
            mover=np.empty_like(graph.mover),
            target=np.empty_like(graph.target),
            start=0,
            turn_bits=graph.turn_bits,
        )
        rows = nodes + len(graph.target)
        self.work = Work(
            status=np.full(len(self.components.first) - 1, sweeps.WAITING, np.int8),
            bounds=np.full((nodes, 2), np.inf, np.float32),
            leads=np.empty((rows, leads.shape[1])),
            durations=np.empty((rows, 1)),
            worth=np.empty(np.diff(graph.first_edge).max()),
            backed_up=np.empty(leads.shape[1]),
            shared=np.zeros(2, np.int64),
        )

    def _report(self, share: float = 0) -> None:
        self._progress(self.work.shared[sweeps.DONE] / len(self.components.order))

    def sweep(self, continues_after_failure: bool) -> Array:
        """Sweep all components that are ready, and return those in which that failed."""
        arguments = (self._graph, self._goals, self._leads, self.components, self._excerpt)
        # This thread stays free for the progress and for Ctrl-C.
        with futures.ThreadPoolExecutor(1) as pool:
            try:
                job = pool.submit(
                    bind(sweeps.solve_components), *arguments, self.work, continues_after_failure
                )
                while not futures.wait([job], 0.2).done:
                    self._report()
            except BaseException:
                self.work.shared[sweeps.STOP] = 1
                raise
        job.result()
        return np.flatnonzero(self.work.status == sweeps.FAILED)

    def solve_carefully(self, failed: Array) -> None:
        """Solve components that do not lead to each other, together if one method suits all."""
        first = self.components.first
        places, owner = spans(first[failed], first[failed + 1])
        nodes = self.components.order[places].astype(np.int64)
        edges = len(nodes) * len(self._graph.target) / len(self.components.order)
        self._require_room(_CAREFUL_BYTES * edges)
        subgame, vertices = cut_out(self._graph, self._leads, nodes)
        if len(failed) > 1 and not careful.is_zero_sum(subgame, self._goals.aims):
            for index in range(len(failed)):
                self.solve_carefully(failed[index : index + 1])
            return
        answer = careful.solve_subgame(subgame, self._goals, self._report)
        self._leads[self._graph.start + nodes] = answer.leads[vertices]
        inherit = bind(sweeps.inherit)
        inherited = np.array(
            [inherit(self._graph, self.components, k, self.work.bounds)[:2] for k in failed]
        )
        # No score is off by more than 1, and an infinite bound would stand for an unsolved node.
        bounds = np.column_stack([np.full(len(nodes), answer.error), answer.gains[vertices]])
        self.work.bounds[nodes] = inherited[owner] + np.fmin(bounds, 1)
        self.work.status[failed] = sweeps.SOLVED
        self.work.shared[sweeps.DONE] += len(nodes)
        rows = np.full(subgame.size, -1)
        rows[vertices] = self._graph.start + nodes
        is_held = subgame.is_choice & (rows[subgame.source] >= 0)
        self.choices.append(Choices(rows[subgame.source[is_held]], answer.policy[is_held]))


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
    while True:
        failed = stage.sweep(continues_after_failure=may_be_careful)
        if not len(failed):
            break
        if not may_be_careful:
            raise SweepsFailedError
        stage.solve_carefully(failed)
    error, gain = stage.work.bounds.max(axis=0).tolist()
    if graph.start == 0:
        gain = float(stage.work.bounds[0, sweeps.GAIN])
    return StageResult(error, gain, stage.choices)
