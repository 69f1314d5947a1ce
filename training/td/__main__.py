from training.cli.command import run
from training.cli.trainer import main
from training.td.config import TDConfig

if __name__ == "__main__":
    run(lambda arguments: main(TDConfig, arguments))
