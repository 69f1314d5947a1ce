"""Generalised advantage estimation for seats that take turns, and may move twice in a row."""

import functools
import sys
from typing import Any

import numpy as np

from envs.batch.devices import HOST, ArrayOrTensor, Device, DeviceArray, shared_device
from envs.engine.per_game import Column, Update, per_game
from envs.support import UsageError, checks


@per_game()
def _estimate(
    i: int,
    players: Column,
    rewards: Column,
    values: Column,
    terminated: Column,
    truncated: Column,
    final_values: Column,
    gamma: float,
    lam: float,
    next_values: Update,
    next_advantages: Update,
    collected: Update,
    advantages: Column,
    has_target: Column,
) -> bool:
    """Compute the advantages of game `i`, in a backward pass over its steps.

    For each seat, `next_values` and `next_advantages` are those of its next decision, and
    `collected` is what it is paid until then. `final_values` is empty if the caller gave none.
    """
    seats = rewards.shape[2]
    for t in range(len(players) - 1, -1, -1):
        for seat in range(seats):
            if terminated[t, i] or truncated[t, i]:
                if terminated[t, i]:
                    next_values[i, seat] = 0
                else:
                    next_values[i, seat] = final_values[t, i, seat] if len(final_values) else np.nan
                next_advantages[i, seat] = 0
                collected[i, seat] = 0
            collected[i, seat] += rewards[t, i, seat]

        player = players[t, i]
        if not 0 <= player < seats:  # The caller cannot check this inside a CUDA graph.
            advantages[t, i] = np.nan
            has_target[t, i] = False
            continue
        advantage = 0.0
        has_target[t, i] = not np.isnan(next_values[i, player])
        if has_target[t, i]:
            # This is GAE's recursion, delta + gamma * lam * next advantage, regrouped.
            onward = next_values[i, player] + lam * next_advantages[i, player]
            advantage = collected[i, player] + gamma * onward - values[t, i]
        advantages[t, i] = advantage
        next_values[i, player] = values[t, i]
        next_advantages[i, player] = advantage
        collected[i, player] = 0
    return True


def _device_of(*arguments: Any) -> Device:
    """Return the device of the tensors among some arguments, or the host if there are none."""
    places = {value.device for value in arguments if checks.is_tensor(value)}
    if len(places) > 1:
        names = " and ".join(sorted(map(str, places)))
        raise UsageError(f"the tensors must be on one device, not on {names}")
    return shared_device(places.pop()) if places else HOST


def _converted(
    device: Device, values: Any, what: str, dtype: str, shape: tuple[int, ...] | None
) -> DeviceArray:
    """Return an argument as the kernel takes it on `device`, if it has this shape."""
    if device.is_host or not checks.is_tensor(values):
        values = checks.array(values, what)
    if shape is not None and tuple(values.shape) != shape:
        raise UsageError(
            f"{what} must have shape {shape} to go with rewards, not {tuple(values.shape)}"
        )
    if dtype == "int64" and "int" not in str(values.dtype) and all(values.shape):
        raise UsageError(f"{what} must be integers, not {values.dtype}")
    if checks.is_tensor(values):
        return device.from_tensor(values.to(getattr(sys.modules["torch"], dtype)))
    return device.from_host(np.require(checks.array(values, what, dtype), requirements=["C", "W"]))


def advantages(
    players: ArrayOrTensor,
    rewards: ArrayOrTensor,
    values: ArrayOrTensor,
    terminated: ArrayOrTensor,
    truncated: ArrayOrTensor,
    last_values: ArrayOrTensor | None = None,
    final_values: ArrayOrTensor | None = None,
    gamma: float = 1.0,
    lam: float = 0.95,
    return_mask: bool = False,
) -> ArrayOrTensor:
    """Return generalised advantage estimates (Schulman et al., 2016) for T steps of N games.

    A seat's transition runs from its decision to its own next one, or to the end, and collects all
    that the seat is paid on the way. No sign is ever flipped. Where the value to bootstrap from is
    NaN or is not given, the seat's last decision has no target, and gets an advantage of zero.

    Args:
        players: (T, N), the seat that acted at each step.
        rewards: (T, N, seats), what each seat was paid by that step.
        values: (T, N), the acting seat's expected reward, before it acted.
        terminated: (T, N), whether that step ended the game by the rules.
        truncated: (T, N), whether that step cut the game off.
        last_values: (N, seats), each seat's expected reward after the rollout's last step.
        final_values: (T, N, seats), the same for the position that a game was cut off in. It is
            read only where `truncated` is true.
        gamma: The discount for each transition.
        lam: GAE's lambda, for each transition. 0 trusts the values, and 1 only the rewards.
        return_mask: Whether to say which decisions have a target.

    Returns:
        (T, N) float32. Add `values` to get the value targets. If any argument is a torch tensor,
        this is one too, on the same device. With `return_mask`, the result is a pair of that and a
        (T, N) bool mask, which is false where a decision has no target.

    Raises:
        UsageError: If the shapes do not fit, or a player is no seat.
    """
    device = _device_of(players, rewards, values, terminated, truncated, last_values, final_values)
    convert = functools.partial(_converted, device)
    rewards = convert(rewards, "rewards", "float64", None)
    if rewards.ndim != 3:
        raise UsageError(f"rewards must have shape (T, N, seats), not {tuple(rewards.shape)}")
    steps, games, seats = rewards.shape
    players = convert(players, "players", "int64", (steps, games))
    if not device.is_capturing() and ((players < 0) | (players >= seats)).any():
        raise UsageError(f"players must be integers from 0 to {seats - 1}")

    next_values = device.zeros((games, seats), np.float64)
    if last_values is None:
        next_values += np.nan
    else:
        next_values += convert(last_values, "last_values", "float64", (games, seats))
    if final_values is None:
        final_values = device.empty((0, games, seats), np.float64)
    else:
        final_values = convert(final_values, "final_values", "float64", (steps, games, seats))
    result = device.empty((steps, games), np.float32)
    has_target = device.empty((steps, games), np.bool_)
    device.run(
        _estimate,
        None,  # The kernel needs no game's rules.
        games,
        players,
        rewards,
        convert(values, "values", "float64", (steps, games)),
        convert(terminated, "terminated", "bool", (steps, games)),
        convert(truncated, "truncated", "bool", (steps, games)),
        final_values,
        checks.real_number(gamma, "gamma", 0, 1),
        checks.real_number(lam, "lam", 0, 1),
        next_values,
        device.zeros((games, seats), np.float64),  # next_advantages
        device.zeros((games, seats), np.float64),  # collected
        result,
        has_target,
    )
    if checks.boolean(return_mask, "return_mask"):
        return device.hand_out(result), device.hand_out(has_target)
    return device.hand_out(result)
