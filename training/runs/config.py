"""The settings that every trainer has, and the configuration file."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import tomli_w

from agents.loading import specs
from agents.messages import title
from envs import Game
from envs.batch.slots import DEFAULT_MAX_STEPS, Slots
from envs.support import UsageError, formats, prefixed
from training import settings
from training.settings import GameSettings, flag, setting

MAX_LAYERS, MAX_WIDTH, MAX_ROLLOUT, MAX_ACTIVATIONS = 8, 4096, 2**22, 2**28
_NOT_STORED = ("out", "resume", "config", "option", "players")


def require_choices(game: Game) -> None:
    try:
        Slots(game, 1, 0, None, skip_forced=True).deal()
    except UsageError:
        raise UsageError(
            f"nobody ever has a choice in {title(game)}, so there is nothing to learn. Use more --players."
        ) from None


@dataclass(frozen=True, kw_only=True)
class RunConfig(GameSettings):
    """A trainer's settings. Each is a flag, and a key of the configuration file."""

    trainer: ClassVar[str]
    kind: ClassVar[str]
    """The kind of network that it trains."""
    learner: ClassVar[str]
    """Its learner as `module:class`, named rather than imported so that mistakes are refused before torch loads."""
    file_settings: ClassVar[tuple[str, ...]] = ("init",)
    """The settings that hold specs, and so may name files."""

    steps: int = setting(10_000_000, "decisions to learn from; forced ones do not count", high=10**12)
    out: Path | None = setting(None, "a new or empty run folder (default: a new one under runs/)", shown="DIR")
    resume: Path | None = setting(None, "go on with the run in this folder, exactly where it stopped", shown="DIR")
    config: Path | None = setting(None, "a TOML file of these settings; flags win over it", shown="FILE.toml")
    init: str | None = setting(None, "start from these weights, and take their widths", shown="SPEC")
    checkpoint_every: int | None = setting(None, "steps between checkpoints (default: a minute)", shown="STEPS")
    threads: int = setting(1, "torch's threads; more than one is slower on a busy machine", high=256)
    device: str = setting("cpu", "where the network runs: cpu, cuda, cuda:1, mps", shown="NAME")
    dtype: str = setting(
        "auto", "of the matrix products; auto is bfloat16 where it is native", choices=("auto", "float32", "bfloat16")
    )
    widths: tuple[int, ...] = setting((128, 128), "the hidden layers", high=MAX_WIDTH, shown="N,N")
    games: int = setting(512, "games that are played at once", high=2**20)
    rollout: int = setting(64, "steps of each game between updates", high=2**16)
    minibatch: int = setting(1024, "decisions in each gradient step", low=2, high=2**18)
    epochs: int = setting(1, "passes over each rollout", high=100)
    learning_rate: float = setting(3e-3, "Adam's rate at the start; it falls linearly to 0", low=0, high=1e30)
    max_steps: int = setting(DEFAULT_MAX_STEPS, "a training game is cut off after this many actions", high=10**9)
    evaluations: int = setting(10, "how often to play the yardsticks during the run", low=0, high=10_000)
    eval_games: int = setting(600, "games against each yardstick, each of those times", high=10**7)
    final_games: int = setting(6000, "games against each yardstick at the end", high=10**7)
    exact_seconds: int = setting(60, "time for exact figures at the end, if the game has a solver", low=0, high=10**6)

    def __post_init__(self) -> None:
        if not 1 <= len(self.widths) <= MAX_LAYERS:
            raise UsageError(f"--widths must list 1 to {MAX_LAYERS} layers, not {len(self.widths)}")
        if self.games * self.rollout > MAX_ROLLOUT:
            raise UsageError(f"--games times --rollout is {self.games * self.rollout:,}; the limit is {MAX_ROLLOUT:,}")
        if (activations := max(self.games, self.minibatch) * sum(self.widths)) > MAX_ACTIVATIONS:
            raise UsageError(
                f"--games or --minibatch times the sum of --widths is {activations:,}; the limit is {MAX_ACTIVATIONS:,}"
            )

    def check(self, game: Game) -> None:
        """Refuse what cannot work, without loading torch."""

    def code(self) -> dict[str, tuple[str, ...]]:
        """Return the settings that run users' code, with their values."""
        return {}

    def anchored(self) -> Self:
        """Return these settings with absolute paths, so that the run resumes from any folder."""
        return dataclasses.replace(self, init=self.init and str(specs.parse(self.init).anchored()))

    def table(self) -> dict[str, Any]:
        """Return all that decides the run's result, as the configuration file holds it."""
        game = self.make_game()
        values = {key: value for key, value in vars(self).items() if key not in _NOT_STORED and value is not None}
        if self.seed >= 2**63:  # Too large for TOML's integers.
            values["seed"] = str(self.seed)
        options = {key: value for key, value in game.options.items() if value is not None}
        return {"format": formats.FORMAT, "trainer": self.trainer} | values | {"game": game.name, "options": options}

    def toml(self) -> str:
        return tomli_w.dumps(self.table())

    def flags(self) -> list[str]:
        """Return the flags for every setting that is not at its default, the game and folders aside."""
        words = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.name not in (*_NOT_STORED, "game") and (value != field.default or field.name == "seed"):
                for each in value if isinstance(value, tuple) and field.name != "widths" else [value]:
                    words += [flag(field.name), ",".join(map(str, each)) if isinstance(each, tuple) else str(each)]
        return words

    @classmethod
    def read(cls, table: Mapping[str, Any], source: Path) -> dict[str, Any]:
        """Return the checked settings of a configuration file's `table`."""
        values = dict(table)
        with prefixed(f"{source}: "):
            formats.check_format(values.pop("format", formats.FORMAT))
            if (trainer := values.pop("trainer", cls.trainer)) != cls.trainer:
                raise UsageError(f"it is for the trainer {trainer}, not {cls.trainer}")
            given = settings.checked(cls, values)
            if "config" in given:
                raise UsageError("a configuration cannot name another one")
        return given
