"""The spec of a callable of the user's: an agent's factory, a network, a learner or a game."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from agents.loading.spec import Spec
from agents.loading.spec_text import HERE, SpecSettings, exists, join, object_text, split
from agents.messages import path_text
from envs import Game
from envs.batch.opponents import Agent, check_agent
from envs.support import UsageError, checks, parsing, users_code
from envs.support.code import CODE_FOLDER, Code, digest_of, trust, unpack, write_files
from envs.support.fingerprint import UNKNOWN

ROLES = ("trainer", "network")
"""What a run's weights may need of the user's code."""

_MODULE = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


class Program(Spec):
    """`FILE.py:NAME`, `module:name`, or the callable itself, with its settings.

    Attributes:
        source: The callable's code.
        data: The content of each file that a setting names, by that setting.
    """

    source: Code
    data: dict[str, bytes]

    @classmethod
    def read(
        cls,
        source: Code,
        settings: SpecSettings,
        typed_head: str | None = None,
        head: str | None = None,
    ) -> Self:
        """Return the spec for some code, and read the files that its settings name.

        Args:
            source: The code.
            settings: Its keywords.
            typed_head: How the user has named the code, for the label.
            head: How the spec's text names the code. By default that is the code's file or module,
                with its name.
        """
        spec = cls._spelled(head or _head_of(source), settings, typed_head)
        spec.source = source
        spec.data = {}
        for key, value in settings.items():
            if isinstance(value, str) and os.path.isfile(parsing.path(value)):
                spec.data[key] = parsing.path(value).read_bytes()
        return spec

    @classmethod
    def parse(cls, head: str, settings: SpecSettings, base: Path = HERE) -> Self | None:
        """Return the spec if `head` is `FILE.py:NAME` or `module:name`, and otherwise None.

        Raises:
            UsageError: If there is no such file, relative to `base`.
        """
        place, _, name = head.rpartition(":")
        if not name.isidentifier():
            return None
        if place.endswith(".py"):
            file = base / parsing.path(place)
            if not os.path.isfile(file):
                raise UsageError(f"there is no file {place}")
            return cls.read(Code.read(file, name), settings, f"{path_text(file)}:{name}")
        if _MODULE.fullmatch(place):
            return cls.read(Code.in_module(place, name), settings)
        return None

    @classmethod
    def of(cls, source: object, role: str) -> "Program":
        """Load what the user names as a run's network or trainer.

        Args:
            source: A class, a function, or the text of a spec.
            role: One of `ROLES`, for the messages.
        """
        if isinstance(source, Program):
            return source
        if not isinstance(source, str | Path):
            is_instance = hasattr(type(source), "state_dict")  # A torch module is callable too.
            if not callable(source) or is_instance:
                raise UsageError(
                    f"the {role} must be a class, a function or FILE.py:NAME, not "
                    f"{checks.show(source)}"
                )
            return cls.read(Code.of(source), {})

        text = str(source)
        spec = None if exists(text) else cls.parse(*split(text.strip()))
        if spec is None:
            raise UsageError(f"the {role} must look like FILE.py:NAME, not {text}")
        loaded = spec.load()
        code = Code.of(loaded) if spec.source.module else spec.source.running_as(loaded)
        return cls.read(code, spec.settings)

    # A run's copy

    @classmethod
    def stored_in(
        cls,
        folder: Path,
        stored: str,
        role: str,
        replacement: object = None,
        head: str | None = None,
    ) -> "Program":
        """Return a run's copy of some code, or what the user has named in its place.

        Args:
            folder: The run's folder.
            stored: How the run names its copy, as the property `stored` gave it.
            role: One of `ROLES`, for the messages.
            replacement: What the user has named, as `of` takes it. It keeps the stored settings
                unless it has its own.
            head: How the spec's text names the code, as in `read`.
        """
        stored_head, settings = split(stored)
        if replacement is not None:
            program = cls.of(replacement, role)
            return cls.read(program.source, program.settings or settings, head=head)
        file, _, name = stored_head.rpartition(":")
        if file.endswith(".py") and (folder / file).is_file():
            return cls.read(Code.read(folder / file, name, is_copy=True), settings, head=head)
        return cls.read(Code(name), settings, head=head)

    @property
    def stored(self) -> str:
        """The spec of the run's copy of this code, relative to the run's folder.

        If the code has no file, the spec begins with a colon.
        """
        return join(self.source.in_run, self.settings)

    def keep(self, run_folder: Path) -> None:
        """Copy the code into a run's folder, and mark it as trusted for this user account."""
        files = self.source.files
        if files:
            write_files(run_folder / CODE_FOLDER / digest_of(files)[:8], files)
            trust(self.source.trust_key)

    # Running it

    @property
    def _can_be_loaded(self) -> bool:
        return bool(self.source.files or self.source.module or self.source.value)

    def load(self) -> Any:
        """Run the code, and return the callable.

        Raises:
            UsageError: If the code raises, or if it is a run's and the run has no copy.
        """
        if not self._can_be_loaded:
            raise UsageError(
                f"it needs {self.source.name}, of which it has no copy. Give that again by "
                "network=... or trainer=..., or name its file by the setting code=FILE.py"
            )
        return self.source.load()

    def _keywords_for(self, factory: Callable[..., object]) -> SpecSettings:
        if not self.settings:
            return {}  # A callable that is written in C may have no signature to check.
        files = {key: _file_with(content, self.settings[key]) for key, content in self.data.items()}
        what = f"setting of {self.source.name}"
        return checks.keywords_for(factory, self.settings | files, what, skip=2)

    def make(self, game: Game, seed: int) -> Agent:
        factory = self.load()
        keywords = self._keywords_for(factory)
        with users_code(f"calling {self.source.name}(game, seed) of {self.label} failed with"):
            agent = factory(game, seed, **keywords)
        return check_agent(agent, game)

    # What it stands for

    def content(self, game: Game) -> tuple[object, ...]:
        digests = {key: digest_of({"": content}) for key, content in self.data.items()}
        return self.source.identity, self.settings | digests

    def identity(self, game: Game) -> str:
        if not self._can_be_loaded:
            return UNKNOWN
        identity = super().identity(game)
        return identity + UNKNOWN if self.source.identity.endswith(UNKNOWN) else identity

    def code(self) -> list[Code]:
        return [self.source] if self.source.files or self.source.module else []

    def unnamed_code(self) -> list[Code]:
        return [self.source] if self.source.is_copy else []


def _head_of(source: Code) -> str:
    if source.module:
        return f"{source.module}:{source.name}"
    if source.files and source.path:
        return f"{source.path}:{source.name}"
    return object_text(source.value)


def _file_with(content: bytes, typed_path: str) -> str:
    """Return the path of a file that has `content`: the user's, or else a temporary copy.

    A file that has only grown since it was read is still used, because it may be the agent's log.
    """
    path = parsing.path(typed_path)
    if os.path.isfile(path) and path.read_bytes().startswith(content):
        return typed_path
    return str(unpack({path.name: content}) / path.name)
