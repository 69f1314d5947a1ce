"""Floh am Po for PettingZoo. Each takes the game's options, `render_mode`, `max_steps` and `skip_forced`."""

from functools import partial

from envs.adapters.aec import TurnEnv
from envs.adapters.parallel import ParallelTurnEnv

env = partial(TurnEnv, "floh_am_po")
raw_env = partial(TurnEnv, "floh_am_po", on_illegal="raise")
parallel_env = partial(ParallelTurnEnv, "floh_am_po")
