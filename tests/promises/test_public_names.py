"""The public names, arguments, flags and routes are those of `public.json` and of the reference.

Add to that list when the product gains a name. Remove from it only with an upgrade step in
CHANGELOG.md.
"""

import collections
import importlib
import inspect
import json
import pkgutil
import pydoc
import re
import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
from starlette.testclient import TestClient

import agents
import envs
import training
from envs.pictures import style
from tests.tools import ROOT, SHORT, TINY_KEYWORDS, new_training
from training.play.lobby import Lobby
from training.play.server import make_app

PUBLIC = json.loads(Path(__file__).with_name("public.json").read_text())
MODULES = (
    *("envs", "agents", "training", "envs.fliegenschmaus_v0", "envs.floh_am_po_v0"),
    *("envs.adapters.sb3", "envs.pictures", "envs.pictures.canvas"),
)
LEARNERS = ("training.ppo.ppo.PPO", "training.td.td.TD", "training.alphazero.alphazero.AlphaZero")
SAMPLE_RUN = Path(__file__).parents[1] / "samples/format-1/unfinished-td"


def _flat(game):
    return lambda p: (np.zeros((len(p), game.num_actions)), np.zeros((len(p), game.num_players)))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Return the public modules, and an object of each kind whose members the manual lists."""
    found = {name: importlib.import_module(name) for name in MODULES}
    game, flies = envs.make_game("floh_am_po", road_tiles=3), envs.make_game("fliegenschmaus")
    solved = envs.make_game("fliegenschmaus", flies=1, endless=True)
    batch, result = envs.Batch(game, 2), training.play_games(game, ["random"] * 3, 1, record=True)
    step, analysis = batch.reset(), training.analyse(game, result.moves[0])
    adapters = {
        "aec": pettingzoo.make("aec", "flyflea/floh_am_po-v0"),
        "parallel": pettingzoo.make("parallel", "flyflea/fliegenschmaus-v0"),
        "gymnasium": gymnasium.make("flyflea/FlohAmPo-v0"),
        "vector": gymnasium.make_vec("flyflea/Fliegenschmaus-v0", 2),
        "sb3": found["envs.adapters.sb3"].make_vec_env(game),
    }
    for env in adapters.values():
        env.reset()
    canvas, tiny = found["envs.pictures.canvas"], TINY_KEYWORDS | {"steps": 1, "exact_seconds": 0}
    learner = new_training("ppo", games=2).learner
    return (
        found
        | adapters
        | {name: pkgutil.resolve_name(name) for name in LEARNERS}
        | {"sweep": training.run_sweep(game, **tiny, seeds=1, out=tmp_path_factory.mktemp("sweep"))}
        | {"task": training.benchmark_task("fleas")}
        | {"game": game, "position": game.start(), "batch": batch, "step": step, "result": result}
        | {"status": game.status(batch.positions), "expansion": game.expand(batch.positions)}
        | {
            "analysis": analysis,
            "decision": analysis.decisions[0],
            "agent": agents.make("random", game),
        }
        | {"canvas": canvas.Canvas(100, ""), "box": canvas.Box(0, 0, 1, 1), "seat": canvas.SEATS[0]}
        | {
            "tree": agents.tree_search(game, batch.positions, _flat(game), 2),
            "learner": training.Learner,
        }
        | {
            "crossplay": training.crossplay(game, ["random"], 1),
            "run": training.load_run(SAMPLE_RUN),
        }
        | {
            f"{each.name} {part}": each.part(part)
            for each in (game, flies, solved, envs.make_game("royal_ur"))
            for part in each.parts
        }
        | {"solution": agents.solve(game), "games": learner.games, "running learner": learner}
        | {f"{each.name} factory": type(each) for each in (game, flies)}
    )


def arguments(value):
    """Describe a callable's parameters as [name, kind, default]. Anything else has None."""
    if (
        not callable(value)
        or inspect.ismodule(value)
        or (inspect.isclass(value) and issubclass(value, Exception))
    ):
        return None
    parameters = inspect.signature(value).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in parameters
    ]


def flags(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [command, "--help"])
    with pytest.raises(SystemExit):
        runpy.run_module(command, run_name="__main__")
    return set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))


def _assert_compatible(then, now, where):
    """A call that worked still works.

    Old parameters keep their place and default, and new ones are optional.
    """
    required = {name for name, _, default in then if default is None}  # These may gain a default.
    now = [[name, kind, None if name in required else default] for name, kind, default in now]
    by_position = [each for each in then if each[1] in ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")]
    assert now[: len(by_position)] == by_position, where
    assert all(each in now for each in then if each[1] == "KEYWORD_ONLY"), where
    assert {each[1] for each in then} <= {each[1] for each in now}, where
    assert all(
        each[2] is not None or each[1].startswith("VAR") for each in now if each not in then
    ), where


def test_names_and_arguments(examples):
    for package, names in PUBLIC["all"].items():
        assert set(names) <= set(examples[package].__all__), package
    for owner, members in PUBLIC["members"].items():
        for name, then in members.items():
            value = examples[owner] if name == "()" else getattr(examples[owner], name)
            if then is not None:
                _assert_compatible(then, arguments(value), f"{owner}.{name}")


@pytest.mark.parametrize("module", MODULES)
def test_help_spells_out_none_of_numpys_types(module):
    text = pydoc.render_doc(importlib.import_module(module), renderer=pydoc.plaintext)
    assert "FUNCTIONS" in text or "DATA" in text
    assert not re.findall(r".*numpy\.(?:_typing|dtype\[|ndarray\[).*", text)


def test_flags(monkeypatch, capsys):
    for command, then in PUBLIC["flags"].items():
        assert set(then) <= flags(command, monkeypatch, capsys), command


def test_specs_with_their_settings_and_the_adapters_keywords():
    game = envs.make_game("floh_am_po", road_tiles=3)
    (batch := envs.Batch(game, 2)).reset()
    for spec in PUBLIC["specs"]:
        assert agents.make(spec, game).act(batch.positions).shape == (2,), spec
    for keywords in PUBLIC["adapter keywords"]:
        assert (
            gymnasium.make("flyflea/FlohAmPo-v0", **keywords).reset(seed=0)[1]["action_mask"].any()
        ), keywords


def test_the_pages_routes_answer_with_the_same_keys():
    client, table = (
        TestClient(make_app(Lobby(SHORT, ["random"], 0)), base_url="http://127.0.0.1:8642"),
        {},
    )
    for route, body, keys in PUBLIC["routes"]:
        path, revision = (
            route.format(key=table.get("id")),
            {"revision": table["revision"]} if "{" in route else {},
        )
        answer = client.get(path) if body is None else client.post(path, json=body | revision)
        assert answer.status_code == 200, route
        content = answer.json() if keys else {}
        assert set(keys) <= set(content), route
        table = content if "id" in content else table


def _sections():
    """Return the pieces of code under each heading of the reference."""
    _, *parts = re.split(
        r"^#+ (.*)\n", (ROOT / "docs/reference.md").read_text(encoding="utf-8"), flags=re.MULTILINE
    )
    return {
        head.strip("`"): re.findall(r"`([^`]+)`", text)
        for head, text in zip(parts[::2], parts[1::2], strict=True)
    }


HEADINGS = {
    "envs": "envs",
    "Games": "game|status|expansion",
    "Positions": "position",
    "Batches": "batch|step",
    "Adapters": r"aec|parallel|gymnasium|vector|sb3|envs\.adapters\.sb3|envs\..*_v0",
    "Parts": r"(floh_am_po|fliegenschmaus|royal_ur) (?!factory).*",
    "Pictures": r"envs\.pictures.*|canvas|box|seat",
    "agents": "agents|agent|tree",
    "Solutions": "solution",
    "training": "training|crossplay",
    "Results": "run|sweep|task|result|analysis|decision",
    "Learners": r"learner|running learner|games|training\..*",
}
"""Under which heading the members of each owner in `public.json` stand."""


def _promised(heading):
    """Return each name that belongs under a heading, with its owners."""
    owners = collections.defaultdict(set)
    for owner, members in (*PUBLIC["members"].items(), *PUBLIC["all"].items()):
        for name in members if re.fullmatch(HEADINGS[heading], owner) else ():
            owners[name].add(owner)
    return owners


def _signature(value):
    parameters = [
        each for each in inspect.signature(value).parameters.values() if each.name != "self"
    ]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_every_owner_has_a_heading():
    owners = {owner for owner in PUBLIC["members"] if not owner.endswith("factory")}
    assert all(re.fullmatch("|".join(HEADINGS.values()), owner) for owner in owners)


@pytest.mark.parametrize("heading", HEADINGS)
def test_the_reference_lists_what_is_promised_with_its_signature(heading, examples):
    pieces, promised = _sections()[heading], _promised(heading)
    assert set(promised) <= set(re.findall(r"\w+", " ".join(pieces)))
    for name, signature in (
        found.groups() for piece in pieces if (found := re.fullmatch(r"(\w+)(\(.*\))", piece))
    ):
        if name == "resolve":  # Each game has its own word for an outcome.
            assert signature == "(s, options, outcome)"
        elif name in promised:
            signatures = {_signature(getattr(examples[owner], name)) for owner in promised[name]}
            assert signature.replace("INK", repr(style.INK)) in signatures, name
        else:
            # These are the user's functions, a class with its own heading, and a method of SB3's.
            assert name in ("f", "callback", "default", "Batch", "env_method"), name


def test_the_reference_lists_just_the_promised_flags_and_names(monkeypatch, capsys):
    promised = {flag for own in PUBLIC["flags"].values() for flag in own}
    commands = PUBLIC["flags"]
    assert promised == set(
        re.findall(r"--[a-z][a-z-]*", (ROOT / "docs/reference.md").read_text("utf-8"))
    ) - {"--help"}
    assert promised == {
        flag for command in commands for flag in flags(command, monkeypatch, capsys)
    }
    for package in (envs, agents, training):
        assert set(package.__all__) == set(_promised(package.__name__)) & set(dir(package))
        assert all(inspect.getdoc(getattr(package, name)) for name in package.__all__)
