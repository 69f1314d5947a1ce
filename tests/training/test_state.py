"""What a learner holds comes back with the same bits and types.

The last good checkpoint is good indeed.
"""

import collections
import copy
import dataclasses
import enum
import importlib.util
import random
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler, swa_utils

import agents
import envs
import training
from envs import UsageError
from tests.tools import BARE, FLIES, SHORT, assert_refused, midgame, outcome, python

pytestmark = pytest.mark.usefixtures("command")
Transition = collections.namedtuple("Transition", "seen action reward")
Mood = enum.Enum("Mood", "CALM BOLD")
KEYWORDS = {
    "steps": 4,
    "evaluations": 0,
    "final_games": 3,
    "exact_seconds": 0,
    "checkpoint_every": 1000,
}


@dataclasses.dataclass
class Pair:
    left: object
    right: object


def learner(begin=lambda self: None, step=lambda self: None):
    """Return a learner's class, and the list of its instances.

    It calls `begin` when it is made, and `step` in each update.
    """
    made = []

    class Holding(training.Learner):
        def __init__(self, game, settings):
            super().__init__(game, settings)
            self.network = self.make_network(2, 2, default=lambda game, m, n: nn.Linear(m, n))
            self.optimizer, self.held = torch.optim.Adam(self.network.parameters()), None
            begin(self)

        def collect(self, rng):
            made.append(self)
            self.steps += 1

        def update(self, rng, rollout):
            return step(self)

        def agent(self, seed):
            return agents.make("random", self.game, seed)

    return Holding, made


def form(value):
    """Describe a value with its types, bits and strides."""
    if isinstance(value, torch.Tensor):
        dense = value.to_dense()
        return (
            type(value),
            value.dtype,
            value.layout,
            dense.stride(),
            value.requires_grad,
            repr(dense.tolist()),
        )
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.flags.fnc, value.tobytes()
    if isinstance(value, nn.Module):
        return (
            type(value),
            value.training,
            [p.requires_grad for p in value.parameters()],
            form(value.state_dict()),
        )
    if hasattr(value, "state_dict"):
        return type(value), form(value.state_dict())
    if isinstance(value, dict):
        return type(value), [(form(key), form(each)) for key, each in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return type(value), getattr(value, "maxlen", None), list(map(form, value))
    if isinstance(value, Pair | SimpleNamespace):
        return type(value), form(vars(value))
    return type(value), value if isinstance(value, set) else getattr(value, "__name__", repr(value))


def ends(begin, step, **keywords):
    """Return the last learner of an unbroken run, and of one stopped halfway and resumed."""
    cls, made = learner(begin, step)
    training.train(SHORT, cls, **KEYWORDS | keywords)
    whole = made[-1]
    run = training.train(
        SHORT, cls, **KEYWORDS | keywords, callback=lambda row, agent: row["steps"] < 2
    )
    training.resume(run.path, trainer=cls)
    assert made[-1] is not made[-3]
    return whole, made[-1]


LEAVES = [
    *(None, True, 2**70, -0.0, float("nan"), "é", b"\0", 1j, {1, 2}, Mood.BOLD, Path("a")),
    *(
        torch.bfloat16,
        torch.device("cpu"),
        torch.Size([2, 3]),
        np.float32(1),
        np.array(2.5),
        np.array(["a", "bc"]),
    ),
    *(
        np.arange(6).reshape(2, 3).T,
        np.arange(6).reshape(3, 2),
        np.zeros((0, 3), np.complex64),
        midgame(FLIES, 2),
    ),
    *(
        torch.arange(6.0).reshape(2, 3).T.bfloat16(),
        torch.ones(2, 3, 2, 2).to(memory_format=torch.channels_last),
    ),
    *(
        torch.ones(3),
        torch.eye(2).to_sparse(),
        nn.Parameter(torch.ones(2)),
        nn.Linear(2, 2).requires_grad_(False),
    ),
]
NESTS = [
    *(
        list,
        tuple,
        collections.deque,
        lambda items: collections.deque(items, 5),
        lambda items: dict(enumerate(items)),
    ),
    lambda items: collections.OrderedDict(zip([b"a", (1, 2), "c"], items, strict=False)),
    *(
        lambda items: Transition(items, *[items] * 2),
        lambda items: Pair(items, 0),
        lambda items: SimpleNamespace(x=items),
    ),
]


def nest(rng, depth=3):
    if not depth or rng.random() < 0.3:
        return copy.deepcopy(rng.choice(LEAVES))
    return rng.choice(NESTS)([nest(rng, depth - 1) for _ in range(rng.randrange(4))])


@pytest.mark.parametrize("seed", range(4))
def test_any_nest_of_ordinary_values_comes_back(seed):
    rng = random.Random(seed)
    first, later = ([nest(rng) for _ in range(300)] for _ in range(2))
    cls, made = learner(
        lambda self: setattr(self, "held", copy.deepcopy(first)),
        lambda self: None if self.iteration else setattr(self, "held", copy.deepcopy(later)),
    )
    run = training.train(SHORT, cls, **KEYWORDS, callback=lambda row, agent: False)
    training.resume(run.path, trainer=cls, callback=lambda row, agent: False)
    assert made[-1] is not made[0]
    assert form(made[-1].held) == form(later)


def test_a_deque_of_150_000_named_tuples():
    def fill(self):
        if self.iteration == 1:
            self.held.extend(Transition(np.full(3, k), k, 0.5) for k in range(150_000))

    cls, made = learner(lambda self: setattr(self, "held", collections.deque(maxlen=150_000)), fill)
    run = training.train(SHORT, cls, **KEYWORDS, callback=lambda row, agent: row["steps"] < 2)
    back = []
    training.resume(
        run.path,
        trainer=cls,
        callback=lambda row, agent: back.extend(made[-1].held) or made[-1].held.clear(),
    )
    assert (len(back), made[-1].held.maxlen) == (150_000, 150_000)
    assert form(back[::999]) == form(list(made[0].held)[::999])


def _then(*steps):
    def all_of(self):
        for step in steps:
            step(self)

    return all_of


def _learn(self):
    self.optimizer.zero_grad()
    self.network(
        torch.randn(4, 2, *[3] * 2 * isinstance(self.network, nn.Conv2d))
    ).square().mean().backward()
    self.optimizer.step()


def _league(self):
    _learn(self)
    self.held = [*(self.held or []), copy.deepcopy(self.network).eval().requires_grad_(False)]


def _channels_last(self):
    self.network = nn.Conv2d(2, 4, 2).to(memory_format=torch.channels_last)
    self.optimizer, self._flyflea_networks = (
        torch.optim.Adam(self.network.parameters(), fused=True),
        [],
    )


def _scheduled(make):
    return lambda self: setattr(self, "held", make(self.optimizer)), _then(
        _learn, lambda self: self.held.step()
    )


def _draws(self):
    *sources, drawn = self.held
    drawn += [
        sources[0].random(),
        sources[1].random(),
        torch.rand(1, generator=sources[2]),
        random.random(),
    ]


CASES = {
    "a growing list of networks": (lambda self: None, _league),
    "a target that begins as the network": (
        lambda self: setattr(self, "held", self.network),
        _then(
            _learn,
            lambda self: self.iteration or setattr(self, "held", copy.deepcopy(self.network)),
        ),
    ),
    "channels_last under fused Adam": (_channels_last, _learn),
    "a table of tables": (
        lambda self: setattr(
            self, "held", collections.defaultdict(lambda: collections.defaultdict(float))
        ),
        lambda self: self.held[b"a"].update({self.iteration: self.held[b"a"][9] + 1}),
    ),
    "MultiStepLR": _scheduled(lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 3, 3])),
    "LambdaLR": _scheduled(
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda k: 1 / (1 + k))
    ),
    "OneCycleLR": _scheduled(lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, 9)),
    "SWALR": _scheduled(lambda optimizer: swa_utils.SWALR(optimizer, 0.1)),
    "SequentialLR": _scheduled(
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o), lr_scheduler.MultiStepLR(o, [1])], [2]
        )
    ),
    "an average": (
        lambda self: setattr(self, "held", swa_utils.AveragedModel(self.network)),
        _then(_learn, lambda self: self.held.update_parameters(self.network)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_learners_ordinarily_hold_resumes_without_a_note(capfd, name):
    whole, resumed = ends(*CASES[name])
    assert form([resumed.network, resumed.optimizer, resumed.held]) == form(
        [whole.network, whole.optimizer, whole.held]
    )
    assert "cannot be resumed" not in capfd.readouterr().err


def test_generators_go_on_where_they_were():
    def sources():
        return [
            np.random.default_rng(0),
            random.Random(0),
            torch.Generator().manual_seed(0),
            [],
        ]

    whole, resumed = ends(lambda self: setattr(self, "held", sources()), _draws)
    assert form(resumed.held[-1]) == form(whole.held[-1])


def test_modules_inside_containers_play_in_eval_mode():
    cls, _ = learner(lambda self: setattr(self, "held", {"heads": [nn.Dropout()]}))
    modes = []
    members = {"saved_for_play": ("network", "held")}
    members["agent"] = lambda self, seed: (
        modes.append(self.held["heads"][0].training) or cls.agent(self, seed)
    )
    training.train(SHORT, type("Playing", (cls,), members), **KEYWORDS)
    assert set(modes) == {False}


def _set(name, make):
    return lambda self: setattr(self, name, make(self))


class Counting(nn.Module):
    """It has all that a module can hold besides its parameters."""

    def __init__(self, game=None, inputs=2, outputs=2):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)
        self.register_buffer("passing", torch.zeros(1), persistent=False)
        self.notes = {"seen": [0], "scale": np.ones(1)}
        self._calls = 0

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state

    def forward(self, x):
        if self.training:
            self._calls += 1
            self.passing += 1
            self.notes = {"seen": [*self.notes["seen"], len(x)], "scale": self.notes["scale"] * 2}
        return self.layer(x) * float(self.notes["scale"][0]) + self._calls + self.passing


class Schedule:
    """The user's own class, which can be called and knows its learner."""

    def __init__(self, owner):
        self.owner = owner
        self.calls = 0
        self.shape = lambda x: 2 * x

    def __call__(self):
        self.calls += 1
        return self.shape(self.calls) + self.owner.steps


def _steps_batch(self):
    self.batch.step(self.batch.random_actions())
    return self.batch.positions.view(np.uint8).sum()


def _visits(self):
    position = SHORT.unpack(midgame(SHORT, 9)[self.iteration % 3])
    self.table[position] = self.table.get(position, 0) + 1
    return self.table[position]


def _forgets(self):
    had_it = vars(self).pop("first", 0)
    return had_it


def _anneals(self):
    self.settings = dataclasses.replace(self.settings, games=self.settings.games // 2)
    return self.settings.games


def _adds_to_view(self):
    self.column += 1
    return self.matrix.sum()


def _draws_from_kept(self):
    drawn = self.kept.random() if hasattr(self, "kept") else 0
    self.kept = np.random.default_rng(self.iteration)
    return drawn


UNLISTED = {
    "a number": (
        _set("epsilon", lambda self: 1.0),
        lambda self: vars(self).update(epsilon=self.epsilon / 2) or self.epsilon,
    ),
    "a list": (_set("log", lambda self: []), lambda self: self.log.append(1) or len(self.log)),
    "a late one": (
        lambda self: None,
        lambda self: vars(self).update(late=getattr(self, "late", 0) + 1) or self.late,
    ),
    "a deleted one": (_set("first", lambda self: 7), _forgets),
    "the name snapshots": (
        _set("snapshots", lambda self: []),
        lambda self: self.snapshots.append(copy.deepcopy(self.network)) or len(self.snapshots),
    ),
    "a module's extras": (
        _set("module", lambda self: Counting()),
        lambda self: self.module(torch.ones(1, 2)).sum(),
    ),
    "an object of the user's": (_set("schedule", Schedule), lambda self: self.schedule()),
    "a batch": (
        _then(_set("batch", lambda self: envs.Batch(SHORT, 4)), lambda self: self.batch.reset()),
        _steps_batch,
    ),
    "an agent's random stream": (
        _set("teacher", lambda self: agents.make("random", SHORT)),
        lambda self: self.teacher.act(midgame(SHORT, 50)) @ np.arange(50),
    ),
    "positions as keys": (_set("table", lambda self: {}), _visits),
    "replaced settings": (lambda self: None, _anneals),
    "a view": (
        _then(
            _set("matrix", lambda self: torch.zeros(3, 3)),
            _set("column", lambda self: self.matrix[:, 1]),
        ),
        _adds_to_view,
    ),
    "a late generator": (lambda self: None, _draws_from_kept),
    "what __init__ makes again": (
        _set("tools", lambda self: {"lock": threading.Lock(), "f": self.agent, "n": [1]}),
        lambda self: self.tools["n"].append(self.tools["lock"].locked()) or len(self.tools["n"]),
    ),
}


def _figures(begin, step):
    """Return what `step` gives in each update of an unbroken run, and of one that was resumed."""
    cls, _ = learner(begin, lambda self: {"figure": step(self)})
    whole = training.train(SHORT, cls, **KEYWORDS)
    run = training.train(SHORT, cls, **KEYWORDS, callback=lambda row, agent: row["steps"] < 2)
    resumed = training.resume(run.path, trainer=cls)
    return whole.progress["figure"].tolist(), resumed.progress["figure"].tolist()


@pytest.mark.parametrize("name", UNLISTED)
def test_every_attribute_is_saved_without_being_listed(name):
    whole, resumed = _figures(*UNLISTED[name])
    assert resumed == whole
    assert whole[2:] != whole[:2]  # A learner that had begun anew would differ.


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax_arrays_and_keys_are_saved():
    """It has a process of its own, since one in which JAX has run cannot fork safely."""
    python("from tests.training.test_state import _save_jax; _save_jax()")


def _save_jax():
    import jax

    def begin(self):
        weights = {"w": jax.numpy.ones(3, "bfloat16"), "count": jax.numpy.asarray(0.5)}
        self.held = Transition(jax.random.key(0), weights, jax.random.PRNGKey(1))

    def step(self):
        key, noise = jax.random.split(self.held.seen)
        weights = jax.tree.map(lambda x: x + jax.random.normal(noise).item(), self.held.action)
        self.held = Transition(key, weights, jax.random.fold_in(self.held.reward, 1))

    whole, resumed = ends(begin, step)
    assert repr(resumed.held) == repr(whole.held)
    assert type(resumed.held) is Transition


def test_a_networks_extra_state_plays_and_resumes():
    keywords = BARE | {"steps": 1024, "exact_seconds": 0, "network": Counting}
    whole = training.train(SHORT, **keywords)
    stopped = training.train(SHORT, **keywords, callback=lambda row, agent: False)
    assert outcome(training.resume(stopped.path, network=Counting).path) == outcome(whole.path)
    (network,) = whole.agent().weights.model.args
    assert network.notes["seen"] == [0] + [64] * 16


@pytest.mark.parametrize("make", [lambda: iter(()), lambda: lambda: 0, lambda: [threading.Lock()]])
def test_a_rebound_attribute_that_cannot_be_saved_is_named_early_and_refused(capfd, make):
    cls, _ = learner(_set("held", lambda self: make()), _set("held", lambda self: make()))
    run = training.train(SHORT, cls, **KEYWORDS, callback=lambda row, agent: False)
    assert "cannot be resumed: self.held" in capfd.readouterr().err
    with pytest.raises(
        UsageError, match=r"self\.held: this attribute was set to a \w+ after __init__"
    ):
        training.resume(run.path, trainer=cls)


def test_a_module_unlike_any_from_init_is_refused():
    cls, _ = learner(step=_set("held", lambda self: [nn.Linear(3, 3)]))
    run = training.train(SHORT, cls, **KEYWORDS, callback=lambda row, agent: False)
    with pytest.raises(UsageError, match=r"self\.held: cannot load the saved Linear"):
        training.resume(run.path, trainer=cls)


def test_a_run_that_lost_an_attribute_resumes_with_a_mended_file(command):
    source = """
import training
class Mine(training.PPO):
    def update(self, rng, rollout):
        self.rows = iter(rollout)
        return super().update(rng, rollout)
"""
    Path("mine.py").write_text(source)
    keywords = BARE | {"steps": 512, "exact_seconds": 0}
    run = training.train(SHORT, "mine.py:Mine", **keywords, callback=lambda row, agent: False)
    assert_refused(command("mine.py:Mine", "--resume", run.path), "self.rows", "mended file")
    Path("mine.py").write_text(source.replace("self.rows", "rows"))
    assert command("mine.py:Mine", "--resume", run.path).status == 0


def test_a_nan_gradient_under_a_finite_loss_leaves_the_last_checkpoint_good():
    def step(self):
        (loss := (self.network.weight * (self.iteration < 2)).square().sum().sqrt()).backward()
        self.optimizer.step()
        return {"loss": loss}

    cls, made = learner(step=step)
    with pytest.raises(UsageError, match=r"self\.network turned NaN.*last good checkpoint"):
        training.train(SHORT, cls, **KEYWORDS | {"checkpoint_every": 1}, out="run")
    assert list(training.load_run("run").checkpoints) == [1, 2]
    with pytest.raises(UsageError, match="turned NaN at about step 3"):
        training.resume("run", trainer=cls)
    assert len(made) == 4


def test_a_nan_statistic_is_an_empty_cell():
    cls, _ = learner(step=lambda self: {"mean": float("nan") if self.iteration % 2 else 1.0})
    assert (
        np.isnan(training.train(SHORT, cls, **KEYWORDS).progress["mean"]).tolist()
        == [False, True] * 2
    )
