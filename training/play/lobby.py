"""The games on offer, and how one of them begins."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from agents.exact.limits import has_quicker_solver, is_solvable
from agents.networks.shipped import NotShippedError
from envs import Game, game_names, make_game
from envs.engine import streams
from envs.support import UsageError, checks, parsing
from training.evaluation.records import GameRecord
from training.play.guide import Guide, Options
from training.play.live_game import HUMAN, LiveGame
from training.play.roster import Roster

_PLAYER_COUNTS = (2, 3, 4)


class Lobby:
    """Begins games, as the command line or the page asks for them.

    Args:
        game: the command line's game.
        specs: `[LABEL=]SPEC` or `human`, in the order of the seats.
        seed: decides the cards, throws and agents' choices of all games. None takes a fresh one.
        values: the spec of a value network for hints and the analysis of `game`.
        record: a game to replay first.
        origin: says where `record` is from.

    Attributes:
        games: the games on offer, by name and number of players. The command line's game has the
            command line's options.
        examples: by name, each game with its default number of players.
        variants: by name, the sets of options that the page offers for each game.
        roster: the players on offer.
        seats: the label of each seat's player in the command line's game.

    Raises:
        UsageError: an agent of `specs` cannot play `game`.
    """

    def __init__(
        self,
        game: Game,
        specs: Sequence[str] = (),
        seed: int | None = None,
        values: str | None = None,
        record: GameRecord | None = None,
        origin: str = "",
    ) -> None:
        self.game = game
        self._seed = streams.check_seed(seed)
        self._values = values
        self._record = record
        self._origin = origin
        self._game_numbers = itertools.count()

        self.games: dict[tuple[str, int], Game] = {}
        for name in game_names():
            options = _changed_options(game) if name == game.name else {}
            for offered in _with_each_player_count(name, options):
                self.games[offered.name, offered.num_players] = offered
        self.games[game.name, game.num_players] = game

        self.examples: dict[str, Game] = {}
        for offered in self.games.values():
            self.examples.setdefault(offered.name, offered)
        self.variants = {name: self._variants(example) for name, example in self.examples.items()}
        self.roster = Roster(specs)
        self.roster.check(game)
        self.seats = self._fill_seats(self.roster.named)

    def find(self, name: object, options: object) -> Game:
        """Return the game that a page asks for.

        An option's text could name a file. So a text is accepted only if it also occurs in the
        game's variants or on the command line.

        Raises:
            UsageError: the game is not on offer, or an option is wrong.
        """
        name = checks.pick(name, self.variants, "game")
        example = self.examples[name]
        options = checks.known_keys(options, example.options, f"{name} option")
        known_texts = set(_texts_in([example.options, self.variants[name]]))
        for key, value in parsing.flatten(options).items():
            unknown_texts = set(_texts_in(value)) - known_texts
            if unknown_texts:
                raise UsageError(
                    f"{key} cannot be {checks.show(min(unknown_texts))}: the page takes numbers "
                    "and lists such as 0, 1, 2, and text comes only from the command line"
                )
        return make_game(name, **options)

    def first(self) -> LiveGame:
        """Return what a new tab or terminal begins with: the record, or else a new game."""
        if self._record is None:
            return self.open()
        return LiveGame.of_record(self._record, self._values, self._origin)

    def solves_first(self) -> bool:
        """Tell whether `first` has to wait for the game's solution."""
        if self._record is not None:
            return False
        return any(self.roster.solves(label, self.game) for label in self.seats)

    def open(self, name: object = None, seats: object = None, options: object = None) -> LiveGame:
        """Begin a game. What is not given is as on the command line.

        Args:
            name: the game's name.
            seats: a list with the label of each seat's player.
            options: a dict of the game's options. Without it, `seats` sets the number of players.

        Raises:
            UsageError: the game, the options or a player is not on offer.
        """
        name = checks.pick(self.game.name if name is None else name, self.variants, "game")
        if seats is None:
            seats = self.seats
        if options is not None:
            return self._begin(self.find(name, options), seats)
        if not isinstance(seats, list) or (name, len(seats)) not in self.games:
            counts = sorted(players for game_name, players in self.games if game_name == name)
            raise UsageError(
                f"{name} needs a list of {' or '.join(map(str, counts))} players, "
                f"not {checks.show(seats)}"
            )
        return self._begin(self.games[name, len(seats)], seats)

    def play_on(
        self, game: Game, moves: Sequence[int], seats: object, earlier: LiveGame | None = None
    ) -> LiveGame:
        """Begin a new game where some moves end.

        Args:
            game: the game.
            moves: actions and chance outcomes from the start.
            seats: a list with the label of each seat's player from there on.
            earlier: the game in which the moves were played, whose log says who made them.

        Raises:
            UsageError: the game is over after the moves, or a player is not on offer.
        """
        if game.replay(moves)[-1].is_terminal:
            raise UsageError("the game is over there: go back a move to play on")
        live = self._begin(game, seats)
        live.begin_with(moves, f"played on from move {len(moves)}")
        if earlier is not None:
            live.credit_moves_to(earlier)
        return live

    def _begin(self, game: Game, seats: object) -> LiveGame:
        """Check the labels in `seats`, make their players, and return a newly seeded game."""
        wanted = checks.sequence(seats, "seats", game.num_players)
        labels = [checks.pick(label, self.roster.specs, "player") for label in wanted]
        seed = streams.derive_seed(self._seed, next(self._game_numbers))
        players = []
        for seat, label in enumerate(labels):
            # An agent may hand its seed to a library that takes only 32 bits.
            agent_seed = streams.derive_seed(seed, seat) >> 32
            players.append(self.roster.player(label, game, agent_seed))
        return LiveGame(game, players, seed, self._values if game == self.game else None)

    def _variants(self, game: Game) -> dict[str, Options]:
        """Return the guide's variants, and the command line's options if they are none of those."""
        variants = dict(Guide(game).VARIANTS)
        if game.name == self.game.name:
            typed = page_options(self.game)
            known = list(variants.values())
            if typed not in known and _changed_options(self.game) not in known:
                variants["As on the command line"] = typed
        return variants

    def _fill_seats(self, named: list[str]) -> list[str]:
        """Return a label for each seat, from those that the command line names.

        If the named players are too few and none is a person, a person takes the first seat. The
        named agents, or else the strongest built-in agent, then fill the remaining seats in turn.
        """
        players = self.game.num_players
        agents = [label for label in named if self.roster.specs[label] != HUMAN]
        labels = list(named)
        if len(labels) < players and agents == named:
            labels.insert(0, HUMAN)
        if len(labels) < players:
            labels += itertools.islice(itertools.cycle(agents or [self._strongest()]), players)
        return labels[:players]

    def _strongest(self) -> str:
        """Return the label of the strongest agent that can play the command line's game."""
        if is_solvable(self.game):
            return "expert"  # The solve is put off until a game with this agent begins.
        if not has_quicker_solver(self.game):
            with suppress(NotShippedError):
                return self.roster.player("expert", self.game).label
        return "mcts"


def page_options(game: Game) -> dict[str, object]:
    """Return the options by which a page names this game, and which `Lobby.find` reads."""
    return _players_option(game) | _changed_options(game)


def _players_option(game: Game) -> dict[str, object]:
    return {"players": game.num_players} if "players" in game.options else {}


def _changed_options(game: Game) -> dict[str, object]:
    """Return the options that differ from the defaults for the game's number of players."""
    defaults = make_game(game.name, **_players_option(game)).options
    return {key: value for key, value in game.options.items() if value != defaults.get(key)}


def _with_each_player_count(name: str, options: Options) -> list[Game]:
    """Return a game with these options, for its default and every other valid number of players."""
    attempts = [options] + [{**options, "players": players} for players in _PLAYER_COUNTS]
    games = []
    for attempt in attempts:
        with suppress(UsageError, ImportError):
            games.append(make_game(name, **attempt))
    return games


def _texts_in(value: object) -> Iterator[str]:
    """Yield every string among the values of nested dicts and lists."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
