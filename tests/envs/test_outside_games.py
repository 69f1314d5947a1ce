"""What games from outside the package rely on.

That is many actions, entry points, and a cache that follows edits.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import envs
from envs import UsageError
from tests.envs.wide_game import Wide

ROOT = Path(__file__).parents[2]
LEGAL = list(range(0, 150, 7))


def run(code, folder, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_more_than_64_actions():
    game = Wide()
    assert (
        game.start().legal_actions()
        == game.expand(game.pack([game.start()])).move.tolist()
        == LEGAL
    )
    with pytest.raises(UsageError, match="not legal"):
        game.start().child(64)
    batch = envs.Batch(game, 1000)
    assert np.flatnonzero(batch.reset().action_mask[-1]).tolist() == LEGAL
    with pytest.raises(UsageError, match="not legal"):
        batch.step(np.full(1000, 128))
    actions = batch.random_actions()
    assert np.unique(actions).tolist() == LEGAL
    assert (batch.step(actions).rewards[:, 0] == np.where(actions == 147, 1, -1)).all()
    assert (batch.final_positions["played"] == actions).all()


def test_a_plug_in_is_found_and_its_cache_follows_an_edit_to_another_file(tmp_path):
    metadata = tmp_path / "plug_in-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-in\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[flyflea.games]\nwide = plug_in:Wide\n")
    source = (
        (ROOT / "tests/envs/wide_game.py").read_text().replace("ACTIONS, 7)", "ACTIONS, stride())")
    )
    (tmp_path / "plug_in.py").write_text(source + "from neighbour import stride\n")

    def legal_actions(stride):
        (tmp_path / "neighbour.py").write_text(
            f"import envs\n@envs.rule\ndef stride():\n    return {stride}\n"
        )
        code = "import envs; print(envs.make_game('wide').start().legal_actions())"
        done = run(code, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        return done.stdout.strip(), "compiling" in done.stderr

    assert legal_actions(70) == ("[0, 70, 140]", True)
    assert legal_actions(70) == ("[0, 70, 140]", False)
    assert legal_actions(80) == ("[0, 80]", True)


def test_without_compiling_another_process_plays_the_same_games_and_loads_nothing_heavy(tmp_path):
    code = """
import sys
from tests.envs.playthrough import FOLDER, playthrough
for variant in ("flies2-walls", "fleas3-advanced", "pig2-short"):
    assert playthrough(variant) == (FOLDER / f"{variant}.txt").read_text(), variant
print(*sys.modules)

import gymnasium
gymnasium.make("envs:flyflea/FlohAmPo-v0", seat=2).reset()
print(*sys.modules)
"""
    games, with_opponents = map(
        str.split, run(code, tmp_path, NUMBA_DISABLE_JIT="1").stdout.splitlines()
    )
    assert "envs" in games
    assert not {"drawsvg", "resvg_py", "PIL", "pygame", "matplotlib"}.intersection(games)
    assert not {"torch", "agents", "training"}.intersection(with_opponents)
