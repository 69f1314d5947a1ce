"""The settings that every trainer has."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from agents.networks.weights import OWN
from envs import Game
from training.runs.games import SELF
from training.settings import GameSettings, max_steps_setting, setting

if TYPE_CHECKING:
    import torch

MAX_GAMES = 2**20


@dataclass(frozen=True, kw_only=True)
class RunSettings(GameSettings):
    """Train your own learner."""

    # Each setting is a flag, a keyword of `training.train` and a key of the configuration file. As
    # in a named tuple, other members begin with an underscore, so users' settings cannot clash.

    steps: int = setting(
        10_000_000, "decisions to learn from; forced ones do not count", high=10**12
    )
    out: Path | None = setting(
        None, "a new or empty run folder (default: a new one under runs/)", shown="DIR"
    )
    resume: Path | None = setting(
        None, "resume the run in this folder, exactly where it stopped", shown="DIR"
    )
    config: Path | None = setting(
        None, "a TOML file of these settings; flags win over it", shown="FILE.toml"
    )
    init: str | None = setting(
        None,
        "start from these weights; the built-in trainers take their sizes too",
        shown="SPEC",
        spec=True,
    )
    network: Any = setting(
        None, "your own, as NAME(game, inputs, outputs)", shown="FILE.py:NAME", spec=True, kind=str
    )
    checkpoint_every: int | None = setting(
        None, "steps between checkpoints (default: a tenth of the run, or a minute)", low=1
    )
    threads: int = setting(1, "torch's threads; a second is slower on a busy machine", high=256)
    device: str = setting("cpu", "where it trains: cpu, cuda, cuda:1 or mps", shown="NAME")
    games: int = setting(512, "games that are played at once", high=MAX_GAMES)
    max_steps: int = max_steps_setting("a training game")
    evaluations: int = setting(
        10, "how often to play the yardsticks, after once at step 0", low=0, high=10_000
    )
    against: tuple[str, ...] = setting(
        (),
        "play this agent too, in each evaluation and at the end",
        shown="[LABEL=]SPEC",
        spec=True,
        labelled=True,
    )
    eval_games: int = setting(600, "games against each opponent in an evaluation", high=10**7)
    final_games: int = setting(6000, "games against each opponent at the end", high=10**7)
    exact_seconds: int = setting(
        60,
        "the estimated time for exact figures at the end, and again for all evaluations",
        low=0,
        high=10**6,
    )

    _kind: ClassVar[str] = OWN
    """The kind of weights that it trains."""
    _example = "--steps 1M --out runs/mine"
    """The arguments of the example in --help."""

    def __post_init__(self) -> None:
        """Do nothing. A subclass overrides this to check how its settings go together."""

    def _check(self, game: Game) -> None:
        """Refuse settings that cannot work, once their files have been read."""

    def _unused(self) -> dict[str, str]:
        """Return the settings that have no effect, each with the flags that are the reason."""
        return {} if self.evaluations else {"eval_games": "--evaluations 0"}

    def _search(self) -> dict[str, Any]:
        """Return the search that the weights are to play by."""
        return {}

    def _auto_dtype(self, device: "torch.device") -> str | None:
        """Return what `--dtype auto` chooses on a device, or None if there is no such choice."""
        return None


def opponent_setting(default: str = SELF) -> Any:
    """Declare the setting `opponent`, for a trainer that can learn against others than itself."""
    return setting(
        (default,),
        "who holds the other seats; past is the run's earlier networks",
        shown="self|past|SPEC",
        spec=True,
    )
