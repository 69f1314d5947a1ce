"""A run's learning curve, as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from envs.support import formats
from training.runs.folder import SCORE
from training.runs.tables import Table


def draw(path: Path, evaluations: Table, title: str, players: int) -> None:
    columns = evaluations.by_column()
    figure = Figure(figsize=(11 if "regret" in columns else 7, 4.2), layout="constrained")
    axes, *others = panels = figure.subplots(1, 1 + ("regret" in columns), squeeze=False)[0]
    for other in others:
        other.plot(columns["steps"], columns["regret"], marker="o", color="black")
        other.set(
            ylabel="regret: score lost in a game against perfect play",
            ylim=(0, 1.1 * np.nanmax(columns["regret"]) or 1),
        )
    for k, name in enumerate(name for name in columns if name.startswith(SCORE)):
        rated = ~np.isnan(columns[name])
        label = f"against {name.removeprefix(SCORE)}"[:60]
        axes.plot(columns["steps"][rated], columns[name][rated], marker="osD^v"[k % 5], label=label)
    axes.axhline(1 / players, color="grey", linestyle="--", linewidth=1, label=f"level (1/{players})")
    axes.set_ylabel("score in sampled games")
    figure.suptitle(title, parse_math=False, wrap=True)
    for each in panels:
        each.set(xlabel="steps", xlim=(0, None))
        each.xaxis.set_major_formatter(EngFormatter(sep=""))
        each.grid(alpha=0.3)
    for text in axes.legend().get_texts():
        text.set_parse_math(False)
    with formats.replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
