"""The code of a user's game: how its class is loaded, and how it reaches another process."""

import functools
import importlib
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from envs.engine.kernels import is_rule, rule
from envs.support import UsageError
from envs.support.code import Code, short_hash
from envs.support.errors import PRIVATE
from envs.support.fingerprint import is_own

SCRIPT = "__main__"
_PLAYING = {
    "rules": "is_chance is_over legal_actions act count_tickets ticket_outcome resolve fault",
    "observation": "observe layout",
    "canonical": "canonical",
    "yardsticks": "greedy heuristic",
    "features": "size features follows_action",
}
"""The parts that decide how a game is played and learned, each with the names that it may hold."""

_codes: dict[type, Code] = {}
loaded: dict[str, Any] = {}
"""The class that was loaded last under each name."""


def functions_of(cls: Any) -> list[tuple[dict[str, Any], str]]:
    """Return each function of the playing parts, as its namespace and its name."""
    spaces = {part: vars(importlib.import_module(module)) for part, module in cls.parts.items() if part in _PLAYING}
    return [(space, name) for part, space in spaces.items() for name in _PLAYING[part].split() if name in space]


def _left_out(cls: Any) -> list[str]:
    """Return the user's modules that a class only names as its parts. A copy of its files would not play by itself."""
    modules = (module for part, module in cls.parts.items() if part in _PLAYING and module != cls.__module__)
    return [module for module in modules if is_own(module) and not module.startswith(PRIVATE)]


def code_of(cls: Any) -> Code | None:
    """Return the code of a game's class. One that is built in or installed has none."""
    if cls not in _codes and is_own(cls.__module__):
        code = Code(cls.__name__, value=cls) if _left_out(cls) else Code.of(cls)
        _codes[cls] = _Script(cls.__name__, value=cls) if cls.__module__ == SCRIPT and not code.files else code
    return _codes.get(cls)


def load(code: Code) -> Any:
    cls: Any = code.load()
    if not isinstance(cls, type) or not hasattr(cls, "name") or not {*getattr(cls, "parts", ())} & {*_PLAYING}:
        raise UsageError(f"a game must be a subclass of envs.Game with a name and parts, and {code.name} is none")
    if code.files and (modules := _left_out(cls)):
        raise UsageError(f"{code.path} names the part {modules[0]!r} by text. Import it, and give its __name__.")
    _codes[cls], loaded[cls.name] = code, cls
    return cls


def remake(code: Code, is_script: bool, options: dict[str, Any]) -> Any:
    """Unpickle a game. A process that runs the script itself has its class already."""
    return ((is_script and getattr(sys.modules[SCRIPT], code.name, None)) or load(code))(**options)


@dataclass(frozen=True, eq=False)
class _Script(Code):
    """A class of a notebook, or of a script that importing would run. It travels by value, with its playing parts."""

    sent: bytes = b""

    def load(self) -> Callable[..., Any]:
        return self.value or _receive(self.sent)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"value": None, "sent": self.sent or _send(self.value)}


def _send(cls: Any) -> bytes:
    import cloudpickle

    script = vars(sys.modules[SCRIPT])
    wanted = {name for space, name in functions_of(cls) if space is script}
    wanted |= {name for name, value in script.items() if is_rule(value) and value.__module__ == SCRIPT}
    try:
        return cloudpickle.dumps((cls, {name: script[name] for name in sorted(wanted)}))
    except (pickle.PicklingError, TypeError) as error:
        raise pickle.PicklingError(f"{cls.__name__} cannot be sent ({error}). Give it as FILE.py:CLASS.") from None


@functools.cache
def _receive(sent: bytes) -> Any:
    cls, functions = pickle.loads(sent)
    name = f"{PRIVATE}{short_hash(sent)}"
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update({key: rule(each) if is_rule(each) else each for key, each in functions.items()})
    kept = {part: module for part, module in cls.parts.items() if part in _PLAYING or module != SCRIPT}
    cls.parts = {part: name if module == SCRIPT else module for part, module in kept.items()}
    return cls
