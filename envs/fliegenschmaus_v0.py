"""Fliegenschmaus for PettingZoo. Each takes the game's options, `render_mode`, `max_steps` and `skip_forced`."""

from functools import partial

from envs.adapters.aec import TurnEnv
from envs.adapters.parallel import ParallelTurnEnv

env = partial(TurnEnv, "fliegenschmaus")
raw_env = partial(TurnEnv, "fliegenschmaus", on_illegal="raise")
parallel_env = partial(ParallelTurnEnv, "fliegenschmaus")
