import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agents
from agents.loading.labels import Labelled
from agents.loading.resolving import resolve
from agents.loading.spec_text import join
from envs import UsageError
from envs.support.extras import shell_line
from envs.support.progress import plain
from tests.tools import FLEAS, FLIES, midgame, python, random_weights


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
    assert resolve(typed) == resolve(clean)


@pytest.mark.parametrize(
    "folder", ["runs/a", "my runs/été", "C:\\runs\\a", "lr=0.1/seed=0", "~/home-run"]
)
def test_awkward_paths_take_settings_and_labels(folder):
    _run_folder(Path(folder).expanduser())
    positions = midgame(FLIES, 30)
    assert agents.make(folder, FLIES).probabilities(positions).max(axis=1).min() == 1
    assert (
        agents.make(f"{folder}:sample=true", FLIES).probabilities(positions).max(axis=1).min() < 1
    )
    assert Labelled.of(f"{folder}:sample=true")[1] == f"{folder}:sample=true"
    assert Labelled.of(f"my best={folder}")[:2] == ("my best", folder)


def test_a_word_that_is_a_name_and_a_run_folder_is_refused():
    _run_folder("ppo")
    with pytest.raises(UsageError, match=r"\./ppo for the folder, ppo: for the agent"):
        agents.make("ppo", FLIES)
    for text in ("./ppo", "ppo:"):
        assert resolve(str(resolve(text))).identity(FLIES) == resolve(text).identity(FLIES)
    assert resolve("./ppo").identity(FLIES) != resolve("ppo:").identity(FLIES)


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
    [
        ("def make(", "SyntaxError"),
        ("raise SystemExit", "SystemExit"),
        ("def make(g, s):\n 1/0", "a.py, line 2"),
    ],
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


@settings(
    max_examples=300,
    derandomize=True,
    deadline=None,
    suppress_health_check=["function_scoped_fixture"],
)
@given(
    st.lists(
        st.sampled_from([*_PIECES, "simulations", "1e9", "sample", "true", "x" * 300]), max_size=7
    ).map("".join)
)
def test_a_damaged_spec_gives_an_agent_or_a_usage_error(text):
    with suppress(UsageError):
        assert agents.make(Labelled.of(text)[1], FLEAS).act(midgame(FLEAS, 1)).shape == (1,)


AWKWARD = [
    "Acme, Inc",
    "a,depth=2",
    "a:b=c",
    'it\'s "so"',
    "-x",
    "1e3",
    "[1]",
    "true",
    "net.py",
    "a\u00a0b",
    "x" * 120,
]


@pytest.mark.parametrize("folder", AWKWARD)
def test_every_path_comes_back_whole(folder):
    Path(folder).mkdir()
    random_weights("value", FLEAS).save(Path(folder, "policy.safetensors"))
    nested = join("expectimax", {"network": folder, "depth": 1})
    for text in (
        join(f"./{folder}", {"depth": 1}),
        nested,
        join("best_response", {"against": nested}),
    ):
        (word,) = shlex.split(plain(shell_line([spec := resolve(text)])))
        assert resolve(word) == resolve(spec.label) == spec
        assert Labelled.of(str(Labelled(folder, word)))[:2] == (folder, word)
    assert agents.make(str(resolve(nested)), FLEAS).act(midgame(FLEAS, 1)).shape == (1,)
    with pytest.raises(UsageError, match=re.escape(f"{folder}/gone")):
        agents.make(Path(folder, "gone") if ":" in folder else f"{folder}/gone/", FLEAS)


def test_a_comma_needs_quotes_only_before_what_looks_like_a_setting():
    assert resolve('json:loads:a=Acme, Inc,b=[1,2],c="x,y=1"').settings == {
        "a": "Acme, Inc",
        "b": [1, 2],
        "c": "x,y=1",
    }


def test_commands_are_quoted_for_windows_there(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = shell_line([r"C:\runs\a", "my run\\", "a&b", "x=[1,2]", 'say "hi"'])
    assert words == r'C:\runs\a "my run\\" "a&b" "x=[1,2]" "say \"hi\""'


def test_an_edited_neighbour_is_loaded_again():
    Path("a.py").write_text(
        "import agents, b\ndef make(game, seed): return agents.make(b.NAME, game)"
    )
    for name in ("random", "greedy"):
        Path("b.py").write_text(f"NAME = {name!r}")
        assert type(agents.make("a.py:make", FLIES)).__name__.lower() == name


def test_a_neighbour_with_a_numba_cache_works_after_edits_and_in_the_users_own_script():
    Path("fast.py").write_text(
        "import numba, numpy as np\n@numba.njit(cache=True)\ndef one(): return np.ones(1)[0]"
    )
    source = (
        "import agents, fast\ndef make(game, seed):\n    assert fast.one()\n"
        "    return agents.make('random', game)"
    )
    as_spec = "import agents, envs; agents.make('mine.py:make', envs.make_game('fliegenschmaus'))"
    for number, code in enumerate([as_spec, "import fast; fast.one()", as_spec]):
        Path("mine.py").write_text(f"{source}  # {number}")
        python(code)
    assert len(list(Path().rglob("*.nbi"))) == 2
