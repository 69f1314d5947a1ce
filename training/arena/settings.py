"""The arena's flags."""

from dataclasses import dataclass
from pathlib import Path

from envs.batch.slots import AUTO
from envs.support import UsageError
from training.settings import GameSettings, max_steps_setting, setting
from training.workers.pools import WorkerSettings

DEFAULT_GAMES = 10_000


@dataclass(frozen=True, kw_only=True)
class ArenaSettings(WorkerSettings, GameSettings):
    """Play each agent against copies of each other one, with the seats rotated.

    If no agent is listed, the game's yardsticks play.
    """

    _example = "runs/first ppo heuristic --games 2000 --report arena.html"

    specs: tuple[str, ...] = setting(
        (), "an agent, or a run's checkpoints", shown="[LABEL=]SPEC", positional=True
    )
    games: int | None = setting(
        None,
        f"the games in each match or at each table (default: {DEFAULT_GAMES} in each match, or "
        "for all tables together)",
        high=10**10,
    )
    max_steps: int = max_steps_setting("a game")
    against: tuple[str, ...] = setting((), "play only against this agent", shown="SPEC")
    tables: int | None = setting(
        None,
        "instead of pairs, play this many tables of different agents, in every seating order",
        high=10**6,
    )
    exact: bool = setting(False, "solve instead of sampling, if the game has a solver")
    reduce_luck: bool = setting(
        False, "subtract what the cards, throws and random choices were worth"
    )
    values: str | None = setting(
        None, "the value network for --reduce-luck (default: the game's own)", shown="SPEC"
    )
    json: Path | None = setting(None, "write the results as JSON", shown="FILE")
    report: Path | None = setting(None, "write the results as one HTML page", shown="FILE.html")
    record: Path | None = setting(None, "write every game, one on each line", shown="FILE.jsonl")
    timeout: float | None = setting(
        None, "the limit for each call of an agent", low=1e-3, high=1e6, shown="SECONDS"
    )

    def __post_init__(self) -> None:
        if self.exact and (self.reduce_luck or self.record):
            raise UsageError(
                "--exact plays no games, so it goes with neither --reduce-luck nor --record"
            )
        if self.exact and str(self.max_steps) != AUTO:
            raise UsageError("--exact cuts no game off, so --max-steps has no effect with it")
