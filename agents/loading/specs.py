"""Reads a spec: the text that names an agent, with its settings."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.loading import mixture_files
from agents.messages import path_text
from agents.mixtures import MAX_MEMBERS
from agents.networks.weights import WEIGHTS_FILE
from envs.batch.opponents import ParsedSpec
from envs.support import UsageError, checks, parsing, prefixed

NAMES = (
    "random",
    "greedy",
    "heuristic",
    "mcts",
    "expectimax",
    "equilibrium",
    "best_response",
    "ppo",
    "value",
    "alphazero",
    "expert",
)
EXPERT_VERSION = 1
"""The version that the bare name `expert` stands for."""
NESTED = ("against", "network")
"""Settings of the built-in agents whose value is a spec."""

CODE = "code"
"""The setting by which the user names the code of a run's own network or learner, or of a mixture's members."""

_HERE = Path()
_MAX_DEPTH = 16

_SETTINGS = re.compile(r":(?=\s*[\w -]+=|\s*$)")
_NEXT_SETTING = re.compile(r",(?=\s*[\w -]+=)|[,\s]*$")
_MODULE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


@dataclass(frozen=True)
class Spec(ParsedSpec):
    """One of: a built-in `name`; a `path` to weights or a mixture; a `function` in the file `path` or a `module`."""

    name: str | None = None
    path: Path | None = None
    module: str | None = None
    function: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def nested(self) -> dict[str, "Spec"]:
        """The specs among the settings."""
        return self._nested(_HERE)

    def _nested(self, base: Path) -> dict[str, "Spec"]:
        keys = [key for key in self.settings if self.name and checks.fold(key) in NESTED]
        return {key: parse(str(self.settings[key]), base) for key in keys}

    @property
    def is_mixture(self) -> bool:
        return bool(self.path and self.path.suffix.lower() == mixture_files.SUFFIX and not os.path.isdir(self.path))

    @property
    def members(self) -> list["Spec"]:
        """A mixture's members, as its file has them now, with absolute paths."""
        if self.path is None or not self.is_mixture:
            return []
        members, base = [], Path(os.path.realpath(self.path)).parent
        for number, text in enumerate(mixture_files.read_mixture(self.path).specs, 1):
            with prefixed(f"{self.path}: member {number}: "):
                members.append(parse(text, base).anchored(base))
        return members

    def parts(self) -> list["Spec"]:
        """Return this spec and all that are inside it, in its settings or its file. Refuse a mixture without end."""
        found: list[Spec] = []

        def visit(spec: Spec, around: tuple[str, ...]) -> None:
            if spec.path and spec.is_mixture:
                around += (file := os.path.realpath(spec.path),)
                if file in around[:-1]:
                    raise UsageError(f"the mixture {file} holds itself: {' holds '.join(around[around.index(file) :])}")
            if len(found) > 2 * MAX_MEMBERS or len(around) > _MAX_DEPTH:
                raise UsageError(f"{self} holds over {2 * MAX_MEMBERS:,} specs, or {_MAX_DEPTH} levels of mixtures")
            found.append(spec)
            for inner in (*spec.nested.values(), *spec.members):
                visit(inner, around)

        visit(self, ())
        return found

    @property
    def _code_setting(self) -> list[Any]:
        return [value for key, value in self.settings.items() if checks.fold(key) == CODE and not self.function]

    @property
    def code(self) -> Path | None:
        """The file or folder that the setting `code` names for a run."""
        return parsing.path(str(self._code_setting[0])) if self._code_setting and not self.is_mixture else None

    @property
    def named_code(self) -> list[str]:
        """The files, folders and `module:callable`s that the setting `code` names for a mixture, between commas."""
        return [name for value in self._code_setting if self.is_mixture for name in str(value).split(",")]

    @property
    def runs_code(self) -> bool:
        return any(part.function or part._code_setting for part in self.parts())

    def with_settings(self, values: dict[str, Any]) -> "Spec":
        """Return this spec with other values for some of its settings, however their keys were spelled."""
        new = {checks.fold(key): str(value) for key, value in values.items()}
        return replace(self, settings={key: new.get(checks.fold(key), value) for key, value in self.settings.items()})

    def anchored(self, base: Path = _HERE) -> "Spec":
        """Return this spec with absolute paths, so that it means the same from any folder. `base` is as in `parse`."""
        inner: dict[str, Any] = {key: spec.anchored(base) for key, spec in self._nested(base).items()}
        inner |= {CODE: (base / self.code).absolute()} if self.code else {}
        if names := self.named_code:
            inner[CODE] = ",".join(os.path.realpath(_at(name, base)) if _exists(name, base) else name for name in names)
        return replace(self.with_settings(inner), path=self.path and self.path.absolute())

    def __hash__(self) -> int:
        return hash(self.label)

    def __str__(self) -> str:
        """Return text that `parse` reads as this spec, even beside a run folder that is named like an agent."""
        return f"{self.label}:" if self.name and _is_run_folder(self.label) else self.label

    @property
    def label(self) -> str:
        """This spec as results name it, which does not depend on the working directory."""
        head = path_text(self.path) if self.path else str(self.name or self.module)
        if self.path and not self.function and checks.fold(head) in map(checks.fold, NAMES):
            head = os.path.join(os.curdir, head)
        return join(f"{head}:{self.function}" if self.function else head, self.settings)


def _at(text: str, base: Path) -> Path:
    return base / parsing.path(text)


def _exists(text: str, base: Path) -> bool:
    return bool(text) and os.path.exists(_at(text, base))


def _is_run_folder(text: str, base: Path = _HERE) -> bool:
    return os.path.isfile(_at(text, base) / WEIGHTS_FILE)


def _names_a_file(head: str, base: Path = _HERE) -> bool:
    source, _, function = head.rpartition(":")
    return _exists(head, base) or (source.endswith(".py") and function.isidentifier() and _exists(source, base))


def _leading_json(text: str) -> tuple[Any, int]:
    """Return the quoted text, list or table that `text` starts with, and where it ends; 0 if there is none."""
    with suppress(ValueError, RecursionError):
        if text.startswith(('"', "[", "{")):
            return json.JSONDecoder().raw_decode(text)
    return None, 0


def _read_settings(text: str) -> dict[str, Any]:
    """Read `KEY=VALUE,...`. A value ends at the comma before the next key, unless that is inside its JSON."""
    settings: dict[str, Any] = {}
    while text := text.lstrip(", "):
        key, equals, rest = text.partition("=")
        rest = rest.lstrip()
        end = _NEXT_SETTING.search(rest, _leading_json(rest)[1])
        assert end is not None
        raw, text = rest[: end.start()].strip(), rest[end.end() :]
        key, value = parsing.assignment(key + equals + raw, "a setting")
        if key in settings:
            raise UsageError(f"the setting {key} is given twice")
        is_path = checks.fold(key) in NESTED and not isinstance(value, str)  # A folder may be called 1e3.
        settings[key] = raw if is_path else value
    return settings


def split(text: str, base: Path = _HERE) -> tuple[str, dict[str, Any]]:
    """Return what a spec names, and its settings. A colon that is part of an existing path starts no settings."""
    if _names_a_file(text, base):
        return text, {}
    cuts = list(_SETTINGS.finditer(text))
    cut = next((cut for cut in reversed(cuts) if _names_a_file(text[: cut.start()], base)), cuts[0] if cuts else None)
    return (text[: cut.start()], _read_settings(text[cut.end() :])) if cut else (text, {})


def join(head: str, settings: dict[str, Any]) -> str:
    """The reverse of `split`. Text is quoted only where it would not be read back as it is."""

    def spell(key: str, value: Any) -> str:
        with suppress(UsageError):
            if isinstance(value, str) and _read_settings(f"{key}={value}") == {key: value}:
                return f"{key}={value}"
        return f"{key}={json.dumps(value, ensure_ascii=False)}"

    return f"{head}:{','.join(spell(*item) for item in settings.items())}" if settings else head


def parse(spec: str | os.PathLike[str] | Spec, base: Path = _HERE) -> Spec:
    """Read a spec, whose relative paths start at `base`. Nothing is loaded or run."""
    if isinstance(spec, Spec):
        return spec
    text = os.fspath(spec)
    if not isinstance(spec, str):
        return Spec(path=_at(text, base))
    text = text if _exists(text, base) else text.strip()
    head, settings = split(text, base)

    if checks.fold(head) in map(checks.fold, NAMES):
        name = checks.pick(head, NAMES, "agent")
        if head == text and _is_run_folder(head, base):
            raise UsageError(
                f"{head} is both an agent and a run folder: write ./{head} for the folder, {name}: for the agent"
            )
        return Spec(name=name, settings=settings)
    if head.endswith(".py") and not _is_run_folder(head, base):
        raise UsageError(f"a Python file needs the name of what makes the agent, as in {head}:make")
    if _exists(head, base):
        return Spec(path=_at(head, base), settings=settings)

    source, _, function = head.rpartition(":")
    if source.endswith(".py") and function.isidentifier():
        if not os.path.isfile(_at(source, base)):
            raise UsageError(f"there is no file {source}")
        return Spec(path=_at(source, base), function=function, settings=settings)
    if checks.fold(source) in map(checks.fold, NAMES):
        raise UsageError(f"a setting must look like KEY=VALUE, not {checks.show(function)}")
    if head.lower().endswith(mixture_files.SUFFIX):
        raise UsageError(f"there is no mixture file {head}")
    if _MODULE.fullmatch(source) and function.isidentifier():
        return Spec(module=source, function=function, settings=settings)
    if "/" in head or "\\" in head or head.endswith(".safetensors"):
        raise UsageError(f"there is no run folder or weights file {head}")
    with prefixed("", " Or give a run folder, a weights file, file.py:callable or module:callable."):
        return Spec(name=checks.pick(head, NAMES, "agent"))


def relocated(text: str, near: Path) -> str:
    """Return an anchored spec with each path that is gone looked for around `near`, as after a folder was renamed."""
    head, settings = split(text)
    source, colon, function = head.rpartition(":") if ".py:" in head else (head, "", "")
    old, near = Path(source), near.absolute()
    if old.is_absolute() and not os.path.exists(old):
        tails = (Path(*old.parts[k:]) for k in range(1, len(old.parts)))
        places = (parent / tail for tail in tails for parent in near.parents)
        source = str(next((place for place in places if os.path.exists(place) and place != near), old))
    inner = {key: relocated(str(v), near) for key, v in settings.items() if checks.fold(key) in (*NESTED, CODE)}
    return join(source + colon + function, settings | ({} if function else inner))


def split_label(text: str) -> tuple[str, str]:
    """Split `[LABEL=]SPEC`. Without a label, the spec is its own. A label may be quoted as in JSON."""
    quoted, end = _leading_json(text)
    if isinstance(quoted, str) and text[end:].startswith("="):
        return quoted, text[end + 1 :]
    label, equals, spec = text.partition("=")
    cuts = [cut.start() for cut in _SETTINGS.finditer(text)]
    if not equals or (cuts and cuts[0] < len(label)) or any(_names_a_file(text[:cut]) for cut in (*cuts, None)):
        return text.strip(), text
    if not label.strip():
        raise UsageError(f"the label before = is empty in {text}")
    return label.strip(), spec


def join_label(label: str, spec: str) -> str:
    """The reverse of `split_label`."""
    spellings = (spec, f"{label}={spec}", f"{json.dumps(label, ensure_ascii=False)}={spec}")
    return next(text for text in spellings if split_label(text) == (label, spec))
