"""Errors for parts of the installation that are missing or hidden.

`agents` and `training` run this file by its path, since a folder of the user's may hide `envs`
itself. So it imports none of the three packages.
"""

import importlib.util
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import list2cmdline

_MODULES_OF_EXTRA = {
    "train": ("torch", "sb3_contrib", "tensorboard", "matplotlib"),
    "pictures": ("drawsvg", "resvg_py", "PIL", "matplotlib", "pygame"),
    "play": ("drawsvg", "starlette", "uvicorn"),
    "ray": ("ray",),
    "cuda": ("torch", "cuda"),
}


class MissingExtraError(ImportError):
    """An optional dependency is not installed, or a folder hides one of flyflea's packages."""


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error unless some modules are installed. Nothing is imported.

    Args:
        extra: The extra of flyflea's that installs them.
        purpose: What needs them. The message begins with this.
        *modules: The modules that are needed. By default these are all modules of the extra.

    Raises:
        MissingExtraError: With the command that installs the extra.
    """
    needed = modules or _MODULES_OF_EXTRA[extra]
    missing = [name for name in needed if importlib.util.find_spec(name) is None]
    if missing:
        advice = f"Install flyflea's extra `{extra}`: {_install_command(extra)}"
        raise MissingExtraError(f"{purpose} needs {', '.join(missing)}. {advice}")


def shell_line(words: Sequence[str]) -> str:
    """Return text that this system's shell reads back as these words."""
    if sys.platform != "win32":
        return shlex.join(words)
    return " ".join(map(_quoted_for_windows, words))


def _quoted_for_windows(word: str) -> str:
    """Quote a word unless it is plain. cmd and PowerShell act on & ( ) , ; and others."""
    if re.fullmatch(r"[\w.:=/\\+-]+", word):
        return word
    # list2cmdline quotes only a word that has a space, so one is put in and taken out again.
    return '"' + list2cmdline([f" {word}"]).removeprefix('" ')


def _install_command(extra: str) -> str:
    """Return the command that installs an extra from the place that flyflea itself came from.

    flyflea is not on PyPI, where a package of that name could be anybody's.
    """
    # These are slow to import, and only this message needs them.
    from importlib.metadata import distributions
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    pip = [sys.executable, "-m", "pip", "install"]
    for distribution in distributions(name="flyflea"):
        record = distribution.read_text("direct_url.json")
        if not record:
            continue
        origin = json.loads(record)
        url = urlsplit(origin["url"])
        if url.scheme == "file" and not Path(url2pathname(url.path)).exists():
            continue
        vcs = origin.get("vcs_info")
        if vcs:
            # Older versions of pip refuse a file's address that has no host.
            repository = origin["url"].replace("file:///", "file://localhost/")
            address = f"{vcs['vcs']}+{repository}@{vcs['commit_id']}"
            return shell_line([*pip, f"flyflea[{extra}] @ {address}"])
        if origin.get("dir_info", {}).get("editable"):
            return shell_line([*pip, "--editable", f"{url2pathname(url.path)}[{extra}]"])
        return shell_line([*pip, f"flyflea[{extra}] @ {origin['url']}"])
    return f"in a clone of flyflea, run {shell_line([*pip, f'.[{extra}]'])}"


def require_own(package: str) -> None:
    """Raise an error unless `import package` finds flyflea's package of that name.

    Raises:
        MissingExtraError: If it is missing, hidden or overwritten.
    """
    our_file = Path(__file__).parents[2] / package / "__init__.py"
    spec = importlib.util.find_spec(package)
    if spec is None or not our_file.is_file():
        raise MissingExtraError(
            f"flyflea's package `{package}` is missing from {our_file.parents[1]} or Python's path"
        )
    if Path(spec.origin or "").resolve() != our_file.resolve():
        folders = list(spec.submodule_search_locations or ())
        hiding = Path(folders[0] if folders else spec.origin or package).absolute()
        raise MissingExtraError(
            f"{hiding} hides flyflea's package `{package}`. Rename it, or keep it off Python's "
            "path: run from another folder, or with `python -P`."
        )
    # Packages of the same name share one folder, and the last to be installed writes `__init__.py`.
    if getattr(importlib.import_module(package), "DISTRIBUTION", None) != "flyflea":
        raise MissingExtraError(
            f"{our_file.parent} should be flyflea's package `{package}`, but another distribution "
            "has overwritten it. Install flyflea again, in an environment of its own."
        )


def _is_starting_command() -> bool:
    """Tell whether `python -m training...` is importing the packages above its module."""
    if sys.argv[:1] != ["-m"]:
        return False
    # At that time the module's name is only in `orig_argv`. It may be joined to `-m`.
    module = sys.orig_argv[-len(sys.argv)]
    return bool(re.match(r"(-\w*m)?training(\.|$)", module))


def require_own_on_import(*packages: str) -> None:
    """Do what `require_own` does, from an `__init__.py`.

    This runs before a command has its error handler, so there it prints the error and exits.
    """
    try:
        for package in packages:
            require_own(package)
    except MissingExtraError as error:
        if not _is_starting_command():
            raise
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
