"""The players that can be chosen for a seat.

They are fixed when the command starts, so the web page can only pick one by its label. A *spec* is
the text that names an agent, such as `mcts:simulations=200`.
"""

import functools
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import agents
from agents.exact.limits import can_score_within, is_solvable, require_solvable
from agents.loading.built_in import BUILT_IN, expert_solves
from agents.loading.built_in_spec import BuiltIn, named
from agents.loading.labels import by_label, labelled
from agents.loading.resolving import resolve
from agents.networks.weights import Weights
from envs import Game
from envs.batch.opponents import Agent
from envs.support import UsageError, checks
from training.play.live_game import HUMAN, Player

_BEST_RESPONSE_SECONDS = 60
"""`best_response` is offered only if computing it should take at most this long.

That computation shows no progress and cannot be cancelled.
"""

_STRENGTH_NOTES = {
    HUMAN: "a person here",
    "random": "weakest: plays any legal move",
    "greedy": "weak: looks one move ahead",
    "heuristic": "medium: follows a rule of thumb",
    "mcts": "medium: tries random games",
    "ppo": "strong: a trained policy",
    "alphazero": "strong: a trained network that searches",
    "value": "strong: a trained judge of positions",
    "expectimax": "very strong: searches its turn",
    "best_response": "exploits random play, exactly",
    "equilibrium": "perfect play",
    "expert": "strongest",
}
"""How strong each player is, as in docs/ladder.md, in the order of the page's list."""


class Offer(NamedTuple):
    """A player that can start in a game.

    Attributes:
        label: its label.
        note: a few words on how strong it is.
        solves: whether the game has to be solved before it can start.
    """

    label: str
    note: str
    solves: bool


class Roster:
    """The built-in agents, `human`, and the players that the command line names.

    Args:
        specs: the command line's players, each `[LABEL=]SPEC` or `[LABEL=]human`.

    Attributes:
        named: the labels of the command line's players, in order.
        specs: the spec of every player on offer, by label. A person has the spec `HUMAN`.

    Raises:
        UsageError: a spec is wrong, or one label stands for two players.
    """

    def __init__(self, specs: Sequence[str]) -> None:
        entries = []
        for entry in labelled(list(specs)):
            is_person = checks.fold(entry.agent) == HUMAN
            entries.append(entry._replace(agent=HUMAN) if is_person else entry)
        # This refuses a label that stands for two players, and an agent that is labelled `human`.
        by_label([HUMAN, *entries])

        self.named = [entry.label for entry in entries]
        self.specs: dict[str, str] = {}
        for entry in entries:
            self.specs[entry.label] = HUMAN if entry.agent == HUMAN else resolve(entry.agent)
        for name in (*_STRENGTH_NOTES, *BUILT_IN):
            self.specs.setdefault(name, HUMAN if name == HUMAN else named(name))
        self._cached_offers = functools.lru_cache(maxsize=64)(self._find_offers)

    def check(self, game: Game) -> None:
        """Make the command line's agents, so that a mistake shows at once and not in the page."""
        for label in dict.fromkeys(self.named):
            if self.specs[label] != HUMAN:
                agents.make(self.specs[label], game)

    def offers(self, game: Game) -> list[Offer]:
        """Return the players that can start in `game`. This never runs a solver."""
        return self._cached_offers(game)

    def player(self, label: str, game: Game, seed: int = 0) -> Player:
        """Make the player with this label.

        Raises:
            UsageError: it cannot play the game.
        """
        spec = self.specs[label]
        if spec == HUMAN:
            return Player(label, None)
        name = self._built_in_name(label)
        if name in ("equilibrium", "best_response") and not is_solvable(game):
            # If the game is known to be too large, this raises a more detailed error.
            require_solvable(game)
            raise UsageError(
                f"no exact solver is sure to fit: {label} needs python -m training.solve first"
            )
        if name is not None and not self._settings(label):
            return Player(label, _built_in_or_nearest(name, game, seed))
        return Player(label, agents.make(spec, game, seed))

    def solves(self, label: str, game: Game) -> bool:
        """Tell whether this player needs the game's solution, and that is sure to fit in memory."""
        name = self._built_in_name(label)
        if name == "expert":
            return expert_solves(game, **self._settings(label)) and is_solvable(game)
        return name == "equilibrium" and is_solvable(game)

    def _built_in_name(self, label: str) -> str | None:
        spec = self.specs[label]
        return spec.name if isinstance(spec, BuiltIn) else None

    def _settings(self, label: str) -> dict[str, object]:
        spec = self.specs[label]
        return dict(spec.settings) if isinstance(spec, BuiltIn) else {}

    def _find_offers(self, game: Game) -> list[Offer]:
        offers = [self._offer(label, game) for label in self.specs]
        return [offer for offer in offers if offer is not None]

    def _offer(self, label: str, game: Game) -> Offer | None:
        """Return the offer of one player, or None if that player cannot start in `game`."""
        if self.specs[label] == HUMAN:
            return Offer(label, _STRENGTH_NOTES[HUMAN], solves=False)
        if self.solves(label, game):
            return Offer(label, _STRENGTH_NOTES["equilibrium"], solves=True)
        name = self._built_in_name(label)
        if name == "best_response":
            is_quick = can_score_within(game, _BEST_RESPONSE_SECONDS)
            return Offer(label, _STRENGTH_NOTES[name], solves=False) if is_quick else None
        try:
            agent = self.player(label, game).agent
        except UsageError:
            return None

        weights = getattr(agent, "weights", None)
        if name is None:
            note = "from the command line"
        elif isinstance(weights, Weights) and weights.changed_options(game):
            note = "trained with other options, so it may be weak"
        else:
            note = _STRENGTH_NOTES.get(name, "built in")
        return Offer(label, note, solves=False)


def _built_in_or_nearest(name: str, game: Game, seed: int) -> Agent:
    """Make a built-in agent, with the nearest shipped network if none fits the game's options.

    The setting `transfer=true` allows a network that was trained with other options. The page has
    no way to add that setting, so it is added here.
    """
    nearest = f"{name}:transfer=true"
    if name == "expert" and not is_solvable(game):
        # A plain `expert` would begin a solve that may not finish.
        return agents.make(nearest, game, seed)
    try:
        return agents.make(named(name), game, seed)
    except UsageError:
        # If the nearest network fails too, the first error is the one to report.
        with suppress(UsageError):
            return agents.make(nearest, game, seed)
        raise
