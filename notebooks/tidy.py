"""Tidy a notebook's outputs.

This drops flyflea's notices and progress bars, and joins the printed lines of each cell.
"""

import re
import sys

import nbformat
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

NOTICE = re.compile(
    r"flyflea: (compiling|the solution)"
    r"|(solving \w+|measuring the gap|playing|training|runs):? "
    r"|\d+ of \d+ runs|\s*$"
)


def is_progress(output):
    if output.get("name") == "stderr":
        return all(map(NOTICE.match, output.text.splitlines()))
    return "<progress" in output.get("data", {}).get("text/html", "")


notebook = nbformat.read(sys.argv[1], as_version=4)
for cell in notebook.cells:
    if "outputs" in cell:
        cell.outputs = [output for output in cell.outputs if not is_progress(output)]
CoalesceStreamsPreprocessor().preprocess(notebook, {})
nbformat.write(notebook, sys.argv[1])
