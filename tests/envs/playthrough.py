"""One seeded game as text.

After a change that is meant, and a new version, run `python -m tests.envs.playthrough`.
"""

import json
from pathlib import Path

import numpy as np

import envs
from tests.envs.variants import make

FOLDER = Path(__file__).parent / "playthroughs"
RECORDED = ("flies2-walls", "flies3-one-fly", "flies4", "fleas3-advanced", "fleas4", "pig2-short")


def playthrough(variant):
    """List every action with a checksum of the observation, and every 30th position in full."""
    game = make(variant)
    batch = envs.Batch(game, 2, seed=2)
    step, lines, number = batch.reset(), [f"{game!r} version {game.version}"], 0
    while not step.terminated[1]:
        position, actions, seen = (
            game.unpack(batch.positions[1]),
            batch.random_actions(),
            step.observation[1],
        )
        if number % 30 == 2:
            entries = " ".join(f"{entry:.3g}" for entry in seen)
            lines += [
                "",
                str(position),
                json.dumps(position.to_dict()),
                f"observation {entries}",
                "",
            ]
        checksum = round(float(seen.astype(float) @ np.arange(1, len(seen) + 1)), 3)
        action = f"{actions[1]} ({game.action_name(actions[1])})"
        lines.append(
            f"seat {position.player} sees {checksum}, plays {action} of {step.action_mask[1].sum()}"
        )
        step, number = batch.step(actions), number + 1
    lines += ["", str(game.unpack(batch.final_positions[1])), f"rewards {step.rewards[1].round(3)}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for name in RECORDED:
        (FOLDER / f"{name}.txt").write_text(playthrough(name))
