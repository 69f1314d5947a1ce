"""The games that a learner plays, and its opponents in them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import agents
from agents.messages import title
from agents.networks.weights import Weights
from envs import Game
from envs.batch.devices import HOST, ArrayOrTensor, Device, DeviceArray
from envs.batch.opponents import Agent, Opponent
from envs.batch.seating import Seating
from envs.batch.slots import MaxSteps, NoChoiceError, Slots, Step
from envs.support import Array, UsageError, checks

SELF = "self"
PAST = "past"
SNAPSHOTS = 8
"""How many networks the opponent `past` has. Network `k` is taken `k / SNAPSHOTS` into the run."""


def require_choices(game: Game) -> None:
    """Refuse a game in which there is nothing to decide."""
    try:
        Slots(game, size=1, seed=0, max_steps=None, skip_forced=True).deal()
    except NoChoiceError:
        raise UsageError(
            f"nobody ever has a choice in {title(game)}, so there is nothing to learn"
        ) from None


def is_self_play(opponents: Sequence[Any]) -> bool:
    """Tell whether the learner holds every seat.

    Raises:
        UsageError: If `opponents` is not a list with at least one entry.
    """
    if type(opponents) not in (list, tuple) or not opponents:
        raise UsageError(
            f"opponent must list one or more of self, past and specs, not {checks.show(opponents)}"
        )
    return all(opponent == SELF for opponent in opponents)


class Games:
    """Games in progress, in which every position that is handed out is the learner's to play.

    They step like a `Batch`: a game that ends restarts in the same step. The learner has one seat
    in each game. The players of the remaining seats are drawn uniformly from `opponents`, and move
    inside `step`. Nothing is dealt until the games are first used, so a learner that is made only
    to play costs little.

    Attributes:
        size: The number of games, N.
        opponents: `self`, `past`, specs and agents.
        past: The networks of the opponent `past` so far.
    """

    def __init__(
        self,
        game: Game,
        size: int,
        seed: int,
        opponents: Sequence[Any],
        max_steps: MaxSteps,
        skip_forced: bool,
        device: Device = HOST,
    ) -> None:
        self.game = game
        self.size = size
        self.device = device
        self.is_self_play = is_self_play(opponents)
        self.opponents = list(opponents)
        self.past: list[Weights] = []
        self._seed = seed
        self._max_steps = max_steps
        self._skip_forced = skip_forced
        # Each slot has its own counts, so that a GPU need not add them up in every step.
        self._decisions = device.zeros((size,), np.int64)
        self._finished = device.zeros((size,), np.int64)

    @functools.cached_property
    def _slots(self) -> Slots:
        return Slots(
            self.game, self.size, self._seed, self._max_steps, self._skip_forced, self.device
        )

    @functools.cached_property
    def seating(self) -> Seating:
        """Who holds which seat. Self-play does without it."""
        pool = [None if source == SELF else source for source in self.opponents if source != PAST]
        if PAST in self.opponents:  # Add placeholders, which `add_snapshot` replaces.
            pool += ["random"] * SNAPSHOTS
        return Seating(self._slots, self._seed, agents.make, pool=pool)

    @property
    def slots(self) -> Slots:
        """The games themselves, which are dealt when they are first needed."""
        if not self._slots.started:
            if self.is_self_play:
                self._slots.deal()
            else:
                self.seating.deal(self._slots.everywhere)
        return self._slots

    # What a learner uses

    @property
    def positions(self) -> Array:
        """A packed copy (N,) of the current positions, in numpy."""
        return self.device.to_host(self.slots.positions)

    @property
    def final_positions(self) -> Array:
        """A packed copy (N,) of the games' last positions. It is valid where one has just ended."""
        return self.device.to_host(self.slots.finals)

    @property
    def steps(self) -> int:
        """The learner's decisions in these games so far, without forced ones."""
        return int(self._decisions.sum())

    @property
    def finished(self) -> int:
        """How many games have ended so far."""
        return int(self._finished.sum())

    def look(self) -> Step:
        """Return what the games show now, with no rewards."""
        return self.slots.show()

    def step(self, actions: ArrayOrTensor) -> Step:
        """Play one action (N,) in every game, and then the opponents' turns.

        Raises:
            UsageError: If an action is illegal. Then no game has moved.
        """
        slots = self.slots
        actions = self.device.take_in(actions, "actions", self.size, np.int64)
        choices = self._choices()
        if self.is_self_play:
            view, endings = slots.step(actions, slots.everywhere)
        else:
            slots.require_legal(actions, slots.everywhere)
            endings = self.seating.step(actions, slots.everywhere)
            if endings.ended.any():
                self.seating.deal(endings.ended)
            view = slots.view()
        self._decisions += choices
        self._finished += endings.ended
        return slots.hand_out(view, endings)

    def _choices(self) -> DeviceArray | int:
        """Return 1 for each game in which the learner has a choice now, and 0 for the others."""
        return 1 if self._skip_forced else self.slots.count_legal() > 1

    # What the run uses

    def reseed_opponents(self, seed: int) -> None:
        """Make the opponents' own random choices follow from `seed`."""
        if not self.is_self_play:
            self.seating.reseed_members(seed)

    def check(self) -> None:
        """Raise a fault that has happened inside a CUDA graph."""
        if not self.device.is_host:
            self._slots.check()

    def wants_snapshot(self, share_done: float) -> bool:
        """Tell whether `past` should get a network, when `share_done` of the run is over."""
        is_due = len(self.past) < SNAPSHOTS and len(self.past) <= share_done * SNAPSHOTS
        return is_due and PAST in self.opponents

    def add_snapshot(self, weights: Weights, make_agent: Callable[[Weights], Agent]) -> None:
        """Give the opponent `past` one more network. Its networks are drawn equally often."""
        opponent = Opponent(make_agent(weights), self.game, agents.make)
        # The last `SNAPSHOTS` members belong to `past`, so this index counts from the end.
        self.seating.members[len(self.past) - SNAPSHOTS] = opponent
        self.past.append(weights)
        is_taken = np.arange(SNAPSHOTS) < len(self.past)
        self.seating.weights[-SNAPSHOTS:] = is_taken / len(self.past) * self.opponents.count(PAST)

    def set_steps(self, steps: int) -> None:
        """Set the count that `steps` returns."""
        _set_total(self._decisions, steps)

    def state(self) -> dict[str, Any]:
        """Return the state that `restore` needs to resume the games, on any device."""
        return {
            "slots": self.slots.state_dict(),
            "seating": None if self.is_self_play else self.seating.state_dict(),
            "steps": self.steps,
            "finished": self.finished,
            "past": [{"tensors": weights.tensors, "code": weights.code} for weights in self.past],
        }

    def restore(
        self, state: Mapping[str, Any], latest: Weights, make_agent: Callable[[Weights], Agent]
    ) -> None:
        """Resume from a saved `state()`. Each snapshot is `latest` with other tensors and code."""
        seating = None if self.is_self_play else self.seating  # Making it seeds the slots.
        self._slots.load_state_dict(state["slots"])
        if seating:
            seating.load_state_dict(state["seating"])
        self.set_steps(state["steps"])
        _set_total(self._finished, state["finished"])
        self.past = []
        for snapshot in state["past"]:
            self.add_snapshot(replace(latest, **snapshot), make_agent)


def _set_total(counts: DeviceArray, total: int) -> None:
    """Make the slots' counts add up to `total`."""
    counts[:] = 0
    counts[0] = total
