"""resume.safetensors: all that the rest of a run depends on."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.networks.array_files import load_arrays, pack_arrays, require_checksum
from agents.networks.signatures import describe_change, read_signature
from agents.saving.kinds import LEFT_TO_INIT, modules_in
from agents.saving.reader import Reader
from agents.saving.writer import Writer
from envs import migrations
from envs.support import UsageError, formats, parsing
from envs.support.fingerprint import UNKNOWN
from training.runs.training import OUTSIDE, Training
from training.settings import field_rules

_FORMAT = 4
_MAX_BYTES = 2**34
_HEADER = "#header"  # It is JSON, and can be longer than a safetensors file's own header may be.
_GIVEN = ("game", "settings", "device")  # The run supplies these attributes, so they are not saved.


class RunState:
    """Saves and restores a learner's attributes, its games, and whatever else the run gives it.

    Every attribute is saved whose type allows it. The others are made again by the learner's
    `__init__`. So a `RunState` must be created right after the learner, before anything changes it.

    Raises:
        UsageError: If an attribute that the learner lists cannot be saved.
    """

    def __init__(self, training: Training) -> None:
        self._training = training
        self._learner = training.learner
        self._first_names = set(self._attributes())
        writer = Writer(outside=OUTSIDE)
        _, items, _ = writer.write(self._attributes())  # The layout is ["dict", items, class].
        layouts = dict(items)
        self._from_init = writer.unsaved

        if not self._learner.saved_for_play:
            name = type(self._learner).__name__
            raise UsageError(f"{name}.saved_for_play is empty, so its agent would learn nothing")
        listed = training.listed("saved_for_play") | training.listed("saved_for_resume")
        for name, value in listed.items():
            if layouts.get(name) == LEFT_TO_INIT:
                raise UsageError(
                    f"cannot save {name}, which is a {type(value).__name__}. A run saves numbers, "
                    "text, arrays, tensors, objects with state_dict(), and containers of those. "
                    "Games from make_games() are saved without being listed."
                )

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self._learner).items() if name not in _GIVEN}

    def save(self, path: Path, more: Mapping[str, Any]) -> list[str]:
        """Write the file, with `more` for `restore` to return.

        Returns:
            The attributes that the run has rebound to something that cannot be saved.
        """
        writer = Writer(self._from_init, OUTSIDE)
        attributes = self._attributes()
        run = {
            "games": [games.state() for games in self._learner._flyflea_games],
            "deleted": sorted(self._first_names - set(attributes)),
            "changed_settings": self._training.changed_settings(),
        }
        header = {
            "settings": self._training.config.fixed_table(),
            "trainer": self._training.config.inputs.get("trainer"),
            "signature": self._training.signature(),
            "attributes": writer.write(attributes),
            "run": writer.write(run | dict(more), "#run"),
        }
        arrays = writer.arrays() | {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
        formats.write_whole(path, pack_arrays(arrays, {"format": _FORMAT}))
        return writer.lost

    def restore(self, path: Path, columns: Sequence[str]) -> dict[str, Any]:
        """Put the file's state into the learner, and return the `more` that it was saved with.

        Args:
            path: The file.
            columns: The column names of the run's progress.csv.

        Raises:
            UsageError: If the file is damaged or is for other settings, or if the run had rebound
                an attribute that cannot be saved.
        """
        learner = self._learner
        arrays, metadata = load_arrays(path, _MAX_BYTES)
        require_checksum(arrays, metadata)
        if metadata["format"] == _FORMAT:
            header = json.loads(arrays[_HEADER].tobytes())
            self._require_same_settings(header["settings"])
            self._require_same_inputs(header.get("signature", {}))
            is_code_edited = self._is_code_edited(header["trainer"])
            reader = Reader(arrays, learner.game, learner, is_code_edited)
            reader.read_attributes(header["attributes"], learner)
            run = reader.read(header["run"])
        else:
            old = migrations.read_old_state(arrays, metadata, learner, columns)
            names = field_rules(type(learner.settings))
            self._require_same_settings(migrations.upgrade_settings(old.settings, names))
            reader = Reader(arrays, learner.game, learner)
            restored = reader.read_attributes(old.attributes, learner)
            migrations.restore_train_modes(
                old.modes, modules_in(restored), learner._flyflea_networks
            )
            run = old.run

        for name in run.pop("deleted", ()):
            vars(learner).pop(name, None)
        changed_settings = run.pop("changed_settings", None)
        if changed_settings:
            learner.settings = dataclasses.replace(learner.settings, **changed_settings)
        saved_games = run.pop("games")
        if len(saved_games) != len(learner._flyflea_games):
            raise UsageError("the learner must make all its games in __init__, as it did before")
        for games, state in zip(learner._flyflea_games, saved_games, strict=True):
            games.restore(state, self._training.weights(), self._training.past_agent)
        return run

    def _is_code_edited(self, saved_identity: object) -> bool:
        """Tell whether the learner's code is sure to differ from that which saved the state."""
        identity = self._training.config.inputs.get("trainer")
        are_both_known = UNKNOWN not in str(saved_identity) and UNKNOWN not in str(identity)
        return are_both_known and identity != saved_identity

    def _require_same_inputs(self, signature: object) -> None:
        change = describe_change(read_signature(signature), self._learner.game)
        if change:
            raise UsageError(
                f"{change} since the run was saved. Put the game back as it was, or start a new "
                "run from these weights, by --init RUN:transfer=true."
            )

    def _require_same_settings(self, stored: Mapping[str, Any]) -> None:
        """Refuse settings that differ from the saved ones. Those added since then are ignored."""
        saved = parsing.flatten(dict(stored))
        current = parsing.flatten(self._training.config.fixed_table())
        if any(saved[key] != current[key] for key in saved.keys() & current.keys()):
            raise UsageError(
                "config.toml was changed. To use other settings, start anew with --init"
            )
