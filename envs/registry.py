"""Finds a game: a built-in one, one that was registered, an installed plug-in, or a file."""

import os
import pkgutil
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import gymnasium
import pettingzoo

from envs import game_code, migrations
from envs.game import Game
from envs.support import UsageError, checks, parsing, prefixed
from envs.support.code import Code, is_trusted

Factory: TypeAlias = Callable[..., Game]
"""Makes a game from its options. It is usually a subclass of `Game`."""

_ENTRY_POINTS = "flyflea.games"
_NAME_THE_FILE = (
    "For a game from a file, add --game FILE.py:CLASS, or in Python call envs.make_game with that."
)


def _register_ids(name: str, version: int) -> None:
    """Register `flyflea/some_game-v0` with PettingZoo and `flyflea/SomeGame-v0` with Gymnasium."""
    words = re.findall(r"[^\W_]+", name)
    camel_case = "".join(word[0].upper() + word[1:] for word in words)
    gymnasium_id = f"flyflea/{camel_case}-v{version}"
    if gymnasium_id in gymnasium.registry:
        return
    gymnasium.register(
        gymnasium_id,
        entry_point="envs.adapters.single_agent:SingleAgentEnv",
        vector_entry_point="envs.adapters.vector:GameVectorEnv",
        kwargs={"game": name},
        # The env itself checks its arguments and the order of calls. Without these two wrappers,
        # users can reach its attributes directly.
        order_enforce=False,
        disable_env_checker=True,
    )
    pettingzoo_id = f"flyflea/{'_'.join(words)}-v{version}"
    pettingzoo.register("aec", pettingzoo_id, "envs.adapters.aec:TurnEnv", kwargs={"game": name})
    pettingzoo.register(
        "parallel", pettingzoo_id, "envs.adapters.parallel:ParallelTurnEnv", kwargs={"game": name}
    )


# A factory may be `MODULE:NAME`, which is imported only when its game is made.
_factories: dict[str, Factory | str] = {
    "fliegenschmaus": "envs.fliegenschmaus.game:Fliegenschmaus",
    "floh_am_po": "envs.floh_am_po.game:FlohAmPo",
    "royal_ur": "envs.royal_ur.game:RoyalUr",
    "pig_dice": "envs.pig_dice.game:PigDice",
}
for _name in _factories:
    _register_ids(_name, 0)


def register_game(name: str, factory: Factory) -> None:
    """Add a game, so that `make_game`, Gymnasium and PettingZoo know it in this process.

    Args:
        name: The game's name. For "some_game", Gymnasium's id is `flyflea/SomeGame-v0`, and
            PettingZoo's is `flyflea/some_game-v0`.
        factory: Usually a subclass of `Game`. `make_game(name, **options)` calls it with the
            options.

    Raises:
        UsageError: If another game has that name, or if the factory is not callable.
    """
    if not isinstance(name, str) or not any(map(str.isalnum, name)):
        raise UsageError(f"a game's name must be a word, not {checks.show(name)}")
    if not callable(factory):
        raise UsageError(f"the factory of {name} must be callable, not {checks.show(factory)}")
    for taken, other in _factories.items():
        if checks.fold(taken) == checks.fold(name) and _origin(other) != _origin(factory):
            raise UsageError(f"the name {taken!r} is taken by another game; choose a different one")
    _register_ids(name, getattr(factory, "version", 0))
    _factories[name] = factory


def _origin(factory: Factory | str) -> object:
    """Return a value that is equal for two factories of the same game.

    A user's class is identified by its name alone, since running a notebook's cell again, or
    loading a file twice, makes a new class object.
    """
    if isinstance(factory, type):
        factory = f"{factory.__module__}:{factory.__qualname__}"
    if isinstance(factory, str) and not factory.startswith("envs."):
        return factory.rpartition(":")[2]
    return factory


def game_names() -> list[str]:
    """Return the names that `make_game` knows, with those of installed plug-ins."""
    from importlib.metadata import entry_points  # It is slow to import, and rarely needed.

    for entry in entry_points(group=_ENTRY_POINTS):
        _factories.setdefault(entry.name, entry.value)
    for name, cls in game_code.loaded.items():
        _factories.setdefault(name, cls)
    return list(_factories)


def is_file(name: object) -> bool:
    """Tell whether a game is named by its file, as in `FILE.py:CLASS`."""
    if not isinstance(name, str) or name in _factories:
        return False
    return ".py:" in name or name.endswith(".py")


def _load_file(text: str) -> type[Game]:
    """Run `FILE.py:CLASS`, and register that game."""
    file, _, class_name = text.rpartition(":")
    path = parsing.path(file)
    if not os.path.isfile(path):
        if file.endswith(".py"):
            raise UsageError(f"there is no file {file}")
        raise UsageError(f"name the class: {text}:CLASS")
    cls = game_code.load(Code.read(path, class_name))
    register_game(cls.name, cls)
    return cls


def _find(name: str | Code) -> tuple[str, Factory]:
    """Return a game's registered name and its factory."""
    if isinstance(name, Code):
        # The code may be a run's old copy, which must not replace a game that the user has named.
        factories_before = dict(_factories)
        cls = game_code.load(name)
        _factories.update(factories_before)
        return cls.name, cls
    if is_file(name):
        cls = _load_file(name)
        return cls.name, cls
    if not isinstance(name, str) or name not in _factories:
        with prefixed(advice=" Or give your own as FILE.py:CLASS."):
            name = checks.pick(name, game_names(), "game")
    factory = _factories[name]
    if isinstance(factory, str):
        return name, pkgutil.resolve_name(factory)
    return name, factory


def find_code(name: str) -> Code | None:
    """Return the user's code that a game's name or file stands for, if there is any."""
    _, factory = _find(name)
    if isinstance(factory, type) and issubclass(factory, Game):
        return game_code.code_of(factory)
    return None


def make_game(name: str | Code, **options: Any) -> Game:
    """Return a game, as in `make_game("fliegenschmaus", players=3)`.

    Args:
        name: One of `game_names()`, or `FILE.py:CLASS` for a game of your own. Names ignore case,
            spaces, `-` and `_`.
        **options: The game's options, which its page in the manual lists. Those that are not given
            keep their defaults.

    Returns:
        The game, which is immutable.

    Raises:
        UsageError: If there is no such game, or if it refuses an option.
    """
    name, factory = _find(name)
    try:
        game = factory(**checks.keywords_for(factory, options, f"{name} option"))
    except UsageError:
        raise
    except ValueError as error:  # A user's game refuses its options with a plain ValueError.
        raise UsageError(str(error)) from error
    if not isinstance(game, Game):
        raise UsageError(f"the factory of {name} must return an envs.Game, not {checks.show(game)}")
    _register_ids(name, game.version)  # A plug-in's version is known only now.
    return game


# Games that a stored file names


def file_of(game: Game) -> str | None:
    """Return a game's `FILE.py:CLASS`, if it has one."""
    code = game_code.code_of(type(game))
    if code is None or not code.files:
        return None
    return f"{code.path}:{code.name}"


def _read_copy(path: str, class_name: str, folders: Sequence[Path]) -> Code | None:
    """Read a stored game's file from the first of `folders` that has it."""
    for folder in folders:
        if os.path.isfile(folder / path):
            return Code.read(folder / path, class_name, is_copy=True)
    return None


def _has_same_code(name: str, copy: Code) -> bool:
    """Tell whether the game registered as `name` has the same code identity as a stored copy."""
    code = find_code(name)
    return code is not None and code.identity == copy.identity


def stored_game(
    name: object, file: object, folders: Sequence[Path], exactly: bool = False
) -> str | Code:
    """Return what `make_game` takes for a game that a stored file names. No stored code is run.

    Args:
        name: The stored name. A game that the user has named or registered under this name is
            preferred to the stored file.
        file: The stored `FILE.py:CLASS`, if there is one.
        folders: The folders in which a relative `file` is looked for.
        exactly: If true, a known game of that name is preferred only if its code matches the
            file's.

    Raises:
        UsageError: If the game is unknown, or if its file is missing or is not trusted.
    """
    known = isinstance(name, str) and (name in _factories or name in game_names())
    successor = None if known or exactly else migrations.built_in_successor(name, file)
    if successor:
        return successor

    path, _, class_name = str(file).rpartition(":")
    has_file = path.endswith(".py")
    if known and not (has_file and exactly):
        return str(name)
    if not has_file:
        with prefixed(advice=f" {_NAME_THE_FILE}"):
            return checks.pick(name, game_names(), "game")

    copy = _read_copy(path, class_name, folders)
    if known and (copy is None or _has_same_code(str(name), copy)):
        return str(name)
    if copy is None:
        raise UsageError(f"its game {name} was in {path}, which is missing. {_NAME_THE_FILE}")
    if not is_trusted(copy.trust_key):
        raise UsageError(
            f"its game {name} is code in a file, which runs only if you name it by --game "
            "FILE.py:CLASS, or in Python by envs.make_game. If you trust that file, add "
            f"--game {shlex.quote(f'{copy.path}:{class_name}')}"
        )
    return copy


def restore_game(description: object, file: object = None, folders: Sequence[Path] = ()) -> Game:
    """Return the game that a stored file describes.

    Args:
        description: As `Game.describe` gave it.
        file: The stored `FILE.py:CLASS`, if there is one.
        folders: The folders in which a relative `file` is looked for.

    Raises:
        UsageError: If the description is damaged, or the game is unknown or has another version.
    """
    stored = checks.exact_keys(description, ("name", "version", "options"), "game key")
    options = stored["options"]
    if not isinstance(options, dict) or "name" in options:
        raise UsageError(
            f"a game's options must be a mapping of options, not {checks.show(options)}"
        )
    game = make_game(stored_game(stored["name"], file, folders), **options)
    if game.version != stored["version"]:
        raise UsageError(
            f"{game.name} is version {game.version} here, "
            f"not version {checks.show(stored['version'])}"
        )
    return game
