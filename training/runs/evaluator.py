"""Measures a run's agent: now and then as it trains, and at length at the end.

Which exact figures a run reports follows from an estimate of their cost by the game's size, and
never from a clock. So two runs of the same command report the same figures.
"""

import copy
from contextlib import suppress
from typing import Any

from agents.exact.limits import can_score_within, can_solve_within
from agents.exact.memory import NotExactError
from agents.loading.built_in_spec import named
from agents.loading.labels import by_label
from agents.scripted import yardsticks
from agents.search.expectimax import SearchAgent
from agents.torch_globals import seeded
from envs import Game
from envs.batch.opponents import Agent, has_probabilities
from envs.engine import streams
from training.evaluation.exact import exact_agents, nash_conv, scores_by_seat
from training.evaluation.matches import play_games
from training.evaluation.regret import measure_regret
from training.runs.config import RunConfig
from training.runs.folder import SCORE


def _cost_of(agent: Agent) -> float:
    """Estimate the time that an exact figure takes for `agent`, relative to a policy network."""
    return 2 * 3.0**agent.search.depth if isinstance(agent, SearchAgent) else 1


class Evaluator:
    """Measures agents by a run's settings.

    Attributes:
        yardsticks: The game's scripted agents, by name.
        against: The agents of `--against`, by label.
        opponents: The yardsticks and the agents of `--against` together.
    """

    def __init__(self, config: RunConfig, game: Game) -> None:
        self._settings = config.settings
        self._game = game
        # The last number separates the uses of a run's seed: 1 is for evaluations during training,
        # 2 for the final one, and 3 for a learner's further games.
        self._final_seed = streams.derive_seed(config.settings.seed, 0, 2)
        self.yardsticks = {name: named(name) for name in yardsticks(game)}
        self.against = by_label(config.settings.against)
        if any(key != "against" and hasattr(item, "act") for key, item in config.agents()):
            self.against = copy.deepcopy(self.against)  # One may also be an opponent in training.
        self.opponents = self.yardsticks | self.against

    def evaluate(self, agent: Agent, iteration: int) -> dict[str, float]:
        """Return one evaluation's figures, by their columns in evaluations.csv."""
        settings = self._settings
        seed = streams.derive_seed(settings.seed, iteration, 1)
        figures = {}
        with seeded(seed >> 1):  # The shift makes the seed fit a signed 64-bit integer.
            for name, opponent in self.opponents.items():
                match = self._score(agent, opponent, settings.eval_games, seed)
                figures[SCORE + name] = match["score"]
            regret = self._regret(agent, settings.eval_games, seed)
            if regret:
                figures["regret"] = regret["lost"]
            if self._can_afford(agent, solves=settings.evaluations + 1):
                with suppress(NotExactError):
                    figures["nash_conv"] = nash_conv(self._game, agent)
        return figures

    def final_score(self, agent: Agent, opponent: Any) -> dict[str, float]:
        """Return the `score`, `low` and `high` of the final agent against copies of `opponent`."""
        return self._score(agent, opponent, self._settings.final_games, self._final_seed)

    def final_figures(self, agent: Agent) -> dict[str, Any]:
        """Return what summary.json says of the final agent. Scores are exact if that is quick."""
        exact = self._exact_figures(agent)
        figures: dict[str, Any] = {"scores": {}, "intervals": {}}
        for name, yardstick in self.yardsticks.items():
            score = exact.get("scores", {}).get(name)
            if score is None:
                score, *interval = self.final_score(agent, yardstick).values()
            else:
                interval = [score, score]
            figures["scores"][name] = score
            figures["intervals"][name] = interval
        figures["games"] = self._settings.final_games
        if exact:
            figures["exact"] = exact
        regret = self._regret(agent, self._settings.final_games, self._final_seed)
        if regret:
            figures["regret"] = regret["lost"]
            figures["regret_interval"] = [regret["low"], regret["high"]]
        if self.against:
            figures["against"] = {
                label: self.final_score(agent, opponent) for label, opponent in self.against.items()
            }
        return figures

    def _score(self, agent: Agent, opponent: Any, games: int, seed: int) -> dict[str, float]:
        lineup = [agent, *[opponent] * (self._game.num_players - 1)]
        match = play_games(self._game, lineup, games, seed)
        return {key: float(getattr(match, key)[0]) for key in ("score", "low", "high")}

    def _regret(self, agent: Agent, games: int, seed: int) -> dict[str, Any] | None:
        """Measure the regret, if the game's solution is cached or is quick to find."""
        if not can_solve_within(self._game, self._settings.exact_seconds):
            return None
        with suppress(NotExactError):
            return measure_regret(self._game, agent, max(games, self._game.num_players), seed)
        return None

    def _can_afford(self, agent: Agent, solves: int) -> bool:
        """Tell whether `solves` exact figures of the agent fit into `--exact-seconds`."""
        seconds = self._settings.exact_seconds / solves / _cost_of(agent)
        return has_probabilities(agent) and seconds > 0 and can_score_within(self._game, seconds)

    def _exact_figures(self, agent: Agent) -> dict[str, Any]:
        """Work out as many exact figures as fit in the time, the most useful first."""
        first, *others = self.yardsticks
        wanted = [("scores", first), ("nash_conv", ""), ("best_possible", first)]
        wanted += [(figure, name) for name in others for figure in ("scores", "best_possible")]
        figures: dict[str, Any] = {"scores": {}, "best_possible": {}}
        opponents: dict[str, Agent] = {}
        with suppress(NotExactError):
            for number, (figure, name) in enumerate(wanted, start=1):
                if not self._can_afford(agent, solves=number):
                    break
                if figure == "nash_conv":
                    figures[figure] = nash_conv(self._game, agent)
                    continue
                if name not in opponents:
                    (opponents[name],) = exact_agents(self._game, [self.yardsticks[name]])
                hero = agent if figure == "scores" else None
                by_seat = scores_by_seat(self._game, hero, opponents[name])
                figures[figure][name] = float(by_seat.mean())
        return figures if figures["scores"] else {}
