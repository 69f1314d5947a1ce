"""Drop flyflea's notice that it is compiling from a notebook's outputs, and join the printed lines of each cell."""

import sys

import nbformat
from nbconvert.preprocessors import CoalesceStreamsPreprocessor

notebook = nbformat.read(sys.argv[1], as_version=4)
for cell in notebook.cells:
    for output in cell.get("outputs", [])[:]:
        if output.get("name") == "stderr" and all(
            line.startswith("flyflea: compiling") for line in output.text.splitlines()
        ):
            cell.outputs.remove(output)
CoalesceStreamsPreprocessor().preprocess(notebook, {})
nbformat.write(notebook, sys.argv[1])
