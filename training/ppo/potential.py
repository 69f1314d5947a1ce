"""A user's potential function, for reward shaping."""

import numpy as np

from agents import specs
from agents.user_code import describe_failure, load_callable
from envs import Game, records
from envs.kernels import Array


class Potential:
    """`f(positions) -> (N, players)`, with its answers checked."""

    def __init__(self, text: str, game: Game) -> None:
        spec = self.parse(text)
        self._function = load_callable(spec.path or str(spec.module), str(spec.function))
        self._name, self._players = f"--potential {text}", game.num_players

    @staticmethod
    def parse(text: str) -> specs.Spec:
        if ":" not in text or not (spec := specs.parse(text)).function or spec.settings:
            raise ValueError(f"--potential must look like FILE.py:FUNCTION, not {text}")
        return spec

    def __call__(self, positions: Array) -> Array:
        try:
            values = np.asarray(self._function(records.copy(positions)), np.float32)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{self._name} failed with {describe_failure(error)}") from error
        if values.shape != (len(positions), self._players):
            raise ValueError(
                f"{self._name} must return shape (N, {self._players}), not {values.shape} for N = {len(positions)}"
            )
        if not np.isfinite(values).all():
            raise ValueError(f"{self._name} returned NaN or infinity")
        return values
