"""A run's inputs have one identity.

What it trains with is fixed, and a change is never taken for no change.
"""

import importlib
import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import agents
import envs
import training
from envs import UsageError
from tests.envs.outside_pig import Pig
from tests.tools import BARE, FLIES, ROOT, SHORT, midgame, outcome, random_weights

KEYWORDS = BARE | {"steps": 512, "exact_seconds": 0}
NET = """
from torch import nn
SLOPE, OPTIONS, LOG = 0.1, dict(bias=True), []
def Net(game, inputs, outputs, scale=1.0):
    LOG.append(inputs)
    first = nn.Linear(inputs, 8, **OPTIONS)
    return nn.Sequential(first, nn.LeakyReLU(SLOPE * scale), nn.Linear(8, outputs))
"""
EDITS = [
    ("0.1", "-5."),
    ("scale=1.0", "scale=-50"),
    ("SLOPE * scale", "SLOPE - scale"),
    ("True", "False"),
]
RANDOM = "import agents\ndef make(game, seed): return agents.make('{}', game, seed)"


@pytest.fixture(autouse=True)
def _importable(command, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("envs.support.code._named", {})
    yield
    for name in [
        name for name in sys.modules if name.partition(".")[0] in ("net", "mypkg", "shared")
    ]:
        del sys.modules[name]


def _write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    importlib.invalidate_caches()


def _plays(spec, game=SHORT):
    return agents.make(spec, game).probabilities(midgame(game, 100)).tolist()


def _sweep(game=SHORT, **keywords):
    return training.run_sweep(game, **KEYWORDS | {"seeds": 1, "out": "s"} | keywords)


def _cell(source):
    exec(source, space := {"__name__": "notebook"})
    return space


def _stop(row, agent):
    return False


def test_a_game_object_is_all_of_its_options():
    _sweep(envs.make_game("fliegenschmaus", deck={"swatter": 5}))
    with pytest.raises(UsageError, match=r"other settings: deck\.swatter"):
        _sweep(FLIES)


class Limited(Pig):
    name = "limited"

    def __init__(self, limit=20, rows=(1, 2)):
        super().__init__(target=limit or 10)
        self._options = {"limit": limit, "rows": list(rows)}


def test_an_option_that_is_none_is_kept():
    envs.register_game("limited", Limited)
    game = envs.make_game("limited", limit=None, rows=[1, None])
    run = training.resume(training.train(game, **KEYWORDS, callback=_stop).path)
    assert run.summary["game"]["options"] == {"limit": None, "rows": [1, None]}


@pytest.mark.parametrize("edit", [*EDITS, None], ids=str)
def test_a_run_never_stores_other_code_than_it_trained(capfd, edit):
    _write({"net.py": NET})
    net = importlib.import_module("net")
    if edit:
        _write({"net.py": NET.replace(*edit)})
    else:
        net.SLOPE = -5.0
    run = training.train(SHORT, **KEYWORDS, network=net.Net)
    assert "Net is not what" in capfd.readouterr().err
    assert _plays(training.load_run(run.path, network=net.Net).agent()) == _plays(run.agent())
    with pytest.raises(UsageError, match="no copy"):
        agents.make(run.path, SHORT)


def test_a_script_keeps_its_copy_while_its_file_is_edited_between_runs(capfd):
    _write({"net.py": NET})
    net = importlib.import_module("net")
    first = training.train(SHORT, **KEYWORDS, network=net.Net)
    _write({"net.py": NET.replace(*EDITS[0])})
    second = training.train(SHORT, **KEYWORDS, network=net.Net)
    assert _plays(second.path) == _plays(first.agent())
    assert "is not what" not in capfd.readouterr().err


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    "line", ["from mypkg.layers import Net", "from ..layers import Net", "from shared import Net"]
)
def test_a_copy_holds_every_module_of_the_users_that_it_imports(line, as_object):
    main = f"{line} as Layers\ndef Net(game, inputs, outputs): return Layers(game, inputs, outputs)"
    _write(
        {
            "mypkg/__init__.py": "",
            "mypkg/sub/net.py": main,
            "mypkg/layers.py": NET,
            "shared.py": NET,
        }
    )
    network = importlib.import_module("mypkg.sub.net").Net if as_object else "mypkg/sub/net.py:Net"
    expected = _plays((run := training.train(SHORT, **KEYWORDS, network=network)).agent())
    _write({"mypkg/layers.py": "raise SystemExit", "shared.py": "raise SystemExit"})
    for name in ("mypkg", "mypkg.layers", "shared"):
        sys.modules.pop(name, None)
    assert _plays(run.path) == expected


@pytest.mark.parametrize("edit", EDITS, ids=str)
def test_a_sweep_knows_a_notebooks_code(capfd, edit):
    _sweep(network=(cell := _cell(NET))["Net"])
    for same in (cell, _cell(NET + "# Run again.")):
        _sweep(network=same["Net"])
        assert "1 of 1 runs are done" in capfd.readouterr().err
    with pytest.raises(UsageError, match="other code as its network"):
        _sweep(network=_cell(NET.replace(*edit))["Net"])


def _potential(number):
    _write({"shape.py": f"def f(positions): return positions['tiles'] * {number}"})
    return {"potential": "shape.py:f"}


def _weights(number):
    random_weights("policy", SHORT, number).save(Path("rival.safetensors"))
    return "rival.safetensors"


def _data(number):
    _write(
        {
            "a.py": (
                "import agents\n"
                "def make(game, seed, name): return agents.make(open(name).read(), game)"
            )
        }
    )
    _write({"name.txt": ["greedy", "random"][number]})
    return {"opponent": "a.py:make:name=name.txt"}


@pytest.mark.parametrize(
    "given",
    [
        _potential,
        _data,
        lambda number: {"potential": lambda positions: positions["tiles"] * number},
        lambda number: {"opponent": ["self", _weights(number)]},
        lambda number: {"init": _weights(number), "widths": 8},
        lambda number: {"opponent": agents.make(_weights(number), SHORT)},
        lambda number: {"opponent": agents.mixture(["greedy", "random"], SHORT, [1, 1 + number])},
    ],
    ids=["potential", "a setting's file", "closure", "opponent", "init", "made agent", "mixture"],
)
def test_a_sweep_goes_on_only_with_the_same_inputs(capfd, given):
    _sweep(**given(0))
    _sweep(**given(0))
    assert "1 of 1 runs are done" in capfd.readouterr().err
    with pytest.raises(UsageError, match=f"other settings: {next(iter(given(1)))}"):
        _sweep(**given(1))


def test_a_sweep_goes_on_after_its_script_is_edited_around_the_code(capfd):
    script = "def f(p): return p['tiles']\ndef main(): return {}\nif __name__ == '__main__': main()"
    for seeds in (1, 2):
        _write({"shape.py": script.format(seeds)})
        _sweep(potential="shape.py:f", seeds=seeds)
    assert "1 of 2 runs are done" in capfd.readouterr().err


def test_an_object_without_an_identity_is_used_and_named(capfd):
    opponent = agents.from_policy(lambda observations, masks: masks, SHORT)
    _sweep(opponent=opponent)
    assert "Python object" not in capfd.readouterr().err
    _sweep(opponent=opponent)
    assert "The opponent is a Python object" in capfd.readouterr().err
    with pytest.raises(UsageError, match="other settings: opponent"):
        _sweep()


@pytest.mark.parametrize(
    "rival", [lambda number: ["greedy", "mcts:simulations=1"][number], _weights]
)
def test_a_curve_is_never_shown_under_another_opponents_label(rival):
    keywords = {"evaluations": 1, "eval_games": 3}
    assert "far" in _sweep(**keywords, against={"far": rival(0)}).curves["opponent"]
    assert "far" in _sweep(**keywords, against={"far": rival(0)}).curves["opponent"]
    again = _sweep(**keywords, against={"far": rival(1)})
    assert (list(again.results["opponent"]), "far" in again.curves["opponent"]) == (["far"], False)


def test_a_best_response_follows_every_file_that_its_opponent_reaches():
    scores = []
    for seed in (0, 1):
        random_weights("value", SHORT, seed).save(Path("a.safetensors"))
        random_weights("value", SHORT, seed).save(Path(f"{seed}.safetensors"))
        for name in ("a", seed):
            response = f'best_response:against="expectimax:network={name}.safetensors"'
            scores.append(
                training.exact_scores(SHORT, [response, *[f"{seed}.safetensors:depth=1"] * 2])[0]
            )
    assert scores[0] == scores[1] != scores[2] == scores[3]


def test_files_that_change_during_a_run_do_not_change_it():
    def write(name):
        _write(
            {
                "a.py": (
                    "import agents\ndef make(game, seed):\n"
                    "    import late\n    return late.make(game, seed)"
                )
            }
        )
        _write({"late.py": RANDOM.format(name)})

    for out, callback in (("calm", None), ("edited", lambda row, agent: write("greedy"))):
        write("mcts:simulations=1")
        keywords = KEYWORDS | {
            "opponent": "a.py:make",
            "against": "a.py:make",
            "evaluations": 2,
            "eval_games": 6,
        }
        training.train(SHORT, **keywords, out=out, callback=callback)
    assert outcome("edited") == outcome("calm")


class Dice:
    def __init__(self, source):
        self.source = source

    def act(self, positions):
        masks = SHORT.action_masks(positions)
        return ((self.source or np.random).random(masks.shape) + masks).argmax(axis=1)


@pytest.mark.parametrize(
    "source", [np.random.default_rng, lambda seed: None], ids=["its own", "numpy's"]
)
def test_evaluating_never_changes_what_a_run_learns(source):
    learned = []
    for evaluations in ({"evaluations": 0}, {"evaluations": 2, "eval_games": 6}):
        rival = Dice(source(0))
        keywords = KEYWORDS | evaluations | {"opponent": rival, "against": rival}
        learned.append(
            training.train(SHORT, **keywords).agent().weights.tensors["layers.0.weight"].tolist()
        )
    assert learned[0] == learned[1]


def test_a_run_records_its_provenance():
    import torch

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for dtype in ("float32", "bfloat16"):
        summary = json.loads(
            (training.train(SHORT, **KEYWORDS, dtype=dtype).path / "summary.json").read_text()
        )
        expected = {
            "flyflea": version,
            "torch": torch.__version__,
            "dtype": dtype,
            "device": "cpu",
            "threads": 1,
        }
        assert summary["provenance"] == expected


def test_a_sweep_that_is_killed_between_any_two_files_goes_on(monkeypatch):
    _write({"net.py": NET})
    keywords, replace = {"network": "net.py:Net", "checkpoint_every": 1}, Path.replace
    expected = outcome(_sweep(**keywords, out="whole").runs[0].path)
    for last in range(1, 11):
        written = []

        def killing(path, target, written=written, last=last):
            written += [target] * Path(target).is_relative_to(str(last))
            if len(written) > last:
                raise KeyboardInterrupt
            return replace(path, target)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(Path, "replace", killing)
            _sweep(**keywords, out=str(last))
        assert outcome(_sweep(**keywords, out=str(last)).runs[0].path) == expected


def _install(folder, name):
    """Leave a package in a folder as `pip install --target` does."""
    files = {
        f"{name}/__init__.py": f"from {name}.core import WIDTH",
        f"{name}/core.py": "WIDTH = 4",
    }
    files[f"{name}-1.dist-info/METADATA"] = f"Name: {name}\nVersion: 1"
    files[f"{name}-1.dist-info/RECORD"] = "".join(f"{file},,\n" for file in files)
    _write({f"{folder}/{file}": text for file, text in files.items()})


@pytest.mark.parametrize("folder", ["libraries", "."])
def test_a_library_outside_site_packages_is_no_part_of_the_users_code(monkeypatch, folder):
    _install(folder, "shared")
    _write({f"{folder}/mypkg.py": "BIAS = False"})
    main = "import torch, shared, mypkg\ndef Net(game, m, n):\n"
    _write({"net.py": main + "    return torch.nn.Linear(m, n + shared.WIDTH - 4, mypkg.BIAS)"})
    monkeypatch.syspath_prepend(Path(folder).absolute())
    before = set(sys.modules)
    run = training.train(SHORT, **KEYWORDS, network="net.py:Net")
    assert sorted(file.name for file in (run.path / "code").rglob("*.py")) == ["mypkg.py", "net.py"]
    assert not [name for name in set(sys.modules) - before if name.endswith(".shared")]
    assert _plays(run.path) == _plays(run.agent())


def test_a_module_of_the_users_runs_only_once():
    _write({"net.py": NET.replace("0.1", "print('ran', file=open('log', 'a')) or 0.1")})
    run = training.train(SHORT, **KEYWORDS, network=importlib.import_module("net").Net)
    assert Path("log").read_text() == "ran\n"
    assert list((run.path / "code").rglob("net.py"))
