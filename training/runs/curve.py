"""A run's learning curve, as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from envs.support import formats
from training.runs.folder import SCORE
from training.runs.tables import Table


def draw(path: Path, evaluations: Table, title: str, players: int) -> None:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, columns = figure.subplots(), evaluations.by_column()
    for k, name in enumerate(name for name in columns if name.startswith(SCORE)):
        rated = ~np.isnan(columns[name])
        label = f"against {name.removeprefix(SCORE)}"[:60]
        axes.plot(columns["steps"][rated], columns[name][rated], marker="osD^v"[k % 5], label=label)
    axes.axhline(1 / players, color="grey", linestyle="--", linewidth=1, label=f"level (1/{players})")
    axes.set(xlabel="steps", ylabel="score in sampled games", xlim=(0, None))
    axes.set_title(title, parse_math=False, wrap=True)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    for text in axes.legend().get_texts():
        text.set_parse_math(False)
    with formats.replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110)
