"""Random small games, and their exact values by trying every policy on dense matrices."""

import itertools

import numpy as np

from tests.agents.maze import CHANCE, END, Maze


def random_game(rng, players, size):
    """Return a game whose moves lead anywhere, so that it has cycles with and without chance."""
    ends = [[END, winner] for winner in range(-1, players)]
    chance_share = rng.choice([0.0, 0.3, 0.6])
    nodes = []
    for _ in range(size):
        is_chance = rng.random() < chance_share
        children = []
        for _ in range(rng.integers(2, 6 if is_chance else 4)):
            is_end = rng.random() < (0.3 if is_chance else 0.15)
            children.append(int(size + rng.integers(len(ends)) if is_end else rng.integers(size)))
        nodes.append([CHANCE if is_chance else int(rng.integers(players)), children])
    return Maze(nodes + ends, players)


def steps_of(game, agent):
    """Return the matrix of one step, if `agent` makes all decisions. An end leads to itself."""
    nodes = game.options["nodes"]
    steps = np.zeros((len(nodes), len(nodes)))
    for node, (who, what) in enumerate(nodes):
        if who == END:
            steps[node, node] = 1
        elif who == CHANCE or node not in reachable(game):
            np.add.at(steps[node], what, 1 / len(what))
        else:
            np.add.at(steps[node], what, agent.probabilities(game.every[[node]])[0, : len(what)])
    return steps


def reachable(game):
    nodes = game.options["nodes"]
    found = [0]
    for node in found:
        who, what = nodes[node]
        if who != END:
            found += [child for child in set(what) if child not in found]
    return found


def scores_after(game, steps):
    """Return the scores (..., nodes, players) after 2**50 steps. What still goes on is a draw."""
    players = game.num_players
    payoffs = np.full((steps.shape[-1], players), 1 / players)
    for node, (who, what) in enumerate(game.options["nodes"]):
        if who == END and what >= 0:
            payoffs[node] = np.eye(players)[what]
    for _ in range(50):
        steps = steps @ steps
        steps /= steps.sum(axis=-1, keepdims=True)
    return steps @ payoffs


def best_response(game, steps, seats):
    """Return the most that `seats` score together from the start, over all their pure policies."""
    nodes = game.options["nodes"]
    decisions = [node for node in reachable(game) if nodes[node][0] in seats]
    policies = np.array(list(itertools.product(*(set(nodes[node][1]) for node in decisions))), int)
    tried = np.repeat(steps[None], len(policies), axis=0)
    tried[:, decisions] = np.eye(len(nodes))[policies]
    return scores_after(game, tried)[:, 0, seats].sum(axis=1).max()
