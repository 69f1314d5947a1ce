"""What the benchmarks share: positions to measure on, the arena's results, and Markdown tables."""

import contextlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import agents
import envs
from envs.support import Array
from training.arena.command import main as arena


def games_under_way(game: envs.Game, spec: str, size: int) -> envs.Batch:
    """Return a batch in which an agent has played itself until the games are at all stages."""
    player = agents.make(spec, game)
    batch = envs.Batch(game, size)
    batch.reset()
    for _ in range(300):
        batch.step(player.act(batch.positions))
    return batch


def with_a_choice(game: envs.Game, positions: Array, size: int) -> Array:
    """Return the first `size` of some positions in which more than one action is legal."""
    has_choice = game.action_masks(positions).sum(axis=1) > 1
    return positions[has_choice][:size]


def arena_matches(*arguments: object) -> list[dict[str, Any]]:
    """Run the arena's command without its table, and return the matches of its JSON."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        results = Path(folder, "results.json")
        arena([*map(str, arguments), "--json", str(results)])
        return json.loads(results.read_text())["matches"]


def two_digits(number: float) -> str:
    """Return a pace with two significant digits, as in 12,000."""
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.0f}"


def print_row(*cells: str) -> None:
    """Print a row of a Markdown table at once, since the next may take minutes."""
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*names: str) -> None:
    """Begin a Markdown table."""
    print_row(*names)
    print("|---" * len(names) + "|")
