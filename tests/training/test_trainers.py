import csv
import json
import os
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tomli_w
import torch

import training
from agents.exact.solution import equilibrium
from agents.networks.values import NetworkValues
from agents.networks.weights import Weights
from envs import UsageError
from envs.batch.seating import LEARNER
from tests.tools import (
    FLEAS,
    FLIES,
    SHORT,
    SHORT_FLAGS,
    TINY,
    assert_refused,
    contents,
    midgame,
    new_training,
)
from training import settings
from training.cli.command import parse_flags
from training.ppo.ppo import PPOSettings
from training.runs.config import read_settings
from training.runs.new_runs import new_config
from training.trainers import TRAINERS

PPO = TRAINERS["ppo"]
SMALL = {"games": 32, "rollout": 16, "widths": (16,), "dtype": "float32"}


def _summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def _layers(folder):
    return [array.tolist() for array in Weights.load(Path(folder)).tensors.values()]


def test_a_short_run_learns_and_writes_its_folder(command):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    flags = (
        "--games",
        128,
        "--rollout",
        32,
        "--evaluations",
        2,
        "--eval-games",
        50,
        "--final-games",
        400,
    )
    ran = command("ppo", "--steps", "150k", "--checkpoint-every", "60k", *flags)
    (folder,) = Path("runs").iterdir()
    summary, rows = (
        _summary(folder),
        list(csv.DictReader((folder / "progress.csv").read_text().splitlines())),
    )
    assert summary["scores"]["random"] > 0.9
    assert (summary["format"], summary["game"]) == (1, FLIES.describe())
    assert 150_000 <= summary["steps"] == int(rows[-1]["steps"]) < 150_128
    assert summary["steps_per_second"] == pytest.approx(
        summary["steps"] / float(rows[-1]["seconds"])
    )
    assert sum(bool(row["score_heuristic"]) for row in rows) == 2
    assert len(EventAccumulator(str(folder)).Reload().Scalars("train/value_loss")) == len(rows)
    assert (folder / "curve.png").read_bytes().startswith(b"\x89PNG")
    checkpoints = sorted((folder / "checkpoints").iterdir())
    assert len(checkpoints) == 3
    assert training.play_games(FLIES, [checkpoints[0], "random"], 400).low[0] > 0.5
    assert "95% interval" in ran.out
    assert command("arena", *ran.out.splitlines()[-1].split()[3:], "--games", 2).status == 0


def test_td_comes_close_to_the_exact_values(command):
    flags = (
        "--games",
        256,
        "--rollout",
        16,
        "--minibatch",
        256,
        "--widths",
        "64,64",
        "--evaluations",
        0,
    )
    flags += ("--td-lambda", 0, "--learning-rate", 0.01)
    ran = command(
        "td", *SHORT_FLAGS, "--steps", "300k", "--out", "run", "--dtype", "float32", *flags
    )
    after = SHORT.expand(midgame(SHORT, 2000)).positions
    after = after[~SHORT.status(after).is_terminal]
    learned = NetworkValues(SHORT, Weights.load(Path("run")).forward)(after)
    assert np.abs(learned - equilibrium(SHORT).search.values(after)).mean() < 0.015
    exact = _summary("run")["exact"]
    assert exact["nash_conv"] == pytest.approx(
        training.exploitability(SHORT, "run")["nash_conv"], abs=1e-12
    )
    assert (
        1 / 3
        < _summary("run")["scores"]["random"]
        == exact["scores"]["random"]
        <= exact["best_possible"]["random"]
    )
    assert f"{exact['best_possible']['random']:.5f}" in ran.out


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_game_from_outside_trains_too(command, trainer):
    import tests.envs.outside_pig  # noqa: F401

    sizes = ("--steps", "60k", "--games", 128, "--rollout", 16, "--minibatch", 256)
    measuring = ("--evaluations", 0, "--final-games", 400, "--exact-seconds", 0)
    assert command(trainer, "--game", "pig", "--out", "run", *sizes, *measuring).status == 0
    assert _summary("run")["intervals"]["random"][0] > 0.6


def test_the_saved_configuration_repeats_the_run_and_init_starts_from_its_weights(command):
    command("ppo", *TINY, "--steps", 600, "--seed", 3, "--option", "deck.swatter=5", "--out", "a")
    command("ppo", "--config", "a/config.toml", "--out", "b")
    command("ppo", "--config", "a/config.toml", "--out", "c", "--seed", 4)
    command(
        "ppo",
        "--config",
        "a/config.toml",
        "--out",
        "d",
        "--seed",
        4,
        "--init",
        "a",
        "--learning-rate",
        0,
    )
    command("ppo", *Weights.load(Path("a")).origin["command"].split()[3:], "--out", "e")
    assert _layers("a") == _layers("b") == _layers("e") != _layers("c")
    for started, first in zip(
        _layers("d"), _layers("a"), strict=True
    ):  # Standardising rounds the first layer.
        assert np.allclose(started, first, rtol=0, atol=1e-5)
    assert_refused(command("td", "--init", "a:transfer=true"), "policy network")
    assert_refused(command("ppo", "--init", "a"), "transfer=true")
    assert_refused(command("ppo", "--init", "a:transfer=true", "--widths", 8), "--widths")


def test_torch_and_numpy_run_the_same_network():
    run = new_training(**SMALL)
    inputs = FLIES.observe(midgame(FLIES))
    run.iterate()
    assert run.weights().forward(inputs) == pytest.approx(run.learner.predict(inputs), abs=1e-5)
    assert torch.equal(
        run.learner.predict(torch.tensor(inputs)), torch.tensor(run.learner.predict(inputs))
    )


def test_ppos_network_sees_observations_with_a_mean_near_0_and_like_deviations():
    learner = new_training(**SMALL | {"rollout": 256}).learner
    raw = learner.collect(np.random.default_rng(0)).observations
    seen = (raw - learner.network.mean) * learner.network.scale
    deviations = seen.std(dim=0)[raw.std(dim=0) > 0.05]
    assert seen.mean(dim=0).abs().max() < 0.15
    assert 0.2 < deviations.min() < deviations.max() < 0.6


def test_against_a_fixed_agent_only_the_learners_own_decisions_are_learned_from():
    run = new_training(**SMALL, players=3, opponent=("greedy",))
    learner = run.learner
    for _ in range(3):
        run.iterate()
        assert (learner.games.positions["player"] == learner.games.seating.seats).all()
    assert learner.steps == learner.games.steps == 3 * 512
    assert set(learner.games.seating.seats) == {0, 1, 2}
    assert ((learner.games.seating.owners == LEARNER).sum(axis=1) == 1).all()


def test_a_pool_is_drawn_evenly_and_past_fills_as_the_run_goes():
    run = new_training(
        **SMALL | {"games": 2048, "rollout": 4},
        game="floh_am_po",
        opponent=("self", "greedy", "past"),
        steps=65_536,
    )
    learner = run.learner
    run.iterate()
    assert learner.games.seating.owners.max() == 2  # The first snapshot only.
    while learner.steps < 65_536:
        run.iterate()
    learner.games.seating.deal(np.ones(2048, np.bool_))
    owners = learner.games.seating.owners.ravel()
    assert [(owners == 1).mean(), (owners >= 2).mean()] == pytest.approx([2 / 9, 2 / 9], abs=0.025)
    assert len(set(owners[owners >= 2])) == 8
    first, last = (
        member.source.probabilities(midgame(FLEAS))
        for member in learner.games.seating.members[2::7]
    )
    assert np.abs(first - last).max() > 0.01


def test_a_potential_shapes_returns_by_its_change_and_is_zero_at_the_end(tmp_path):
    (tmp_path / "shape.py").write_text("def ahead(positions): return positions['tiles'] / 10")
    flags = SMALL | {"game": "floh_am_po", "gae_lambda": 1.0, "rollout": 64}
    rollouts = []
    for potential in (None, f"{tmp_path}/shape.py:ahead"):
        learner = new_training(**flags, potential=potential).learner
        torch.manual_seed(0)
        rollout = learner.collect(np.random.default_rng(0))
        rollouts.append(rollout._make(column.numpy() for column in rollout))
    plain, shaped = rollouts
    tile = (
        15
        - 16
        * plain.observations[:1000, FLEAS.observation_names.index("tiles to go for me, up to 16")]
    )
    assert set(plain.returns[:1000].round(4)) == {
        1,
        -0.5,
    }  # These games all ended, and the losers were paid too.
    assert shaped.returns[:1000] == pytest.approx(plain.returns[:1000] - tile / 10, abs=1e-5)


def test_a_time_out_is_not_learned_as_a_draw():
    learner = new_training(**SMALL, max_steps=5).learner
    with torch.no_grad():
        learner.network.weights[-1][-1], learner.network.biases[-1][-1] = 0, 0.7
    assert learner.collect(np.random.default_rng(0)).returns.numpy() == pytest.approx(0.7)


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_good_checkpoints(command):
    ran = command(
        "ppo",
        *TINY,
        "--steps",
        "100k",
        "--learning-rate",
        "1e30",
        "--checkpoint-every",
        1,
        "--out",
        "run",
    )
    assert_refused(ran, "NaN", "lower learning rate")
    assert not Path("run/summary.json").exists()
    assert all(Weights.load(path).kind == "policy" for path in Path("run").glob("checkpoints/*"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--game", "floh_am_po", "--players", 2], ["nobody ever has a choice"]),
        (["--game", "fliegenshmaus"], ["'fliegenschmaus'"]),
        (["--option", "flys=2"], ["'flies'"]),
        (["--option", "flies"], ["KEY=VALUE"]),
        (["--option", "deck.swater=1"], ["'swatter'"]),
        (["--players", 3, "--option", "players=4"], ["--players is 3"]),
        (["--out", "full/notes.py/run"], ["cannot make the folder"]),
        (["--players", 5], ["from 2 to 4"]),
        (["--steps", "1.5"], ["--steps"]),
        (["--steps", "500.000"], ["500 or 500k"]),
        (["--widths", "1,024"], ["thousands"]),
        (["--init", "full/notes.py:f:path=x"], ["has no weights"]),
        (["--against", "a=random", "--against", "a=greedy"], ["label a twice"]),
        (["--entropy", "nan"], ["--entropy"]),
        (["--widths", "100000"], ["4,096"]),
        (["--games", "1M", "--rollout", 1000], ["limit"]),
        (["--opponent", "heurstic"], ["--opponent", "'heuristic'"]),
        (["--potential", "full/notes.py:f"], ["shape (N, 2)"]),
        (["--potential", "f"], ["FILE.py:FUNCTION"]),
        (["--device", "cuda:99"], ["cuda:99", "cannot be used", "cpu"]),
        (["--out", "full"], ["not empty"]),
        (["--out", "full/notes.py"], ["is a file"]),
        (["--config", "none.toml"], ["cannot read"]),
        (["--config", "full/notes.py"], ["not valid TOML"]),
        (["--resume", "full"], ["no run folder"]),
        (["--against", "greedy=random"], ["label greedy", "yardstick"]),
        (["--cuda-graph", "on"], ["no effect with --device cpu"]),
        (["--muon-by-shape"], ["unknown flag"]),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(command, arguments, words):
    Path("full").mkdir()
    Path("full/notes.py").write_text("def f(positions): return 0")
    before = contents(".")
    assert_refused(command("ppo", *arguments), *words)
    assert contents(".") == before
    assert not Path("runs").exists()


def _table(text, tmp_path, encoding="utf-8"):
    (path := tmp_path / "c.toml").write_bytes(text.encode(encoding))
    return new_config(PPO, read_settings(PPO, settings.read_toml(path), path)).table()


CLEAN = """\
game = "floh_am_po"
steps = 10000000
learning_rate = 0.001
opponent = ["greedy"]
[options]
advanced = true
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("steps", ["1e7", "10_000_000", '"10M"'])
def test_configurations_as_people_type_them(tmp_path, encoding, steps):
    typed = (
        f'\r\nGame = "Floh am Po"\r\nsteps = {steps}\r\n\r\nlearning-rate = 1e-3\r\n'
        'opponent = "Greedy"\r\n'
    )
    assert _table(typed + "[options]\r\nAdvanced = true\r\n", tmp_path, encoding) == _table(
        CLEAN, tmp_path
    )


def test_flags_as_people_type_them(tmp_path):
    words = [
        "--game",
        "FLOH-AM-PO",
        "--steps=10M",
        "--learning_rate",
        "1e-3",
        "--opponent",
        "greedy",
        "--option",
        "advanced=True",
    ]
    assert new_config(PPO, parse_flags(PPOSettings, "ppo", words)).table() == _table(
        CLEAN, tmp_path
    )
    with pytest.raises(UsageError, match="Did you mean 'entropy'"):
        _table("entrpy = 1", tmp_path)


def test_damaged_configurations_give_settings_or_a_usage_error(tmp_path):
    rng, keys, read = (
        np.random.default_rng(0),
        [*vars(PPOSettings()), "options", "format", "options.deck"],
        0,
    )
    values = [
        "1",
        "-1",
        "0.5",
        "nan",
        "true",
        '""',
        '"x"',
        "[]",
        "[1]",
        '[["a"]]',
        "{a=1}",
        "2020-01-01",
        "1e99",
    ]
    for key in keys:
        for value in rng.permutation(values)[:8]:
            with suppress(UsageError):
                assert tomllib.loads(tomli_w.dumps(_table(f"{key} = {value}", tmp_path)))
                read += 1
    assert 0 < read < 8 * len(keys)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_help_documents_every_setting(command, capfd, trainer):
    with pytest.raises(SystemExit):
        command(trainer, "--help")
    text = capfd.readouterr().out
    assert all(
        settings.flag(name) in text
        for name in settings.setting_names(TRAINERS[trainer].load().Settings)
    )


@pytest.mark.parametrize("typed", [".5", "0.50", "+.5", "5e-1", "5.E-1", " 0.5 "])
def test_numbers_as_people_type_them(typed):
    assert parse_flags(PPOSettings, "ppo", ["--gamma", typed, "--steps", ".5M"]) == {
        "gamma": 0.5,
        "steps": 500_000,
    }


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("steps = 500.000", "500 or 500k"),
        ('steps = "1.000"', "1 or 1k"),
        (r'out = "runs\new"', "single quotes"),
    ],
)
def test_a_configuration_that_could_mean_two_things_is_refused(tmp_path, line, complaint):
    with pytest.raises(UsageError, match=complaint):
        _table(line, tmp_path)
    assert _table("gamma = 1.000", tmp_path)["gamma"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_may_come_through_a_pipe(encoding):
    reader, writer = os.pipe()
    os.write(writer, "seed = 7\n".encode(encoding))
    os.close(writer)
    assert settings.read_toml(Path(f"/dev/fd/{reader}")) == {"seed": 7}
    os.close(reader)
