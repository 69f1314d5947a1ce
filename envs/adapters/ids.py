"""Each game's ids in the registries of PettingZoo and Gymnasium."""

import re

import gymnasium
import pettingzoo


def register_ids(name: str, version: int) -> None:
    """Register `flyflea/some_game-v0` with PettingZoo and `flyflea/SomeGame-v0` with Gymnasium."""
    words = re.findall(r"[^\W_]+", name)
    camel = f"flyflea/{''.join(word[0].upper() + word[1:] for word in words)}-v{version}"
    if camel in gymnasium.registry:
        return
    gymnasium.register(
        camel,
        entry_point="envs.adapters.single_agent:SingleAgentEnv",
        vector_entry_point="envs.adapters.vector:GameVectorEnv",
        kwargs={"game": name},
        order_enforce=False,  # The env does both itself, and without wrappers its attributes are in reach.
        disable_env_checker=True,
    )
    snake = f"flyflea/{'_'.join(words)}-v{version}"
    pettingzoo.register("aec", snake, "envs.adapters.aec:TurnEnv", kwargs={"game": name})
    pettingzoo.register("parallel", snake, "envs.adapters.parallel:ParallelTurnEnv", kwargs={"game": name})
