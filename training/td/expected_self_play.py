"""Self-play by expected updates: fitted value iteration, on positions from sampled games (trajectory sampling).

Its targets hold no luck, and it learns the actions that it nearly took as well as the one that it took. A step costs
several times a sampled one, so it serves to refine a network that sampled returns no longer improve.
"""

import numpy as np

from envs.engine import bytewise
from training.td.td import TD, Rollout
from training.td.turns import after_chance

_CLOSE = 0.05
"""An action that looks this much worse than the best one is learned 1/e times as often."""
_CHANCE_SHARE = 0.5
"""Chance positions are learned less often, since their targets need a choice after every outcome."""


class ExpectedSelfPlay(TD):
    def collect(self, rng: np.random.Generator) -> Rollout:
        afterstates, decisions = [], 0
        for _ in range(self.rollout_length):
            choices = self.search.choices(self.games.positions)
            parent, move, _, children = choices.expansion
            status = self.game.arrays.status(children)
            behind = np.maximum.reduceat(choices.own, choices.first)[parent] - choices.own
            share = np.exp(-behind / _CLOSE) * np.where(status.is_chance, _CHANCE_SHARE, 1)
            afterstates.append(children.compress((rng.random(len(children)) < share) & ~status.is_terminal))
            played, free = self._explore(rng, choices)
            self.games.step(move[played])
            decisions += free

        positions = bytewise.concatenate(afterstates)
        targets, lines = np.zeros((len(positions), self.game.num_players)), after_chance(self.game, positions)
        np.add.at(targets, lines.origin, lines.probability[:, None] * self.search.values(lines.positions))
        return self._rollout(positions, targets, decisions)
