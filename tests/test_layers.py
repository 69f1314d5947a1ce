from importlinter.cli import lint_imports

from tests.tools import ROOT, python


def test_imports_point_one_way(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert lint_imports(no_cache=True) == 0


def test_playing_shipped_networks_loads_no_torch():
    code = """
import sys, envs, training
training.play_games(envs.make_game("fliegenschmaus"), ["ppo", "expert"], 2)
training.play_games(envs.make_game("fliegenschmaus"), ["alphazero", "random"], 2)
print([name for name in ("torch", "matplotlib", "ray") if name in sys.modules])
"""
    assert python(code) == "[]"
