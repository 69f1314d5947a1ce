"""Errors for parts of the installation that are missing or hidden."""

import importlib.util
from pathlib import Path

_MODULES = {
    "train": ("torch", "sb3_contrib", "tensorboard", "matplotlib"),
    "pictures": ("drawsvg", "resvg_py", "PIL", "matplotlib", "pygame"),
    "play": ("drawsvg", "starlette", "uvicorn"),
    "ray": ("ray",),
}


class MissingExtraError(ImportError):
    """An optional dependency is not installed, or another folder hides one of flyflea's packages."""


def require(extra: str, purpose: str, *modules: str) -> None:
    """Refuse to go on unless `modules` are installed; by default, all those of `extra`. Nothing is imported."""
    missing = [name for name in modules or _MODULES[extra] if importlib.util.find_spec(name) is None]
    if missing:
        raise MissingExtraError(
            f"{purpose} needs {', '.join(missing)}. Install flyflea's extra `{extra}`: in a clone of flyflea, "
            f'run  pip install ".[{extra}]"'
        )


def require_own(package: str) -> None:
    """Refuse to go on if `import package` would find something other than flyflea's package of that name."""
    ours = Path(__file__).resolve().parent.parent / package
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise MissingExtraError(f"flyflea's package `{package}` is missing from {ours.parent}: reinstall flyflea")
    found = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or package)).resolve()
    if found != ours:
        raise MissingExtraError(
            f"{found} hides flyflea's package `{package}`. Rename it, or run from a folder that does not hold it."
        )
