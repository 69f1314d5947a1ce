"""The spec of a mixture whose members are listed in a JSON file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from agents.loading.built_in_spec import path_spec
from agents.loading.spec import Spec
from agents.loading.spec_text import CODE, SpecSettings, exists
from agents.messages import path_text
from agents.mixtures import MAX_MEMBERS, Mixture, seat_members, shares_of
from envs import Game
from envs.batch.opponents import Agent, check_agent
from envs.engine.streams import MAX_SEED
from envs.support import UsageError, checks, formats, parsing, prefixed
from envs.support.code import Code

SUFFIX = ".json"
_MAX_CHARACTERS = 2**20
_EXAMPLE = '{"members": [{"spec": "runs/a", "weight": 3}, {"spec": "heuristic", "weight": 1}]}'


class Listing(NamedTuple):
    """What a mixture's file says.

    Attributes:
        specs: The text of each member.
        weights: How often each is drawn, in proportion.
        seed: Decides which member is drawn for each seat.
    """

    specs: list[str]
    weights: list[float]
    seed: int


class MixtureFile(Spec):
    """A mixture whose members are listed in a file. They are its `inner` specs.

    A member's code is trusted if the outermost spec names it by `code=`. A `code=` inside a file
    does not count, because the user has not typed it.
    """

    _listing: Listing

    @classmethod
    def of(
        cls,
        path: Path,
        listing: Listing,
        members: Sequence[Spec],
        settings: SpecSettings,
        base: Path,
    ) -> Self:
        """Return the spec for a file.

        Args:
            path: The file.
            listing: What it says.
            members: The listing's specs, resolved.
            settings: The spec's settings. `code` lists files, folders and `module:name`.
            base: The folder that relative paths in `code` start from.
        """
        settings = checks.known_keys(settings, [CODE], f"setting of the mixture {path}")
        places = [
            os.path.realpath(base / parsing.path(place)) if exists(place, base) else place
            for place in str(settings.get(CODE, "")).split(",")
        ]
        code = ",".join(places)
        spec = cls._spelled(
            path_text(path.absolute()), {CODE: code} if code else {}, path_spec(path)
        )
        spec.inner = members
        spec._listing = listing
        return spec

    def make(self, game: Game, seed: int) -> Agent:
        shares = shares_of(self._listing.weights, len(self.inner))
        with prefixed(f"{self.label}: "):
            members = seat_members(self.inner, game, _make_member, seed)
        return check_agent(Mixture(members, game, shares, self._listing.seed), game)

    def content(self, game: Game) -> tuple[object, ...]:
        members = [member.content(game) for member in self.inner]
        return members, self._listing.weights, self._listing.seed

    def unnamed_code(self) -> list[Code]:
        return [code for code in self.code() if not self._names(code.place)]

    def _names(self, place: str) -> bool:
        """Tell whether the setting `code` lists `place`, or a folder above it."""
        listed = self.settings.get(CODE, "")
        if f",{place}," in f",{listed},":  # Splitting would miss a path with a comma in it.
            return True
        return any(Path(place).is_relative_to(folder) for folder in listed.split(",") if folder)


def _make_member(member: Spec, game: Game, seed: int) -> Agent:
    return member.make(game, seed)


def read_listing(path: Path) -> Listing:
    """Read a mixture's file.

    Raises:
        UsageError: If it cannot be read, or is not as `docs/formats.md` describes it.
    """
    with prefixed(f"cannot read the mixture {path}: "):
        content = _read_json(path)
        if not isinstance(content, dict):
            raise UsageError(f"it must hold an object like {_EXAMPLE}")
        formats.check_format(content.get("format", formats.FORMAT))
        content = checks.known_keys(content, ("format", "members", "seed"), "key")
        entries = content.get("members")
        if not isinstance(entries, list):
            raise UsageError(f"it needs a list of members, as in {_EXAMPLE}")
        checks.whole_number(len(entries), "the number of members", 1, MAX_MEMBERS)

        specs = []
        weights = []
        for number, entry in enumerate(entries, 1):
            with prefixed(f"member {number}: "):
                spec, weight = _read_member(entry)
            specs.append(spec)
            weights.append(weight)
        shares_of(weights, len(specs))  # It refuses weights that make no sense.
        seed = checks.whole_number(content.get("seed", 0), "seed", 0, MAX_SEED)
    return Listing(specs, [float(weight) for weight in weights], seed)


def _read_member(entry: object) -> tuple[str, Any]:
    """Return a member's spec, and its weight, which is not yet checked."""
    if isinstance(entry, str):
        entry = {"spec": entry}
    member = checks.known_keys(entry, ("spec", "weight"), "key")
    spec = member.get("spec")
    if not isinstance(spec, str) or not spec.strip():
        raise UsageError(f'its "spec" must be text that names an agent, not {checks.show(spec)}')
    return spec, member.get("weight", 1)


def _read_json(path: Path) -> object:
    try:
        with parsing.open_text(path, "file") as stream:
            text = stream.read(_MAX_CHARACTERS + 1)
        if len(text) > _MAX_CHARACTERS:
            raise UsageError("it is larger than the limit of 1 MB")
        return json.loads(text, object_pairs_hook=_without_repeats)
    except UsageError:
        raise
    except UnicodeError:
        raise UsageError("it is not text in UTF-8 or UTF-16") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"it is not JSON ({error}). Write it like {_EXAMPLE}") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    content: dict[str, object] = {}
    for key, value in pairs:
        if key in content:
            raise UsageError(f"the key {checks.show(key)} is given twice in one object")
        content[key] = value
    return content
