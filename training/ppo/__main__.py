from functools import partial

from training.cli.command import run
from training.ppo.config import PPOConfig
from training.runs.launch import main

if __name__ == "__main__":
    run(partial(main, PPOConfig))
