"""Masked policies in tensors: their log-probabilities, and actions drawn from them."""

import numpy as np
import torch
from torch import Tensor

from envs.batch.devices import shared_device
from envs.engine import rule
from envs.engine.per_game import Read, Row, Scratch, per_game

_ILLEGAL = -60.0
"""An illegal action's logit, relative to the best legal one. It masks as well as -1e8 does, and
torch computes its exponential 14 times as fast."""
_SQUARINGS = 7
_TERMS = 7


def masked_log_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Return log-probabilities (N, A), which are -60 or less where the bool `masks` are false."""
    # On the CPU, arithmetic is far quicker than torch.where or masked_fill.
    legal = masks.view(torch.uint8).float()
    illegal = 1 - legal
    # This is `where(masks, logits, -1e30)`.
    legal_logits = torch.add(logits.detach(), illegal, alpha=-1e30)
    best = legal_logits.amax(dim=1, keepdim=True)
    # This is `where(masks, logits - best, _ILLEGAL)`.
    masked_logits = torch.addcmul(illegal * _ILLEGAL, logits - best, legal)
    return masked_logits.log_softmax(dim=1)


@rule
def _exp(x: float) -> float:
    """Return exp(x) for an x of at most 0, to six digits. A GPU's kernels have no maths library."""
    # This sums the Taylor series for a small fraction of x, and then squares that repeatedly.
    small = max(x, _ILLEGAL) / 2**_SQUARINGS
    result = 1.0
    for term in range(_TERMS, 0, -1):
        result = 1 + result * small * (1 / term)
    for _ in range(_SQUARINGS):
        result *= result
    return result


@per_game()
def _sample(
    i: int,
    logits: Read,
    masks: Read,
    draws: Row,
    legal: Scratch,
    weights: Scratch,
    probabilities: Row,
    actions: Row,
) -> bool:
    """Draw from the softmax of the legal actions' logits. Even NaN gives a legal action.

    It reads row `i` of `logits`, `masks` and `draws`, and writes that of `probabilities` and
    `actions`. The annotations tell a GPU how to move each array: see `per_game.Use`.
    """
    # List the legal actions without a branch: an illegal one is overwritten by the next.
    count = 0
    for action in range(masks.shape[1]):
        legal[i, np.uint64(count)] = action
        count += masks[i, action]

    best = np.float32(-np.inf)
    for k in range(count):
        best = max(best, logits[i, legal[i, k]])
    total = 0.0
    for k in range(count):
        weights[i, k] = _exp(logits[i, legal[i, k]] - best)
        total += weights[i, k]

    # Count the actions whose cumulative weight lies below the draw.
    rest = draws[i] * total
    chosen = 0
    for k in range(count - 1):
        rest -= weights[i, k]
        chosen += rest >= 0
    actions[i] = legal[i, chosen]
    probabilities[i] = weights[i, chosen] / total
    return True


def sample_actions(logits: Tensor, masks: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Draw an action for each of N decisions from a masked softmax, in one pass.

    Args:
        logits: (N, A or more) float32. Those past the first A are ignored.
        masks: (N, A) bool, the legal actions.
        draws: (N,) float32, uniform from 0 to 1.

    Returns:
        The actions (N,), and the probability (N,) that each had.
    """
    device = shared_device(logits.device)
    legal = device.empty(masks.shape, np.uint32)
    weights = device.empty(masks.shape, np.float32)
    probabilities = device.empty(draws.shape, np.float32)
    actions = device.empty(draws.shape, np.int64)
    inputs = map(device.from_tensor, (logits, masks, draws))
    device.run(_sample, None, len(draws), *inputs, legal, weights, probabilities, actions)
    return device.hand_out(actions), device.hand_out(probabilities)
