"""The games and players on offer. The command line fixes them, so a page can only pick one by its name."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress

import agents
from agents.exact.limits import has_solver, is_solvable
from agents.loading import specs
from agents.networks.shipped import NotShippedError
from envs import Game, game_names, make_game
from envs.engine import streams
from envs.support import UsageError, checks
from training.evaluation.records import GameRecord
from training.play.table import Player, Table

HUMAN = "human"
_PLAYERS = (2, 3, 4)
_LEARNED = ("expectimax", "ppo", "value", "alphazero", "expert")
# The page has no way to add the setting, so there the nearest shipped network plays any options.
_BUILT_IN: dict[str, str | specs.Spec] = {HUMAN: HUMAN}
_BUILT_IN |= {name: specs.Spec(name, settings={"transfer": True} if name in _LEARNED else {}) for name in specs.NAMES}


def _labelled(texts: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [specs.split_label(text) for text in texts]
    pairs = [(label, HUMAN if checks.fold(spec) == HUMAN else spec) for label, spec in pairs]
    known = {HUMAN: HUMAN}
    for label, spec in pairs:
        if known.setdefault(label, spec) != spec:
            raise UsageError(f"the label {checks.show(label)} stands for two different players: choose another")
    return pairs


def _variants(name: str, options: Mapping[str, object]) -> list[Game]:
    """Return a game for each number of players that goes with `options`."""
    games = []
    for own in ({}, *({"players": players} for players in _PLAYERS)):
        with suppress(UsageError, ImportError):
            games.append(make_game(name, **{**options, **own}))
    return games


class Lobby:
    """Opens tables. `game` and `seats` are what the command line asked for.

    Args:
        options: those of `game` that also hold with other numbers of players.
        texts: `[LABEL=]SPEC` or `human`, in the order of the seats.
        values: the value network for hints and analysis of `game`.
        record: the game to replay.
    """

    def __init__(
        self,
        game: Game,
        texts: Sequence[str] = (),
        seed: int | None = None,
        options: Mapping[str, object] | None = None,
        values: str | None = None,
        record: GameRecord | None = None,
    ) -> None:
        self.game, self.record = game, record
        self._seed, self._values, self._opened = streams.check_seed(seed), values, itertools.count()
        offered = [
            each for name in game_names() for each in _variants(name, (options or {}) if name == game.name else {})
        ]
        self.games = {(each.name, each.num_players): each for each in (*offered, game)}
        pairs = _labelled(texts)
        self.specs = dict(pairs) | {label: spec for label, spec in _BUILT_IN.items() if label not in dict(pairs)}
        for label in dict(pairs):  # A mistake in a spec should show now, and not in the page.
            self._player(label, game, 0)
        self.seats = self._seat([label for label, _ in pairs])

    def open(self, name: object = None, seats: object = None) -> Table:
        """Begin the game `name` with a label for each seat; by default, what the command line asked for."""
        name = checks.pick(self.game.name if name is None else name, dict(self.games.keys()), "game")
        seats = self.seats if seats is None else seats
        if not isinstance(seats, list) or (name, len(seats)) not in self.games:
            counts = " or ".join(str(players) for own, players in sorted(self.games) if own == name)
            raise UsageError(f"{name} needs a list of {counts} players, not {checks.show(seats)}")
        game, labels = self.games[name, len(seats)], [checks.pick(label, self.specs, "player") for label in seats]
        seed = streams.derive_seed(self._seed, next(self._opened))
        players = [self._player(label, game, streams.derive_seed(seed, k) >> 32) for k, label in enumerate(labels)]
        return Table(game, players, seed, self._values if game == self.game else None)

    def first(self) -> Table:
        """Return what a new tab or terminal begins with."""
        return self.open() if self.record is None else Table.of_record(self.record, self._values)

    def _player(self, label: str, game: Game, seed: int) -> Player:
        spec = self.specs[label]
        return Player(label, None if spec == HUMAN else agents.make(spec, game, seed))

    def _seat(self, labels: list[str]) -> list[str]:
        """Fill the seats: a person first if there is room and none is named, and then the agents over and over."""
        count = self.game.num_players
        rivals = [label for label in labels if self.specs[label] != HUMAN]
        if len(labels) < count and rivals == labels:
            labels = [HUMAN, *labels]
        if len(labels) < count:
            labels += itertools.islice(itertools.cycle(rivals or [self._strongest()]), count)
        return labels[:count]

    def _strongest(self) -> str:
        if is_solvable(self.game) or not has_solver(self.game):
            with suppress(NotShippedError):
                return self._player("expert", self.game, 0).label
        return "mcts"
