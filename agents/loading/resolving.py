"""Decides which kind of spec some text is, and reads all the files that it reaches.

No code of the user's is run here. A new kind of spec is a subclass of `Spec`, and a case in
`_Reader.read`.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from agents.loading.built_in import BUILT_IN, names_for
from agents.loading.built_in_spec import BuiltIn, is_name, named
from agents.loading.mixture_files import SUFFIX, MixtureFile, read_listing
from agents.loading.program import Program
from agents.loading.spec import Spec
from agents.loading.spec_text import HERE, NESTED, SpecSettings, exists, split, split_off_code
from agents.loading.stored import Stored
from agents.mixtures import MAX_MEMBERS
from agents.networks.weights import Weights, is_run_folder
from envs import Game
from envs.support import UsageError, checks, parsing, prefixed

SpecLike: TypeAlias = str | os.PathLike[str]

_MAX_SPECS = 2 * MAX_MEMBERS
_MAX_DEPTH = 16


def resolve(
    spec: SpecLike, game: Game | None = None, trusted: bool = True, weights: bool = False
) -> Spec:
    """Read a spec that the user has typed.

    Args:
        spec: Its text, or a path. A `Spec` is returned as it is.
        game: If it is given, the error for an unknown name lists only the agents that can play it.
        trusted: Whether to refuse untrusted code here. If False, the caller must check the trust.
        weights: Whether the error for an unknown name lists only names with a network for `game`.

    Raises:
        UsageError: If the spec names nothing, or one of its files cannot be read.
    """
    if isinstance(spec, Spec):
        return spec
    resolved = _Reader(game, weights).read(spec)
    return resolved.require_trusted() if trusted else resolved


def load_weights(spec: SpecLike, game: Game) -> Weights:
    """Return the network that a spec names, if it fits `game`."""
    return resolve(spec, game, weights=True).weights(game)


@dataclass(frozen=True)
class _Reader:
    """Reads the specs from one source: the user's own text, or a mixture's file.

    Attributes:
        game: As for `resolve`.
        wants_weights: The argument `weights` of `resolve`.
        base: The folder that relative paths start from.
        mixtures: The real paths of the mixture files that enclose these specs, the outermost first.
    """

    game: Game | None
    wants_weights: bool
    base: Path = HERE
    mixtures: tuple[str, ...] = ()

    def read(self, spec: SpecLike, inherited: SpecSettings | None = None) -> Spec:
        """Return a spec, with the `inherited` settings of the spec around it."""
        text = os.fspath(spec)
        is_text = isinstance(spec, str)  # A path object has no settings, and is never a name.
        if is_text and not exists(text, self.base):
            text = text.strip()
        head, settings = split(text, self.base) if is_text else (text, {})
        settings |= inherited or {}
        path = self.base / parsing.path(head)

        if is_text and is_name(head):
            name = checks.pick(head, BUILT_IN, "agent")
            if head == text and is_run_folder(path):
                raise UsageError(
                    f"{head} is both an agent and a run folder: write ./{head} for the folder, "
                    f"{name}: for the agent"
                )
            return self._read_built_in(name, settings)
        if head.endswith(".py") and not is_run_folder(path):
            raise UsageError(
                f"a Python file needs the name of what makes the agent, as in {head}:make"
            )
        if head.lower().endswith(SUFFIX) and not os.path.isdir(path):
            if not exists(head, self.base):
                raise UsageError(f"there is no mixture file {head}")
            return self._read_mixture(path, settings)
        if exists(head, self.base) or not is_text:
            return Stored.read(path, settings, self.base)

        before_colon, _, after_colon = head.rpartition(":")
        if is_name(before_colon):
            raise UsageError(f"a setting must look like KEY=VALUE, not {checks.show(after_colon)}")
        program = Program.parse(head, settings, self.base)
        if program is not None:
            return program
        if "/" in head or "\\" in head or head.endswith(".safetensors"):
            raise UsageError(f"there is no run folder or weights file {head}")
        names = names_for(self.game, self.wants_weights) if self.game else list(BUILT_IN)
        with prefixed(advice=" Or give a run folder or a file."):
            # `head` is no known name, so `pick` raises an error that suggests one.
            return named(checks.pick(head, names, "agent"))

    def _read_built_in(self, name: str, settings: SpecSettings) -> Spec:
        nested_keys = [key for key in settings if checks.fold(key) in NESTED]
        if nested_keys:
            # A built-in agent has no code of the user's, so `code` is meant for the inner spec.
            settings, code_setting = split_off_code(settings)
            for key in nested_keys:
                settings[key] = self.read(str(settings[key]), code_setting)
        return BuiltIn.of(name, settings)

    def _read_mixture(self, path: Path, settings: SpecSettings) -> Spec:
        real_path = os.path.realpath(path)
        chain = (*self.mixtures, real_path)
        if real_path in self.mixtures:
            raise UsageError(f"the mixture {real_path} holds itself: {' holds '.join(chain)}")
        listing = read_listing(path)
        inside = replace(self, base=Path(real_path).parent, mixtures=chain)
        members = []
        size = 0
        for number, text in enumerate(listing.specs, 1):
            with prefixed(f"{path}: member {number}: "):
                members.append(inside.read(text))
            size += members[-1].size
            if size > _MAX_SPECS or len(chain) > _MAX_DEPTH:
                raise UsageError(
                    f"{path} holds over {_MAX_SPECS:,} specs, or {_MAX_DEPTH} levels of mixtures"
                )
        return MixtureFile.of(path, listing, members, settings, self.base)
