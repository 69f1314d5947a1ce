from functools import partial

from training.cli.command import run
from training.runs.launch import main
from training.td.config import TDConfig

if __name__ == "__main__":
    run(partial(main, TDConfig))
