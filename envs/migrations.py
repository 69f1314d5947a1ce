"""Turns what earlier releases stored into today's formats. No other module knows an old format.

These functions work on plain data, so that every layer can call them. `tests/samples/` has a sample
of each format, and `docs/formats.md` describes today's. A *layout* is the nested list, of the form
`[kind, content, ...]`, that describes a saved value. The old formats are:

    config.toml          1: may lack later settings, may have `muon_layers`, and names a shipped
                            network without its version
    any stored game      may be examples/ur.py or examples/third_game.py
    resume.safetensors   1: arrays with fixed names
                         2: one layout, which names no types
                         3: one layout, with only the attributes that the learner listed
    a learner's weights  2 and 3: a layout as in the state of the same format
    a value network      without a signature: only its command says whether it had opponents
    a benchmark folder   may lack benchmark.json
    measured.json        1: lacks `play`
"""

import hashlib
import json
import re
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envs.support import Array, UsageError

Layout = Any

# Games


class _Example(NamedTuple):
    """A game that 0.3.0 had as a file in examples/, and that is now built in."""

    successor: str
    file: str
    copy: str
    """The path under which a run stored its copy of the unedited file."""
    sha256: str


_EXAMPLES = {
    "ur": _Example(
        successor="royal_ur",
        file="examples/ur.py:Ur",
        copy="code/4987f4ef/ur.py:Ur",
        sha256="d30c57a88aea06619c8661f011bedb83110906745ee97c2db766517fb71df941",
    ),
    "pig": _Example(
        successor="pig_dice",
        file="examples/third_game.py:Pig",
        copy="code/8b827299/third_game.py:Pig",
        sha256="ab9f7150f06426ebd0888d49212eeaba5560afbf2065fdd89e7a66c16136fe60",
    ),
}


def built_in_successor(name: object, file: object) -> str | None:
    """Return the built-in game that has taken the place of a stored one, if any has.

    Args:
        name: The stored game's name.
        file: Its FILE.py:CLASS, or None. A file that the user has edited is the user's own game.
    """
    example = _EXAMPLES.get(name) if isinstance(name, str) else None
    if example is None:
        return None
    if file in (None, example.copy):
        return example.successor
    if not str(file).endswith(example.file):
        return None
    try:
        content = Path(str(file).rpartition(":")[0]).read_bytes()
    except (OSError, ValueError):
        return example.successor
    return example.successor if hashlib.sha256(content).hexdigest() == example.sha256 else None


def upgrade_config(table: dict[str, Any], known_games: Collection[str]) -> None:
    """If a config.toml of format 1 names a game that is now built in, make it name that game.

    Args:
        table: The content of the config.toml, which is changed in place.
        known_games: The registered names. A game that the user has loaded stays as it is.
    """
    successor = built_in_successor(table["game"], table["code"].get("game"))
    if successor and table["format"] == 1 and table["game"] not in known_games:
        table["game"] = successor
        table.pop("game_file", None)
        table["code"].pop("game", None)
        table["inputs"].pop("game", None)


# Settings

_BEFORE_THEY_EXISTED = {"optimizer": "adam", "muon_decay": 0.0, "observations": "raw"}
"""Settings that were added later, each with the value that keeps an older run's behaviour."""


def upgrade_settings(table: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return a run's settings of format 1 as settings that train the same today.

    Args:
        table: The stored settings.
        names: The names of the settings that the run's trainer has today.
    """
    is_users_learner = "muon_by_shape" not in names
    if is_users_learner:
        return dict(table)
    implied = {name: value for name, value in _BEFORE_THEY_EXISTED.items() if name in names}
    upgraded = implied | dict(table)
    if upgraded["optimizer"] == "adam" and "muon_decay" not in table:
        del upgraded["muon_decay"]
    upgraded["muon_by_shape"] = upgraded.pop("muon_layers", "by_shape") == "by_shape"
    return upgraded


def upgrade_identities(
    identities: Sequence[str], texts: Sequence[str], recomputed: Sequence[str]
) -> list[str]:
    """Convert the identities of agent specs from format 1 of config.toml to today's form.

    A shipped network's identity used to depend on how its version was spelled. Such a spec depends
    on none of the user's files, so it is safe to use the recomputed identity.

    Args:
        identities: The stored identity of each spec.
        texts: The text of each spec.
        recomputed: The identity of each spec as it is computed today.
    """
    if not len(identities) == len(texts) == len(recomputed):
        return list(identities)
    upgraded = []
    for identity, text, today in zip(identities, texts, recomputed, strict=True):
        was_spelled_otherwise = "version=" in text or "expectimax" in text
        names_file = "/" in text or "\\" in text
        upgraded.append(today if was_spelled_otherwise and not names_file else identity)
    return upgraded


def is_copy_of(copied_texts: Collection[str], texts: Collection[str]) -> bool:
    """Tell whether an old run's copy of some code matches today's `texts`.

    A run from before the table [inputs] did not copy modules from other folders, so its copy may be
    a subset.
    """
    return set(copied_texts) <= set(texts)


def evaluation_rows(progress: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """Extract the evaluations from the progress rows of a run that predates evaluations.csv."""
    rows = []
    for row in progress:
        scores = {name: value for name, value in row.items() if name.startswith("score_")}
        if scores:
            rows.append({"steps": row["steps"], "seconds": row["seconds"]} | scores)
    return rows


# Weights

_OPPONENT_IN_COMMAND = re.compile(r" --opponent (?!self( |$))|, opponent=\[")


def upgrade_weights(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the metadata of weights in today's form.

    An old value network whose command names an opponent gets the search option `response`.
    """
    search = metadata.get("search", {})
    if metadata["kind"] != "value" or "signature" in metadata or not isinstance(search, dict):
        return metadata
    origin = metadata.get("origin")
    if isinstance(origin, dict) and _OPPONENT_IN_COMMAND.search(str(origin.get("command"))):
        return metadata | {"search": search | {"response": True}}
    return metadata


# Benchmark folders

UNMARKED_BENCHMARK = {"benchmark": "flyflea-1", "game": None}
"""What benchmark.json would say in a folder from before there was a second suite."""


def upgrade_measured(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's measured.json in today's format. Format 1 has no `play`, so that is None."""
    return {**content, "play": None} if content["format"] == 1 else dict(content)


# Layouts


def upgrade_layout(layout: Layout, arrays: dict[str, Array], owner: object) -> Layout:
    """Convert the layout of a learner's attributes from any format to today's.

    Args:
        layout: The layout of a dict.
        arrays: The file's arrays. This function may add to them.
        owner: A new learner. Format 2 stores no types, so they are taken from its attributes.
    """
    is_format_2 = len(layout) == 2  # Later formats add the name of the dict's type.
    if is_format_2:
        return _with_types(layout, arrays, vars(owner))
    return _without_names_of_functions(layout)


def _without_names_of_functions(layout: Layout) -> Layout:
    """Replace format 3's kinds "function" and "unsaved" by today's "made" and "lost"."""
    if not isinstance(layout, list | tuple):
        return layout
    kind, *content = layout
    if kind == "function":
        return ["made"]
    if kind == "unsaved":
        return ["lost", content[0].rpartition(" ")[2]]
    if kind == "dict":
        content[0] = [list(map(_without_names_of_functions, item)) for item in content[0]]
    elif kind in ("list", "tuple", "deque"):
        content[0] = list(map(_without_names_of_functions, content[0]))
    elif kind in ("state", "object"):
        content[0] = _without_names_of_functions(content[0])
    return [kind, *content]


def _with_types(layout: Layout, arrays: dict[str, Array], live: Any) -> Layout:
    """Add types to a layout of format 2. They come from `live`, the new learner's own value."""
    if not isinstance(layout, list):
        return layout
    kind, content, *more = layout
    name = type(live).__name__
    if kind == "dict" and hasattr(live, "load_state_dict"):
        return ["state", _with_types(layout, arrays, live.state_dict()), name]
    if kind == "dict":
        entries = live if isinstance(live, dict) else {}
        items = [
            [
                _with_types(key, arrays, None),
                _with_types(value, arrays, None if isinstance(key, list) else entries.get(key)),
            ]
            for key, value in content
        ]
        return ["dict", items, type(entries).__name__]
    if kind in ("list", "tuple", "deque"):
        base = next((cls for cls in (list, tuple, deque) if isinstance(live, cls)), None)
        live_items = iter(live if base else ())
        items = [_with_types(item, arrays, next(live_items, None)) for item in content]
        if base is None:
            return [kind, items, kind, None]
        return [base.__name__, items, name, getattr(live, "maxlen", None)]
    if content not in arrays:
        raise UsageError(f"its {content} is missing")
    if kind == "tensor":
        return _tensor_layout(content, arrays[content], live)
    if kind == "records":
        before = arrays.get("#rest", np.zeros(0, np.uint8))
        arrays["#rest"] = np.concatenate([before, arrays[content].ravel()])
        dtype = repr([tuple(field) for field in more[0]])
        return ["array", [len(before), dtype, arrays[content].shape[:-1]], False]
    return [kind, content, False]


def _tensor_layout(name: str, array: Array, live: Any) -> Layout:
    """Return today's layout of a stored tensor. If `live` is a tensor, its type is used."""
    strides = [stride // array.itemsize for stride in array.strides]
    if not hasattr(live, "requires_grad"):
        return ["tensor", name, "Tensor", f"torch.{array.dtype}", strides, True, False, False]
    cls = type(live).__name__
    return ["tensor", name, cls, str(live.dtype), strides, True, False, live.requires_grad]


def _plain(layout: Layout, arrays: Mapping[str, Array]) -> Any:
    """Return the value of a layout of format 2 or 3 that holds only containers and arrays."""
    if not isinstance(layout, list):
        return layout
    kind, content, *_ = layout
    if kind == "dict":
        return {key: _plain(value, arrays) for key, value in content}
    if kind in ("list", "tuple"):
        return [_plain(item, arrays) for item in content]
    if isinstance(content, str):
        return arrays[content] if kind == "array" else arrays[content].item()
    offset, dtype, shape = content
    return np.ndarray(shape, dtype.strip("'"), arrays.get("#rest", b""), offset)


# The state of a run


class OldState(NamedTuple):
    """What a resume.safetensors of format 1, 2 or 3 holds.

    Attributes:
        settings: The run's fixed settings, of format 1.
        attributes: Today's layout of the learner's attributes.
        run: The games, the tables and the command, as today's format has them.
        modes: The argument of the same name for `restore_train_modes`.
    """

    settings: dict[str, Any]
    attributes: Layout
    run: dict[str, Any]
    modes: list[Any]


def read_old_state(
    arrays: dict[str, Array], metadata: Mapping[str, Any], learner: Any, columns: Sequence[str]
) -> OldState:
    """Read a run's state of format 1, 2 or 3.

    Args:
        arrays: The file's arrays. This function may add to them.
        metadata: The file's metadata.
        learner: A new learner of the run.
        columns: The columns of its progress.csv, which format 1 does not name.
    """
    if metadata["format"] == 1:
        attributes, state = _read_state_1(arrays, metadata, columns)
    else:
        layout = metadata.get("layout") or json.loads(arrays["#layout"].tobytes())
        # A dict's layout is ["dict", items], and each item is [key, layout].
        learner_items = dict(layout[1])["learner"][1]
        attributes = learner_items.pop(0)[1]  # The first item has the key "saved".
        state = _plain(layout, arrays)

    saved = state.pop("learner")
    attributes[1] += [["iteration", saved["iteration"]], ["steps", saved["steps"]]]
    state["games"] = [_upgrade_games(games, saved["steps"]) for games in saved["games"]]
    attributes = upgrade_layout(attributes, arrays, learner)
    settings = state.pop("settings")
    if built_in_successor(settings.get("game"), None) == learner.game.name:
        settings["game"] = learner.game.name
    return OldState(settings, attributes, state, saved.get("modes", []))


def _read_state_1(
    arrays: Mapping[str, Array], metadata: Mapping[str, Any], columns: Sequence[str]
) -> tuple[Layout, dict[str, Any]]:
    """Return the layout of the learner's attributes and the run's state, from format 1.

    That format holds a perceptron, Adam's moments, the games, the snapshots of past networks and
    three counters.
    """
    if not isinstance(metadata.get("settings"), dict):
        raise UsageError("it is damaged: it lacks its settings")

    def under(prefix: str) -> dict[str, Array]:
        names = [name for name in arrays if name.startswith(prefix)]
        return {name.removeprefix(prefix): arrays[name] for name in names}

    layers = len(under("layers.")) // 2  # Each layer has a weight and a bias.
    parameters = [
        [f"{group}.{depth}", ["tensor", f"layers.{depth}.{name}"]]
        for group, name in (("weights", "weight"), ("biases", "bias"))
        for depth in range(layers)
    ]
    moments = []
    for index in range(len(parameters)):
        prefix = f"adam.{index}."
        items = [[key, ["tensor", f"{prefix}{key}"]] for key in under(prefix)]
        moments.append([index, ["dict", items]])
    optimizer = ["dict", [["state", ["dict", moments]]]]
    attributes = ["dict", [["network", ["dict", parameters]], ["optimizer", optimizer]]]

    snapshots = sorted({int(name.split(".")[0]) for name in under("past.")})
    past = [{"tensors": under(f"past.{number}.")} for number in snapshots]
    iteration, steps, finished = arrays["counters"].tolist()
    games = {"arrays": under("games."), "finished": finished, "past": past}
    return attributes, {
        "learner": {"games": [games], "iteration": iteration, "steps": steps},
        "settings": metadata["settings"],
        "progress": (columns, arrays["progress"].reshape(-1, len(columns))),
    }


def _upgrade_games(games: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """Return the saved games of an old run in today's format.

    An old slot held five words: two for the dice, two for the stream of random actions, and the
    number of steps. Today that stream is stored separately, as `picks`.
    """
    arrays = dict(games["arrays"])
    positions = arrays.pop("positions")
    words = arrays.pop("slots").view(np.uint64).reshape(-1, 5)
    slots = {
        "positions": positions,
        "finals": positions,
        "slots": words[:, [0, 1, 4]].ravel().view(np.uint8),
        "picks": words[:, [2, 3]].ravel().view(np.uint8),
        "legal": arrays.pop("legal"),
        "pick_rounds": 0,
        "started": True,
    }
    counts = {"steps": steps, "finished": games["finished"]}
    return {"slots": slots, "seating": arrays, "past": games["past"]} | counts


def restore_train_modes(modes: Sequence[Any], modules: Sequence[Any], made: list[Any]) -> None:
    """Restore the flags of the learner's torch modules, which format 3 stored separately.

    Args:
        modes: For each module, whether `make_network` made it, which of its submodules are in
            training mode, and which of its parameters require gradients.
        modules: The modules among the restored attributes, in order.
        made: The learner's networks from `make_network`. Missing ones are appended.
    """
    for module, (is_made, training, learning) in zip(modules, modes, strict=False):
        if is_made and module not in made:
            made.append(module)
        for part, is_training in zip(module.modules(), training, strict=False):
            part.training = is_training
        for parameter, learns in zip(module.parameters(), learning, strict=False):
            parameter.requires_grad_(learns)
