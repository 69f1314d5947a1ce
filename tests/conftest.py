import functools
import os
from typing import NamedTuple

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test workers share the cores.


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capfd, tmp_path, tmp_path_factory, monkeypatch):
    """Return a function that runs `python -m training.NAME ...` in this process, in a scratch folder."""
    import importlib

    from training.cli import trainer
    from training.cli.command import status_of
    from training.ppo.config import PPOConfig
    from training.td.config import TDConfig

    trainers = {cls.trainer: functools.partial(trainer.main, cls) for cls in (PPOConfig, TDConfig)}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(name, *arguments):
        capfd.readouterr()
        main = trainers.get(name) or importlib.import_module(f"training.{name}.command").main
        return Ran(status_of(main, list(map(str, arguments))), *capfd.readouterr())

    return run
