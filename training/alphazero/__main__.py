from training.alphazero.config import AlphaZeroConfig
from training.cli.command import run
from training.cli.trainer import main

if __name__ == "__main__":
    run(lambda arguments: main(AlphaZeroConfig, arguments))
