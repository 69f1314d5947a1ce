"""Runs commands at the same time, and prints their exit statuses. Forking saves the imports."""

import importlib
import json
import multiprocessing
import sys

import matplotlib.figure  # noqa: F401
import torch._dynamo  # noqa: F401  (An optimiser imports it.)

import training.runs.launch  # noqa: F401
from training.cli.command import status_of


def job(module, *arguments):
    sys.stdout = sys.stderr
    sys.exit(status_of(importlib.import_module(f"{module}.command").main, arguments))


def together(commands):
    jobs = [multiprocessing.get_context("fork").Process(target=job, args=c) for c in commands]
    for process in jobs:
        process.start()
    for process in jobs:
        process.join()
    return [process.exitcode for process in jobs]


if __name__ == "__main__":
    print(json.dumps([together(commands) for commands in json.loads(sys.argv[1])]))
