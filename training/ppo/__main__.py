from training.cli.command import run
from training.cli.trainer import main
from training.ppo.config import PPOConfig

if __name__ == "__main__":
    run(lambda arguments: main(PPOConfig, arguments))
