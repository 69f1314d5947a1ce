"""Makes what the benchmark ships. A job can be stopped at any time, and goes on when started again.

python -m benchmarks.baselines protocol [TASK...]    # derives each task's start and ceiling
python -m benchmarks.baselines tune [NAME...]        # tries the missing points of the searches
python -m benchmarks.baselines run [NAME...]         # runs the missing or retuned baselines
python -m benchmarks.baselines show                  # makes the manual's tables and pictures
"""

import csv
import itertools
import json
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import training
from benchmarks.speed.report import processor
from envs.support import formats
from training import plots
from training.benchmark import figures, protocol, results, text
from training.benchmark.entries import Entry
from training.benchmark.measures import measure
from training.benchmark.protocol import FLYFLEA_1, SUITES, Suite
from training.benchmark.results import BASELINE
from training.runs.launch import train
from training.runs.listener import Listener
from training.sweep.tables import write_csv

OUT = Path(__file__).with_name("out") / "baselines"
FIRST_SEED = 1000
TUNING_SEED = 2000
TUNING_TASKS = ("two-flies", "three-seats")

ENTRIES: dict[str, dict[str, Any]] = {
    "ppo": {"trainer": "ppo"},
    "td": {"trainer": "td"},
    "alphazero": {"trainer": "alphazero", "agent": {"simulations": 0}},
    "sb3": {"trainer": "sb3"},
    "plain-ppo": {"trainer": "ppo", "optimizer": "adam", "observations": "raw"},
    "mmd": {"trainer": "examples/mmd.py:MMD"},
    "dqn": {"trainer": "examples/dqn.py:DQN"},
}
SEEDS = {
    "flyflea-1": dict.fromkeys(ENTRIES, 10) | {"sb3": 5},
    "classics-1": dict.fromkeys(("ppo", "td", "alphazero", "sb3"), 5),
}
"""The baselines of each suite, with their numbers of seeds."""

_ENTROPIES = [0.035, 0.05, 0.07, 0.1, 0.14]
SEARCHES: dict[str, list[dict[str, list[float]]]] = {
    "plain-ppo": [
        {"learning_rate": [0.005, 0.01, 0.02, 0.04], "entropy": _ENTROPIES},
        {"learning_rate": [0.005, 0.01], "entropy": [0.2, 0.28]},
    ],
    "mmd": [
        {"learning_rate": [0.004, 0.008, 0.016, 0.032], "entropy": _ENTROPIES},
        {"learning_rate": [0.008], "entropy": [0.2, 0.28]},
    ],
    "dqn": [
        {"learning_rate": [0.001, 0.002, 0.004, 0.008], "exploration": [0.0125, 0.025, 0.05, 0.1]},
        {"learning_rate": [0.001, 0.002, 0.004], "exploration": [0.2]},
        {"learning_rate": [0.002], "exploration": [0.4]},
    ],
    # With three settings, a whole grid would be too large. Each part follows the best point so far.
    "sb3": [
        {"learning_rate": [0.0005], "entropy": [0.005, 0.01], "gae_lambda": [0.95]},
        {"learning_rate": [0.002], "entropy": [0.02], "gae_lambda": [0.95, 0.8, 0.5, 0.2, 0.0]},
        {"learning_rate": [0.002], "entropy": [0.05], "gae_lambda": [0.5, 0.2, 0.0]},
        {"learning_rate": [0.002], "entropy": [0.1, 0.2], "gae_lambda": [0.2]},
        {"learning_rate": [0.004], "entropy": [0.05], "gae_lambda": [0.2]},
        {"learning_rate": [0.001], "entropy": [0.02, 0.05, 0.1], "gae_lambda": [0.2, 0.0]},
        {"learning_rate": [0.001], "entropy": [0.2], "gae_lambda": [0.2]},
        {"learning_rate": [0.0005], "entropy": [0.1], "gae_lambda": [0.2]},
    ],
}
"""The grids that are tried for each tuned baseline. The best point must not lie on an edge."""

_TIMES_THE_GAMES = {protocol.REGRET: 50, protocol.SCORE: 10, protocol.NASH_CONV: 0}


def derive(names: Sequence[str]) -> None:
    """Measure each task's start and ceiling on many games, and print them beside the protocol's."""
    tasks = {name: task for suite in SUITES.values() for name, task in suite.tasks.items()}
    for name in names or tasks:
        task = tasks[name]
        games = task.games * _TIMES_THE_GAMES[task.measure]
        start = measure(task, task.start_agent, games, 0)
        ceiling = 0.0
        if task.measure == protocol.SCORE:
            ceiling = measure(task, protocol.BEST_KNOWN, games, 0)
        print(f"{name}: start {start:.5f} ({task.start}), ceiling {ceiling:.5f} ({task.ceiling})")


def _read_record(name: str) -> dict[str, Any]:
    """Return what baselines.json holds of one baseline."""
    return formats.read_json(results.SHIPPED_SETTINGS)["baselines"].get(BASELINE + name, {})


def _write_record(name: str, record: Mapping[str, Any]) -> None:
    content = formats.read_json(results.SHIPPED_SETTINGS)
    content["baselines"][BASELINE + name] = record
    formats.write_whole(results.SHIPPED_SETTINGS, formats.json_text(content))


def closed_in_tuning(entry: Mapping[str, Any]) -> float:
    """Return an entry's mean `closed` on the tuning tasks, with the tuning seed."""
    closed = []
    for name in TUNING_TASKS:
        config = Entry.of(entry).config(FLYFLEA_1.tasks[name]).replace(seed=TUNING_SEED)
        with tempfile.TemporaryDirectory() as folder:
            train(config, Path(folder), False, Listener())
            agent = training.load_run(folder).agent()
            closed.append(training.benchmark_task(name).measure(agent, TUNING_SEED))
    return float(np.mean(closed))


def tune(names: Sequence[str]) -> None:
    """Try each point of the searches that baselines.json lacks."""
    for name in names or SEARCHES:
        for grid in SEARCHES.get(name, ()):
            for values in itertools.product(*grid.values()):
                settings = dict(zip(grid, values, strict=True))
                record = _read_record(name)
                search = record.setdefault("search", [])
                if all(point["settings"] != settings for point in search):
                    closed = closed_in_tuning(ENTRIES[name] | settings)
                    search.append({"settings": settings, "closed": round(closed, 4)})
                    _write_record(name, record)


def tuned_entry(name: str) -> dict[str, Any]:
    """Return a baseline with the best settings of its search, if it has one."""
    if name not in SEARCHES:
        return ENTRIES[name]
    best = max(_read_record(name)["search"], key=lambda point: point["closed"])
    return ENTRIES[name] | best["settings"]


def _ship_rows(source: Path, shipped: Path, label: str, suite: Suite) -> None:
    """Put the lines of a benchmark folder's table in place of a baseline's lines on a suite."""
    lines = [
        line
        for line in csv.DictReader(shipped.read_text().splitlines())
        if line["entry"] != label or line["task"] not in suite.tasks
    ]
    lines += [line | {"entry": label} for line in csv.DictReader(source.read_text().splitlines())]
    lines.sort(key=lambda line: (line["entry"], line["task"], int(line["seed"])))
    # As text, a negative number would be taken for a spreadsheet's formula, and be quoted.
    write_csv(shipped, [{key: _as_number(cell) for key, cell in line.items()} for line in lines])


def _as_number(cell: str) -> object:
    return float(cell) if cell.startswith("-") else cell


def _run_and_ship(name: str, suite: Suite) -> None:
    entry = tuned_entry(name)
    seeds = SEEDS[suite.name][name]
    out = OUT / suite.name / name
    report = training.run_benchmark(
        {name: entry}, seeds=seeds, out=out, suite=suite.name, seed=FIRST_SEED
    )
    if report["entries"][name]["failed"]:
        sys.exit(f"{name} has failed runs, so it is not shipped")
    _ship_rows(out / "results.csv", results.SHIPPED_RESULTS, BASELINE + name, suite)
    _ship_rows(out / "costs.csv", results.SHIPPED_COSTS, BASELINE + name, suite)

    record = _read_record(name)
    if record.get("entry") != entry:  # What was run with other settings must be run again.
        record |= {"entry": entry, "settings": {}, "provenance": {}}
    for task in suite.tasks:
        (run,) = out.glob(f"runs/*_task-{task}-??????/seed-{FIRST_SEED}")
        config = tomllib.loads((run / "config.toml").read_text())
        record["settings"][task] = config | {"trainer": entry["trainer"], "seed": None}
    provenance = json.loads((run / "summary.json").read_text())["provenance"]
    provenance["processor"] = processor()
    provenance["seeds"] = list(range(FIRST_SEED, FIRST_SEED + seeds))
    record["provenance"][suite.name] = provenance
    _write_record(name, record)


def run(names: Sequence[str]) -> None:
    """Run and ship the baselines that are missing or retuned, or else those that are named."""
    for suite in SUITES.values():
        for name in SEEDS[suite.name]:
            record = _read_record(name)
            is_shipped = record.get("entry") == tuned_entry(name)
            is_shipped = is_shipped and suite.name in record["provenance"]
            if name in names or not (names or is_shipped):
                _run_and_ship(name, suite)


def _rows(suite: Suite) -> list[list[str]]:
    """Return the header and then all baselines, with those that look ahead last."""
    report = training.run_benchmark(suite=suite.name)
    (header, *without), (_, *with_looking) = text.tables(suite, report).values()
    rows = [header, *without, *with_looking]
    return [[cell.removeprefix(BASELINE).replace("*", r"\*") for cell in row] for row in rows]


def _markdown(header: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def manual_tables(suite: Suite) -> list[str]:
    """Return the table of the methods that do not look ahead, and that of those that do."""
    header, *rows = _rows(suite)
    with_looking = [row for row in rows if row[0].endswith("*")]
    without = [row for row in rows if row not in with_looking]
    return [_markdown(header, *without), _markdown(header, *with_looking)]


def readme_table() -> str:
    """Return flyflea-1 in short. Only the IQM keeps its interval."""
    rows = []
    for label, iqm, *by_task, seconds, _, _ in _rows(FLYFLEA_1):
        rows.append([label, iqm, *(cell.partition(" (")[0] for cell in by_task), seconds])
    return _markdown(*rows)


def show(_: Sequence[str]) -> None:
    """Print the manual's tables, and draw its pictures."""
    print(readme_table())
    for suite in SUITES.values():
        print("", *manual_tables(suite), sep="\n\n")
    for name, along in (("benchmark", "steps"), ("benchmark-seconds", "seconds")):
        figure = figures.learning_curves(FLYFLEA_1, results.baselines(FLYFLEA_1), along)
        plots.save(figure, Path(f"docs/images/{name}.png"))


if __name__ == "__main__":
    jobs = {"protocol": derive, "tune": tune, "run": run, "show": show}
    jobs[sys.argv[1]](sys.argv[2:])
