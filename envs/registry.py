"""Games by name: the built-in ones, those registered in this process, and those of installed plug-ins."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

import gymnasium
import pettingzoo

from envs.game import Game
from envs.support import UsageError, checks

_ENTRY_POINTS = "flyflea.games"


def _register_ids(name: str, version: int) -> None:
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


_factories: dict[str, Callable[..., Game] | str] = {
    "fliegenschmaus": "envs.fliegenschmaus.game:Fliegenschmaus",
    "floh_am_po": "envs.floh_am_po.game:FlohAmPo",
}
for _name in _factories:
    _register_ids(_name, 0)


def register_game(name: str, factory: Callable[..., Game]) -> None:
    """Let `make_game(name, **options)` call `factory(**options)`, usually a subclass of `Game`."""
    if not isinstance(name, str) or not any(map(str.isalnum, name)):
        raise UsageError(f"a game's name must be a word, not {checks.show(name)}")
    if not callable(factory):
        raise UsageError(f"the factory of {name} must be callable, not {checks.show(factory)}")
    for taken, other in _factories.items():
        if checks.fold(taken) == checks.fold(name) and _origin(other) != _origin(factory):
            raise UsageError(f"the name {taken!r} is taken by another game; choose a different one")
    _register_ids(name, getattr(factory, "version", 0))
    _factories[name] = factory


def _origin(factory: Callable[..., Game] | str) -> object:
    """Where a factory was defined, so that running a notebook's cell again may replace it."""
    if isinstance(factory, type):
        return f"{factory.__module__}:{factory.__qualname__}"
    return factory


def game_names() -> list[str]:
    """Return the names that `make_game` knows."""
    from importlib.metadata import entry_points  # Slow to import and to scan, and rarely needed.

    for entry in entry_points(group=_ENTRY_POINTS):
        _factories.setdefault(entry.name, entry.value)
    return list(_factories)


def make_game(name: str, **options: Any) -> Game:
    """Return the game `name` with `options`; those not given keep their defaults."""
    if not isinstance(name, str) or name not in _factories:
        name = checks.pick(name, game_names(), "game")
    factory = _factories[name]
    make = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
    try:
        game = make(**checks.keywords_for(make, options, f"{name} option"))
    except ValueError as error:  # A user's game refuses its options with a plain ValueError.
        raise UsageError(str(error)) from (None if isinstance(error, UsageError) else error)
    if not isinstance(game, Game):
        raise UsageError(f"the factory of {name} must return an envs.Game, not {checks.show(game)}")
    _register_ids(name, game.version)  # A plug-in's version is known only now.
    return game


def restore_game(description: object) -> Game:
    """Return the game that `Game.describe` described in a saved file."""
    saved = checks.exact_keys(description, ("name", "version", "options"), "game key")
    if not isinstance(saved["options"], dict) or "name" in saved["options"]:
        raise UsageError(f"a game's options must be a mapping of options, not {checks.show(saved['options'])}")
    game = make_game(saved["name"], **saved["options"])
    if game.version != saved["version"]:
        raise UsageError(f"{game.name} is version {game.version} here, not version {checks.show(saved['version'])}")
    return game
