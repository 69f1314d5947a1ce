"""Reads a spec: the text that names an agent, with its settings."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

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
    "expert",
)
NESTED = ("against", "network")
"""Settings of the built-in agents whose value is a spec."""

_SETTINGS = re.compile(r":(?=\s*[\w -]+=|\s*$)")
_MODULE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


@dataclass(frozen=True)
class Spec(ParsedSpec):
    """One of: a built-in `name`; a `path` to weights; or a `function` in the file `path` or in a `module`."""

    name: str | None = None
    path: Path | None = None
    module: str | None = None
    function: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def nested(self) -> dict[str, "Spec"]:
        """The specs among the settings."""
        keys = [key for key in self.settings if self.name and checks.fold(key) in NESTED]
        return {key: parse(str(self.settings[key])) for key in keys}

    @property
    def runs_code(self) -> bool:
        return self.function is not None or any(spec.runs_code for spec in self.nested.values())

    def anchored(self) -> "Spec":
        """Return this spec with absolute paths, so that it means the same from any folder."""
        nested = {key: str(spec.anchored()) for key, spec in self.nested.items()}
        return replace(self, path=self.path and self.path.absolute(), settings=self.settings | nested)

    def __hash__(self) -> int:
        return hash(self.label)

    def __str__(self) -> str:
        """Return text that `parse` reads as this spec, even beside a run folder that is named like an agent."""
        return f"{self.label}:" if self.name and _is_run_folder(self.label) else self.label

    @property
    def label(self) -> str:
        """This spec as results name it, which does not depend on the working directory."""
        values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in self.settings.items()}
        settings = ",".join(f"{key}={value}" for key, value in values.items())
        head = ":".join(str(part) for part in (self.name or self.module or self.path, self.function) if part)
        if self.path and not self.function and checks.fold(head) in map(checks.fold, NAMES):
            head = os.path.join(os.curdir, head)
        return f"{head}:{settings}" if settings else head


def _exists(text: str) -> bool:
    return bool(text) and os.path.exists(parsing.path(text))


def _is_run_folder(text: str) -> bool:
    return os.path.isfile(parsing.path(text) / WEIGHTS_FILE)


def _read_settings(text: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for item in filter(str.strip, text.split(",")):
        key, value = parsing.assignment(item, "a setting")
        if key in settings:
            raise UsageError(f"the setting {key} is given twice")
        settings[key] = item.partition("=")[2].strip() if checks.fold(key) in NESTED else value
    return settings


def parse(spec: str | os.PathLike[str] | Spec) -> Spec:
    """Read a spec. Nothing is loaded or run."""
    if isinstance(spec, Spec):
        return spec
    text = os.fspath(spec)
    if not isinstance(spec, str):
        return Spec(path=parsing.path(text))
    text = text if _exists(text) else text.strip()
    cut = None if _exists(text) else _SETTINGS.search(text)
    head, settings = (text[: cut.start()], _read_settings(text[cut.end() :])) if cut else (text, {})

    if checks.fold(head) in map(checks.fold, NAMES):
        name = checks.pick(head, NAMES, "agent")
        if not cut and _is_run_folder(head):
            raise UsageError(
                f"{head} is both an agent and a run folder: write ./{head} for the folder, {name}: for the agent"
            )
        return Spec(name=name, settings=settings)
    if head.endswith(".py"):
        raise UsageError(f"a Python file needs the name of what makes the agent, as in {head}:make")
    if _exists(head):
        return Spec(path=parsing.path(head), settings=settings)

    source, _, function = head.rpartition(":")
    if source.endswith(".py") and function.isidentifier():
        if not os.path.isfile(parsing.path(source)):
            raise UsageError(f"there is no file {source}")
        return Spec(path=parsing.path(source), function=function, settings=settings)
    if checks.fold(source) in map(checks.fold, NAMES):
        raise UsageError(f"a setting must look like KEY=VALUE, not {checks.show(function)}")
    if _MODULE.fullmatch(source) and function.isidentifier():
        return Spec(module=source, function=function, settings=settings)
    if "/" in head or "\\" in head or head.endswith(".safetensors"):
        raise UsageError(f"there is no run folder or weights file {checks.show(head)}")
    with prefixed("", " Or give a run folder, a weights file, file.py:callable or module:callable."):
        return Spec(name=checks.pick(head, NAMES, "agent"))


def split_label(text: str) -> tuple[str, str]:
    """Split `[LABEL=]SPEC`. Without a label, the spec is its own."""
    label, equals, spec = text.partition("=")
    cut = _SETTINGS.search(text)
    head = text[: cut.start()] if cut else text
    if not equals or len(head) < len(label) or _exists(head) or _exists(head.rpartition(":")[0]):
        return text.strip(), text
    if not label.strip():
        raise UsageError(f"the label before = is empty in {checks.show(text)}")
    return label.strip(), spec
