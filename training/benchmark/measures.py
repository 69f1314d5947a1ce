"""Evaluates a run's checkpoints by its task's measure: a score, the regret or NashConv."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from agents.loading.making import make
from agents.loading.own_models import with_code
from agents.loading.resolving import load_weights
from agents.networks.learned import agent_of, value_search
from agents.networks.weights import Weights
from agents.scores import scores_of
from envs import Game
from envs.batch.opponents import Agent
from envs.engine.streams import derive_seed
from envs.support import UsageError, prefixed, users_code
from envs.support.metering import Meter
from training import outputs
from training.benchmark import protocol
from training.benchmark.protocol import MARKS, Task
from training.benchmark.referee import Play, watch_play
from training.benchmark.results import Point
from training.evaluation.exact import nash_conv
from training.evaluation.luck import Luck
from training.evaluation.matches import blocks, play_block
from training.evaluation.regret import measure_regret
from training.runs.config import RunConfig

LAST_EVALUATION = len(MARKS) - 1
"""The index of a run's last evaluation. Evaluation 0 is that of the untrained agent."""


def measure(task: Task, agent: Agent | str, games: int, seed: int) -> float:
    """Return the task's measure of an agent or a spec.

    A score or a regret is estimated from `games` games. NashConv is exact, and plays none.
    """
    game = task.make_game()
    player = make(agent, game)
    if task.measure == protocol.NASH_CONV:
        return nash_conv(game, player)
    if task.measure == protocol.REGRET:
        return measure_regret(game, player, games, seed)["lost"]
    return _score(game, player, games, seed)


def _score(game: Game, agent: Agent, games: int, seed: int) -> float:
    """Return the score against copies of the protocol's opponent, with luck taken out."""
    opponents = [make(protocol.OPPONENT, game)] * (game.num_players - 1)
    judge = value_search(load_weights(protocol.OPPONENT, game), game, depth=0, quantised=True)
    tallies = []
    for block in blocks(games, game.num_players, seed):
        luck = Luck(judge, block.size)
        played = play_block(game, [agent, *opponents], block, listeners=[luck])
        tallies.append(played.tally(0, scores_of(played.rewards) - luck.total))
    return sum(tallies[1:], tallies[0]).score


def evaluation_seed(run_seed: int, number: int) -> int:
    """Return the 32-bit seed of one of a run's evaluations."""
    return derive_seed(protocol.EVALUATION_SEED, run_seed, number) >> 32


def untrained_agent(config: RunConfig, agent_settings: Mapping[str, Any], seed: int) -> Agent:
    """Return the agent of a run that has yet to make its first update."""
    from training.runs.launch import new_training  # It loads torch.

    training, _ = new_training(config.replace(device="cpu"))
    return agent_of(training.weights(), training.game, seed, agent_settings)


class Checkpoint(NamedTuple):
    """A run's weights, with the steps and seconds of training that led to them."""

    steps: int
    seconds: float
    weights: Weights


class Measured(NamedTuple):
    """What measuring a run has found.

    Attributes:
        points: Its evaluations, up to the first that failed or lacked a checkpoint.
        play: How its final agent plays, if that is known.
        error: Why an evaluation failed, if one did.
    """

    points: list[Point]
    play: Play | None = None
    error: UsageError | None = None

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to measure. The final agent's play is measured last."""
        return self.play is not None


class Job(NamedTuple):
    """A run to measure, with all that a worker needs for that.

    Attributes:
        name: What errors call the run.
        task: Its task.
        config: Its configuration.
        agent_settings: The settings of its spec, which say how its agent plays.
        checkpoints: One for each evaluation after step 0, up to where the run stopped.
        stored_points: The evaluations that are stored, which are not made again.
    """

    name: str
    task: Task
    config: RunConfig
    agent_settings: Mapping[str, Any]
    checkpoints: list[Checkpoint]
    stored_points: list[Point]

    def carry_out(self) -> Measured:
        """Measure the untrained agent and each checkpoint, and then watch the final agent play.

        Raises:
            UsageError: If the untrained agent fails, since its result stands in for a failed run's.
        """
        points = list(self.stored_points)
        # The meter detects a learner or an agent that looks ahead while it is being made, for
        # example by solving the game.
        meter = Meter()
        if not points:
            with prefixed(f"{self.name}, before training: "):
                points.append(self._evaluate(0, meter))
        try:
            while len(points) <= len(self.checkpoints):
                points.append(self._evaluate(len(points), meter))
            if len(self.checkpoints) < LAST_EVALUATION:
                return Measured(points)
            with self._guarded(LAST_EVALUATION) as seed:
                play = watch_play(
                    self.config.make_game(), self._agent(LAST_EVALUATION, seed, meter), seed
                )
        except UsageError as error:
            return Measured(points[:LAST_EVALUATION], error=error)
        return Measured(points, play._replace(looks_ahead=play.looks_ahead or meter.looks_ahead))

    def _evaluate(self, number: int, meter: Meter) -> Point:
        """Make evaluation `number`. `meter` watches while the agent is made."""
        games = self.task.games
        if number != LAST_EVALUATION:
            games //= protocol.EARLY_SHARE
        with self._guarded(number) as seed:
            value = measure(self.task, self._agent(number, seed, meter), games, seed)
        if number == 0:
            return Point(steps=0, seconds=0.0, value=value)
        checkpoint = self.checkpoints[number - 1]
        return Point(checkpoint.steps, checkpoint.seconds, value)

    def _agent(self, number: int, seed: int, meter: Meter) -> Agent:
        """Make the agent for evaluation `number`, of which 0 is the untrained one."""
        with meter:
            if number == 0:
                return untrained_agent(self.config, self.agent_settings, seed)
            weights = with_code(self.checkpoints[number - 1].weights, self.config.programs)
            return agent_of(weights, self.config.make_game(), seed, self.agent_settings)

    @contextmanager
    def _guarded(self, number: int) -> Iterator[int]:
        """Give an evaluation its seed and one thread, and turn what it raises into a UsageError."""
        from agents.torch_globals import seeded, torch_threads

        seed = evaluation_seed(self.config.settings.seed, number)
        try:
            with users_code("measuring it raised", keep=UsageError), torch_threads(1), seeded(seed):
                yield seed
        except UsageError as error:
            outputs.raise_if_disk_failed(error, f"a file while measuring {self.name}")
            raise
