from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
from agents.loading import specs
from envs import UsageError
from tests.tools import FLEAS, FLIES, midgame, random_weights


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def _run_folder(name):
    Path(name).mkdir(parents=True)
    random_weights("policy", FLIES).save(Path(name, "policy.safetensors"))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("Best Response", "best_response"),
        (" HEURISTIC ", "heuristic"),
        ("best-response:against=greedy", "best_response:against=greedy"),
        ("mcts:simulations=1e3", "mcts:simulations=1000"),
        ("mcts: simulations = 1_000,", "mcts:simulations=1k"),
        ("ppo:sample=True", "ppo:sample=true"),
    ],
)
def test_specs_as_people_type_them(typed, clean):
    assert specs.parse(typed) == specs.parse(clean)


@pytest.mark.parametrize("folder", ["runs/a", "my runs/été", "C:\\runs\\a", "lr=0.1/seed=0", "~/home-run"])
def test_awkward_paths_take_settings_and_labels(folder):
    _run_folder(Path(folder).expanduser())
    positions = midgame(FLIES, 30)
    assert agents.make(folder, FLIES).probabilities(positions).max(axis=1).min() == 1
    assert agents.make(f"{folder}:sample=true", FLIES).probabilities(positions).max(axis=1).min() < 1
    assert specs.split_label(f"{folder}:sample=true")[1] == f"{folder}:sample=true"
    assert specs.split_label(f"my best={folder}") == ("my best", folder)


def test_a_word_that_is_a_name_and_a_run_folder_is_refused():
    _run_folder("ppo")
    with pytest.raises(UsageError, match=r"\./ppo for the folder, ppo: for the agent"):
        agents.make("ppo", FLIES)
    for text in ("./ppo", "ppo:"):
        assert specs.parse(str(specs.parse(text))) == specs.parse(text)
    assert (specs.parse("./ppo").path, specs.parse("ppo:").name) == (Path("ppo"), "ppo")


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("heurstic", "Did you mean 'heuristic'"),
        ("mcts:simulation=5", "Did you mean 'simulations'"),
        ("mcts:simulations", "KEY=VALUE"),
        ("mcts:simulations=0", "from 1 to"),
        ("mcts:simulations=1e12", "from 1 to"),
        ("expectimax:depth=0", "from 1 to"),
        ("expectimax:depth=8", "prune with width"),
        ("expectimax:width=-1", "width"),
        ("expectimax:network=ppo", "value network"),
        ("greedy:depth=1", "There are none"),
        ("expert:version=99", "version"),
        ("equilibrium", "no exact solver"),
        ("best_response", "no exact solver"),
        ("runs/none", "no run folder"),
        ("agent.py", "agent.py:make"),
        ("agent.py:make", "no file agent.py"),
        ("no_such_module:make", "cannot load no_such_module"),
        ("json:lods", "Did you mean 'loads'"),
        ("", "unknown agent"),
    ],
)
def test_a_wrong_spec_names_the_cause(spec, complaint):
    with pytest.raises(UsageError, match=complaint):
        agents.make(spec, FLIES)


def test_two_files_never_get_each_others_neighbours():
    for name in ("one", "two"):
        Path(name, "parts").mkdir(parents=True)
        Path(name, "early.py").write_text(f"NAME = {name!r}")
        Path(name, "parts", "late.py").write_text("from early import NAME")
        Path(name, "agents.py").write_text(
            "import agents, early\n"
            "def make(game, seed, mood='calm'):\n"
            "    import parts.late\n"
            "    agent = agents.make('random', game, seed)\n"
            "    agent.names = early.NAME, parts.late.NAME, mood\n"
            "    return agent\n"
        )
    assert agents.make("one/agents.py:make", FLEAS).names == ("one", "one", "calm")
    assert agents.make("two/agents.py:make:mood=3", FLEAS).names == ("two", "two", 3)
    with pytest.raises(ModuleNotFoundError):
        import early  # noqa: F401


@pytest.mark.parametrize(
    ("source", "complaint"),
    [("def make(", "SyntaxError"), ("raise SystemExit", "SystemExit"), ("def make(g, s):\n 1/0", "a.py, line 2")],
)
def test_a_broken_file_is_a_usage_error(source, complaint):
    Path("a.py").write_text(source)
    with pytest.raises(UsageError, match=complaint):
        agents.make("a.py:make", FLIES)


_PIECES = [
    "mcts",
    "greedy",
    "ppo",
    "expectimax",
    ":",
    ",",
    "=",
    "/",
    "\\",
    ".py",
    "~",
    " ",
    "\0",
    "é",
    "[",
    "depth",
    "-1",
]


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=["function_scoped_fixture"])
@given(
    st.lists(st.sampled_from([*_PIECES, "simulations", "1e9", "sample", "true", "x" * 300]), max_size=7).map("".join)
)
def test_a_damaged_spec_gives_an_agent_or_a_usage_error(text):
    with suppress(UsageError):
        assert agents.make(specs.split_label(text)[1], FLEAS).act(midgame(FLEAS, 1)).shape == (1,)
