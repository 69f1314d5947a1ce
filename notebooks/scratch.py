"""A temporary folder for a notebook, and a way to run flyflea's commands in it."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

_directory = tempfile.TemporaryDirectory(prefix="flyflea-")
FOLDER = Path(_directory.name)
"""It is deleted when the kernel ends."""


def run(command: str, show: bool = True) -> None:
    """Run `python ...` in FOLDER with the notebook's own Python. Its progress is shown only if it fails."""
    _, *words = shlex.split(command)
    done = subprocess.run([sys.executable, *words], cwd=FOLDER, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    if show:
        print(done.stdout, end="")
