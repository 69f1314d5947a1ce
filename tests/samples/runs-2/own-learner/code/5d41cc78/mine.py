import numpy as np
import torch

import agents
import training


def linear(game, inputs, outputs):
    return torch.nn.Linear(inputs, outputs)


class Counts(training.Learner):
    saved_for_play = ("counts",)

    def __init__(self, game, settings):
        super().__init__(game, settings)
        self.counts, self.games = np.ones(game.num_actions), self.make_games(["past"])

    def collect(self, rng):
        masks = self.games.look().action_mask
        self.games.step(actions := (rng.random(masks.shape) + masks).argmax(axis=1))
        return actions

    def update(self, rng, actions):
        np.add.at(self.counts, actions, 1)
        self.steps += len(actions)

    def agent(self, seed):
        return agents.from_policy(lambda observations, masks: masks * self.counts, self.game, seed)
