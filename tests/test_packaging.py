"""What a wheel holds, and how an installed flyflea behaves in somebody else's project.

Nothing is downloaded.
"""

import importlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import quote

import pytest

from envs.support import extras

ROOT = Path(__file__).parent.parent
PACKAGES = ("envs", "agents", "training")
OPTIONAL = (
    "torch",
    "sb3_contrib",
    "stable_baselines3",
    "tensorboard",
    "matplotlib",
    "drawsvg",
    "PIL",
    "pygame",
)
OPTIONAL += ("resvg_py", "starlette", "uvicorn", "ray")


def python(folder, *arguments, path=()):
    # A copy of the sources has no compiled cache, so rules run as plain Python, where the dice's
    # overflow warns.
    env = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore:overflow"}
    env["PYTHONPATH"] = os.pathsep.join(map(str, path))
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the sources, with a wheel and an editable wheel built from it."""
    folder = tmp_path_factory.mktemp("source")
    for package in (*PACKAGES, "examples"):
        shutil.copytree(
            ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for hook in ("wheel", "editable"):
        built = python(
            folder, "-c", f"from setuptools import build_meta; build_meta.build_{hook}({hook!r})"
        )
        assert built.returncode == 0, built.stderr
    return folder


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    """The unpacked wheel."""
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(next(source.glob("wheel/*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def files_of(folder):
    found = (path for package in PACKAGES for path in (folder / package).rglob("*"))
    return {
        path.relative_to(folder)
        for path in found
        if path.is_file() and "__pycache__" not in path.parts
    }


def add_own(project, package, kind):
    """Give the user's project something of that name, and return its path."""
    file = (
        project
        / {
            "package": f"{package}/__init__.py",
            "folder": f"{package}/mine.py",
            "file": f"{package}.py",
        }[kind]
    )
    file.parent.mkdir(exist_ok=True)
    file.write_text("")
    return file if kind == "file" else file.parent


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(source, site):
    assert files_of(site) == files_of(source)
    assert all((site / package / "py.typed").is_file() for package in PACKAGES)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == set(PACKAGES)


def test_an_editable_install_is_a_plain_path_entry(source):
    with zipfile.ZipFile(next(source.glob("editable/*.whl"))) as wheel:
        entries = [
            wheel.read(name).decode().strip() for name in wheel.namelist() if name.endswith(".pth")
        ]
    assert entries == [str(source.resolve())]


def test_the_arena_needs_no_extra_and_training_gives_the_install_command(site, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({OPTIONAL}))"
    )
    for package in PACKAGES:  # Folders without __init__.py hide nothing.
        add_own(tmp_path, package, "folder")
    arena = python(
        tmp_path, "-m", "training.arena", "greedy", "random", "--games", "2", path=[site, tmp_path]
    )
    assert arena.returncode == 0, arena.stderr
    assert "greedy" in arena.stdout
    ppo = python(tmp_path, "-m", "training.ppo", path=[site, tmp_path])
    assert (ppo.returncode, ppo.stderr.count("\n")) == (2, 1)
    assert all(words in ppo.stderr for words in ("needs torch", "pip install", "[train]"))
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": ROOT.as_uri(), "dir_info": {"editable": True}}, ["--editable", f"{ROOT}[ray]"]),
        ({"url": ROOT.as_uri(), "dir_info": {}}, [f"flyflea[ray] @ {ROOT.as_uri()}"]),
        (
            {"url": ROOT.as_uri(), "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            [f"flyflea[ray] @ git+file://localhost{quote(str(ROOT))}@abc"],
        ),
        ({"url": (ROOT / "deleted.whl").as_uri(), "archive_info": {}}, [".[ray]"]),
    ],
)
def test_the_install_command_names_where_flyflea_came_from(origin, expected, tmp_path, monkeypatch):
    (tmp_path / "flyflea-0.dist-info").mkdir()
    (tmp_path / "flyflea-0.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    with monkeypatch.context() as patch:
        importlib.import_module("urllib.request")  # The path is about to lose the standard library.
        patch.setattr(sys, "path", [str(tmp_path)])
        with pytest.raises(extras.MissingExtraError, match="This needs absent_module") as error:
            extras.require("ray", "This", "absent_module")
    assert shlex.split(str(error.value).partition(" -m pip install ")[2]) == expected


def test_envs_works_alone_and_names_the_folder_that_hides_agents(site, tmp_path):
    own = add_own(tmp_path, "agents", "package")
    add_own(tmp_path, "training", "file")
    script = """
import gymnasium
env = gymnasium.make("envs:flyflea/Fliegenschmaus-v0", opponents="random", seat=1)
print(len(env.step(env.reset(seed=0)[1]["action_mask"].argmax())))
gymnasium.make("envs:flyflea/Fliegenschmaus-v0", opponents="heuristic")
"""
    result = python(tmp_path, "-c", script, path=[site])
    assert result.stdout == "5\n"
    assert f"MissingExtraError: {own} hides flyflea's package `agents`" in result.stderr


@pytest.mark.parametrize("kind", ["package", "file"])
@pytest.mark.parametrize("package", ["envs", "agents"])
def test_a_command_names_the_folder_in_the_way(site, tmp_path, package, kind):
    own = add_own(tmp_path, package, kind)
    result = python(tmp_path, "-u", "-m", "training.arena", "random", "greedy", path=[site])
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert result.stderr.startswith(f"error: {own} hides flyflea's package `{package}`")


@pytest.mark.parametrize("importer", ["agents", "training"])
def test_for_the_users_own_command_it_is_an_import_error(site, tmp_path, importer):
    own = add_own(tmp_path, "envs", "package")
    (add_own(tmp_path, "mine", "package") / "__init__.py").write_text(
        f"try:\n    import {importer}\nexcept ImportError as error:\n    print(error)"
    )
    result = python(tmp_path, "-m", "mine.__init__", path=[site])
    assert result.returncode == 0
    assert result.stdout.startswith(f"{own} hides flyflea's package `envs`")


def test_the_advice_to_use_safe_paths_works(site, tmp_path):
    for package in PACKAGES:
        add_own(tmp_path, package, "package")
    result = python(tmp_path, "-P", "-m", "training.arena", "--help", path=[site])
    assert result.returncode == 0, result.stderr
    assert "--games" in result.stdout


def test_a_package_overwritten_by_another_distribution_is_named(site, tmp_path):
    shared = shutil.copytree(site, tmp_path / "site")
    (shared / "agents" / "__init__.py").write_text('"""Somebody else\'s agents."""')
    result = python(tmp_path, "-m", "training.arena", path=[shared])
    assert result.returncode == 2
    assert f"{shared / 'agents'} should be flyflea's package" in result.stderr


def test_kernels_compile_where_no_cache_can_be_written(site, tmp_path):
    # Permissions do not stop root, but a file in the place of each cache folder stops everybody.
    frozen = shutil.copytree(site, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    (frozen / "envs/engine/__pycache__").touch()
    (tmp_path / "home").touch()
    env = {
        key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_", "XDG_"))
    }
    env |= {"PYTHONPATH": str(frozen), "HOME": str(tmp_path / "home")}
    script = "import envs; print(envs.make_game('floh_am_po').start().is_terminal)"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "compiling" in result.stderr
    assert not list(tmp_path.rglob("*.nbi"))
