"""The code of a user's game: how its class is loaded, and how it reaches another process."""

import functools
import importlib
import sys
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle

from envs.engine.kernels import rule
from envs.support import UsageError
from envs.support.code import Code, short_hash
from envs.support.errors import PRIVATE, users_code
from envs.support.fingerprint import Namespace, Walk
from envs.support.ownership import is_own

if TYPE_CHECKING:
    from envs.game import Game

SCRIPT = "__main__"
"""The name of the module that holds everything that a script or a notebook defines."""

_PLAYING = {
    "rules": "is_chance is_over legal_actions act count_tickets ticket_outcome resolve fault",
    "observation": "observe layout",
    "canonical": "canonical",
    "stages": "stage",
    "rotation": "rotate",
    "numbering": "shape stages number place odds_class disguise DROPPED",
    "yardsticks": "greedy heuristic",
    "features": "size features follows_action",
}
"""The parts that decide how a game is played and learned, each with the names that it may hold."""

_codes: dict[type, Code] = {}
"""The `Code` of each game class that the user has written."""
loaded: dict[str, type["Game"]] = {}
"""The class that was loaded last under each game's name."""


def functions_of(
    game: "Game | type[Game]", parts: Collection[str] = tuple(_PLAYING)
) -> list[tuple[Namespace, str]]:
    """Return each function of some of a game's parts, as its module's namespace and its name."""
    functions = []
    for part, module in game.parts.items():
        if part in parts:
            namespace = vars(importlib.import_module(module))
            functions += [(namespace, name) for name in _PLAYING[part].split() if name in namespace]
    return functions


def playing_functions(game: "Game") -> list[Any]:
    """Return the functions that decide how a game is played and learned."""
    return [namespace[name] for namespace, name in functions_of(game)]


def _modules_named_by_text(cls: type["Game"]) -> list[str]:
    """Return the user's modules that hold a class's parts but define neither it nor its bases.

    `parts` names these modules only as strings, so a copy of the class's files could miss them.
    """
    part_modules = {module for part, module in cls.parts.items() if part in _PLAYING}
    class_modules = {base.__module__ for base in cls.__mro__}
    others = sorted(part_modules - class_modules)
    return [module for module in others if is_own(module) and not module.startswith(PRIVATE)]


def code_of(cls: type["Game"]) -> Code | None:
    """Return the code of a game's class, or None if the class is built in or installed."""
    if cls not in _codes and is_own(cls.__module__):
        code = Code(cls.__name__, value=cls) if _modules_named_by_text(cls) else Code.of(cls)
        if cls.__module__ == SCRIPT and not code.files:
            code = _ScriptCode(cls.__name__, value=cls)
        _codes[cls] = code
    return _codes.get(cls)


def load(code: Code) -> type["Game"]:
    """Run the user's code, and return its game's class.

    Raises:
        UsageError: If the class is not a game, or if a copy of its files would lack a part.
    """
    cls: Any = code.load()
    # `Game` cannot be imported here, since it imports this module. So its attributes identify it.
    if not all(hasattr(cls, name) for name in ("_flyflea_reaches", "name", "parts")):
        raise UsageError(
            f"a game must be a subclass of envs.Game with a name and parts, and {code.name} is none"
        )
    missing_modules = _modules_named_by_text(cls) if code.files else []
    if missing_modules:
        raise UsageError(
            f"{code.path} names the part {missing_modules[0]!r} by text. Import it, and give its "
            "__name__."
        )
    _codes[cls] = code
    loaded[cls.name] = cls
    return cls


def remake(code: Code, is_script: bool, options: dict[str, Any]) -> "Game":
    """Unpickle a game. If this process runs the script that defined the class, use that class."""
    cls = getattr(sys.modules[SCRIPT], code.name, None) if is_script else None
    if cls is None:
        cls = load(code)
    return cls(**options)


class _ScriptCode(Code):
    """A game's class from a notebook, or from a script that an import would run again.

    No other process can import the class, so the pickle holds it and every global that it uses.
    """

    pickled_class = b""
    """The pickled class, as received from another process. It is empty in the original process."""

    def load(self) -> Any:
        return self.value or _unpickle_class(self.pickled_class)

    def __getstate__(self) -> dict[str, Any]:
        pickled_class = self.pickled_class or self._pickle_class()
        return vars(self) | {"value": None, "pickled_class": pickled_class}

    def _pickle_class(self) -> bytes:
        script_globals = {
            name: namespace[name]
            for namespace, name in Walk(self.value).globals
            if namespace.get("__name__") == SCRIPT
        }
        with users_code(
            f"{self.name} cannot go to another process, so give it as FILE.py:CLASS. Pickling it "
            "raised"
        ):
            return cloudpickle.dumps((self.value, script_globals))


@functools.cache
def _unpickle_class(pickled_class: bytes) -> type["Game"]:
    """Return a script's class in another process. A new module stands in for the script."""
    cls, script_globals = cloudpickle.loads(pickled_class)
    module_name = f"{PRIVATE}{short_hash(pickled_class)}"
    module = sys.modules.setdefault(module_name, ModuleType(module_name))
    for name, value in script_globals.items():
        # numba in this process has not seen the script's `@rule` decorators, so apply them again.
        setattr(module, name, rule(value) if isinstance(value, FunctionType) else value)

    # Only the parts in `_PLAYING` were pickled. Drop the script's other parts, such as a drawing.
    parts = {}
    for part, part_module in cls.parts.items():
        if part_module != SCRIPT:
            parts[part] = part_module
        elif part in _PLAYING:
            parts[part] = module_name
    cls.parts = parts
    return cls
