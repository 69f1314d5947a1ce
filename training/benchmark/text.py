"""The benchmark's report in words and tables, for the terminal and for report.md."""

import re
from collections.abc import Mapping
from typing import Any

from envs.support import plain
from training.benchmark.protocol import HEURISTIC, Suite
from training.benchmark.report import Report
from training.benchmark.results import BASELINE

Rows = list[list[str]]
"""The cells of a table. The first row names the columns."""
_EntryFigures = Mapping[str, Any]

_KINDS = {False: "methods that do not look ahead", True: "methods that look ahead"}
_ENOUGH_SEEDS = 5


def marked(label: str, entry: _EntryFigures) -> str:
    """Return an entry's label, with a star if it looks ahead."""
    return f"{label} *" if entry["looks_ahead"] else label


def _with_interval(centre: float, ends: Mapping[str, Any]) -> str:
    if ends["low"] is None:
        return f"{centre:z.2f}"
    return f"{centre:z.2f} ({ends['low']:z.2f}, {ends['high']:z.2f})"


def _ranking_row(label: str, entry: _EntryFigures) -> list[str]:
    seconds = f"{entry['seconds']:,.0f}"
    if entry["wall_time"]:
        seconds += " (wall time)"
    seeds = str(entry["seeds"])
    if entry["failed"]:
        seeds += f" ({entry['failed']} of {entry['seeds'] * len(entry['tasks'])} runs failed)"
    return [
        marked(label, entry),
        _with_interval(entry["iqm"], entry),
        *(_with_interval(figures["mean"], figures) for figures in entry["tasks"].values()),
        seconds,
        "" if entry["play_seconds"] is None else f"{entry['play_seconds']:,.1f}",
        seeds,
    ]


def tables(suite: Suite, report: Report) -> dict[str, Rows]:
    """Return the tables by their headings. Methods that look ahead are ranked apart."""
    ranked = dict(sorted(report["entries"].items(), key=lambda item: -item[1]["iqm"]))
    found = {}
    header = ["entry", "IQM", *suite.tasks, "seconds", "play seconds", "seeds"]
    for looks_ahead, kind in _KINDS.items():
        labels = [label for label in ranked if ranked[label]["looks_ahead"] == looks_ahead]
        if labels:
            rows = [_ranking_row(label, ranked[label]) for label in labels]
            found[f"{suite.title}: the share closed by {kind}"] = [header, *rows]

    baselines = [label for label in ranked if label.startswith(BASELINE)]
    rows = [
        [marked(label, entry), *(f"{entry['beats'][rival]:.2f}" for rival in baselines)]
        for label, entry in ranked.items()
        if label not in baselines
    ]
    if baselines and rows:
        header = ["entry", *(marked(label, ranked[label]) for label in baselines)]
        found[f"{suite.title}: the probability that a run beats a baseline's"] = [header, *rows]
    return found


def notes(suite: Suite, report: Report) -> list[str]:
    """Return the sentences that explain the tables, and say what has gone wrong."""
    entries = report["entries"]
    task = next(iter(suite.tasks.values()))
    found = [f"The share closed is 0 for the agent {task.start_agent}, and 1 at the ceiling."]
    if task.start_agent != HEURISTIC:
        found.append(
            f"It starts from {task.start_agent}, because {suite.name} has no heuristic, or one "
            "that is already perfect."
        )
    if not suite.is_shipped:
        found.append(
            f"The measure is {task.measure}, which is {task.start:.4f} for {task.start_agent}."
        )
    found += [
        "IQM is the interquartile mean over tasks and seeds, and a task's column is the mean over "
        "seeds. Brackets hold 95% intervals.",
        "seconds is a run's processor time in training, and play seconds is its agent's for a "
        "million decisions.",
    ]
    if suite.is_shipped:
        found.append("The baselines were timed on another machine.")
    if any(entry["wall_time"] for entry in entries.values()):
        found.append("On a GPU, seconds is wall time, and is marked so.")
    if any(entry["looks_ahead"] for entry in entries.values()):
        found.append("* marks a method that was seen to ask the rules what its moves lead to.")
    if any(entry["seeds"] < _ENOUGH_SEEDS for entry in entries.values()):
        found.append("Report five seeds or more, as fewer give rough intervals.")

    for label, entry in entries.items():
        if entry["uncounted"] and not label.startswith(BASELINE):
            found.append(
                f"The benchmark did not watch {entry['uncounted']} of the runs of {label} train, "
                "so their own count of steps is taken on trust."
            )
        for failure in entry["failures"]:
            where = f"on {failure['task']} with seed {failure['seed']}"
            found.append(f"{label} failed {where}: {failure['reason']}")
    if any(entry["failed"] for entry in entries.values()):
        found.append(
            "A failed run is scored as if it had not trained. The intervals of such an entry reach "
            "no further than its best and its worst run."
        )
    return found


def _escaped(text: str) -> str:
    """Return text in which Markdown sees no markup, links or mentions."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!@:])", r"\\\1", plain(text))


def markdown(suite: Suite, report: Report) -> str:
    """Return the content of report.md."""
    parts = []
    for heading, (header, *rows) in tables(suite, report).items():
        rule = ["---"] * len(header)
        lines = [f"| {' | '.join(map(_escaped, row))} |" for row in (header, rule, *rows)]
        parts += [f"## {_escaped(heading)}", "\n".join(lines)]
    parts.append("\n".join(f"- {_escaped(note)}" for note in notes(suite, report)))
    return "\n\n".join(parts) + "\n"
