"""Which code a mixture's file may run: what this account has trained with, and what the user names by `code=`."""

import os
from dataclasses import replace
from pathlib import Path

from agents.loading import trusted_code
from agents.loading.own_weights import untrusted_copy
from agents.loading.specs import CODE, Spec
from envs.support import UsageError, checks, parsing, prefixed


def _with_copy_named(spec: Spec) -> Spec:
    """Return a run that brings unknown code with it as the user would have to write it."""
    is_bare_run = not (spec.function or spec.is_mixture or spec.code)
    copy = untrusted_copy(spec.path) if spec.path and is_bare_run else None
    return replace(spec, settings=spec.settings | {CODE: str(copy)}) if copy else spec


def code_in(mixture: Spec) -> list[Spec]:
    """Return the specs that run code, at any depth of a mixture."""
    parts = mixture.parts()
    with prefixed(f"{mixture.path}: "):
        return [part for part in map(_with_copy_named, parts) if part.function or part.code]


def _name(part: Spec) -> str:
    file = part.path if part.function else part.code
    return os.path.realpath(file) if file else f"{part.module}:{part.function}"


def unnamed_code(mixture: Spec) -> list[str]:
    """Return the files and modules that a mixture would run, but may not."""
    places = [os.path.realpath(parsing.path(each)) for each in mixture.named_code if each]

    def is_named(name: str) -> bool:
        spelled = f",{name}," in f",{','.join(mixture.named_code)},"  # This finds a path with a comma in it too.
        return spelled or any(Path(name).is_relative_to(place) for place in places)

    unknown = [_name(part) for part in code_in(mixture) if not trusted_code.was_named(trusted_code.content_key(part))]
    return [name for name in dict.fromkeys(unknown) if not is_named(name)]


def with_code_named(spec: Spec) -> Spec:
    """Return a spec with all the code named that it would run. This is for a user who trusts it."""
    if not spec.is_mixture:
        return _with_copy_named(spec.with_settings({key: with_code_named(each) for key, each in spec.nested.items()}))
    names = ",".join(dict.fromkeys(map(_name, code_in(spec))))
    return replace(spec, settings={CODE: names} if names else {})


def allowed_members(mixture: Spec) -> list[Spec]:
    """Return a mixture's members, ready to be made, if all their code may run.

    Only the outermost spec can name code. A `code=` inside a file is stored text like the rest of it.
    """
    checks.known_keys(mixture.settings, [CODE], f"setting of the mixture {mixture.path}")
    if unnamed := unnamed_code(mixture):
        raise UsageError(
            f"{mixture.path} names code that you have not trained with here ({', '.join(unnamed)}), and a stored file "
            f"may not run code by itself. If you trust it, write {with_code_named(mixture)}"
        )
    return [with_code_named(member) for member in mixture.members]
