"""The names that results give to agents, as in `LABEL=SPEC`."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from agents.loading.spec_text import (
    colons_before_settings,
    leading_json,
    names_a_file,
    object_text,
)
from envs.support import UsageError, checks


def _has_label(text: str) -> bool:
    """Tell whether a text begins with `LABEL=`.

    An equals sign may also belong to a setting, or to a path such as `lr=0.1/seed=0`.
    """
    if "=" not in text:
        return False
    colons = colons_before_settings(text)
    if colons and colons[0] < text.index("="):
        return False
    return not any(names_a_file(text[:end]) for end in (*colons, len(text)))


class Labelled(NamedTuple):
    """A spec or an agent, with the name that results give it.

    Attributes:
        label: The name.
        agent: The spec or the agent.
        is_own_label: Whether the user gave no label. It is then the spec's text, or the name of the
            agent's class.
    """

    label: str
    agent: Any
    is_own_label: bool = False

    @classmethod
    def of(cls, source: object) -> "Labelled":
        """Read `[LABEL=]SPEC`, a path or an agent. A label may be quoted as in JSON."""
        if isinstance(source, Labelled):
            return source
        if isinstance(source, os.PathLike):
            return cls(os.fspath(source), source, is_own_label=True)
        if not isinstance(source, str):
            return cls(type(source).__name__, source, is_own_label=True)

        quoted, length = leading_json(source)
        if isinstance(quoted, str) and source[length:].startswith("="):
            return cls(quoted, source[length + 1 :])
        if not _has_label(source):
            return cls(source.strip(), source, is_own_label=True)
        label, _, spec = source.partition("=")
        if not label.strip():
            raise UsageError(f"the label before = is empty in {source}")
        return cls(label.strip(), spec)

    def __str__(self) -> str:
        """Return the shortest text that `of` reads back."""
        spec = str(self.agent) if isinstance(self.agent, str) else object_text(self.agent)
        for text in (spec, f"{self.label}={spec}"):
            read_back = self.of(text)
            if read_back.label == self.label and read_back.agent == spec:
                return text
        return f"{json.dumps(self.label, ensure_ascii=False)}={spec}"


def labelled(agents: Any) -> list[Labelled]:
    """Read a dict from labels to agents, a list of agents, or one. Each may be a spec."""
    if type(agents) in (list, tuple):  # A `Labelled` is a tuple too, but is one agent.
        return [Labelled.of(agent) for agent in agents]
    if not isinstance(agents, Mapping):
        return [Labelled.of(agents)]
    for label in agents:
        if not isinstance(label, str) or not label.strip():
            raise UsageError(f"a label must be text that is not empty, not {checks.show(label)}")
    return [Labelled(label, agent) for label, agent in agents.items()]


def by_label(agents: object) -> dict[str, Any]:
    """Return what `labelled` reads, as a dict. One label cannot stand for two agents."""
    found: dict[str, Any] = {}
    for label, agent, _ in labelled(agents):
        if found.setdefault(label, agent) != agent:
            raise UsageError(
                f"the label {checks.show(label)} is given to two different agents: write LABEL=SPEC"
            )
    return found
