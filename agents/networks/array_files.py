"""The files of weights and of a run's state: safetensors, with JSON metadata and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from envs.support import Array, UsageError, formats, prefixed

NEWEST_FORMAT = 4
# All metadata goes under one key, because safetensors would write several keys in no fixed order.
_METADATA_KEY = "flyflea"


def _checksum(arrays: dict[str, Array], metadata: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    if "layout" in metadata:
        digest.update(json.dumps(metadata["layout"]).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def require_checksum(arrays: dict[str, Array], metadata: dict[str, Any]) -> None:
    """Refuse the result of `load_arrays` if it does not match the checksum in its metadata."""
    if metadata.get("checksum") != _checksum(arrays, metadata):
        raise UsageError("it is damaged: its checksum is wrong")


def pack_arrays(arrays: dict[str, Array], metadata: dict[str, Any]) -> bytes:
    """Return the content of a file. Its format is 1, unless `metadata` names another."""
    metadata = {"format": formats.FORMAT} | metadata | {"checksum": _checksum(arrays, metadata)}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, {_METADATA_KEY: json.dumps(metadata)})


def load_arrays(path: Path, max_bytes: int = 2**30) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the metadata of a file that holds what `pack_arrays` gave.

    Raises:
        UsageError: If the file is missing, too large, damaged or of a newer format.
    """
    if not path.is_file():
        raise UsageError("there is no such file")
    if path.stat().st_size > max_bytes:
        raise UsageError(f"it is larger than the limit of {max_bytes // 2**20:,} MB")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    # A dtype that numpy lacks raises a TypeError or an AttributeError.
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise UsageError(
            f"it is empty, cut off, damaged or no safetensors file ({error})"
        ) from None
    if _METADATA_KEY not in header:
        raise UsageError("flyflea did not write it")
    with prefixed("its metadata is damaged: "):
        metadata = formats.json_object(header[_METADATA_KEY])
    formats.check_format(metadata.get("format"), NEWEST_FORMAT)
    return arrays, metadata
