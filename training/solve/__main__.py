from training.cli.command import run
from training.solve.command import main

if __name__ == "__main__":
    run(main)
