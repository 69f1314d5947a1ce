"""`check_game` finds each of a newcomer's slips, and passes sound games."""

from typing import ClassVar

import numpy as np
import pytest

import envs
from tests.tools import ROOT

SLIPS = {
    "unwritten": r"'count': 3.*observe leaves entry 1 \(turn\) unwritten",
    "large": r"'count': [56].*entry 0 \(count\) 1.2?5, outside \[0, 1\] for seat 0",
    "stuck": "'count': 4.*a decision has no legal action",
    "action": "an action must be .* from 0 to 1, not 2",
    "outcome": "'throwing': 1.*an outcome must be .* from 0 to 1, not 2",
    "seat": "'player': 2.*player must be",
    "fault": "'count': 6.*play reaches a position that fault refuses.*the count is too high",
    "merged": "'count': 2.*canonical merges it with .*'count': 1",
    "hidden": r"'bonus': \[1, 0\].*canonical merges it",
    "restless": "canonical changes its own result",
    "read": "'count': 2.*IndexError: index 2 is out of bounds",
}
UNWRITTEN, LARGE, STUCK, ACTION, OUTCOME, SEAT, FAULT, MERGED, HIDDEN, RESTLESS, READ = range(
    len(SLIPS)
)


@envs.rule
def is_chance(s):
    return s.throwing == 1


@envs.rule
def is_over(s):
    return s["winner"] >= 0


@envs.rule
def legal_actions(s, options, legal):
    if options["slip"] != STUCK or s["count"] != 4:
        envs.allow(legal, 0)
        envs.allow(legal, 1 + (options["slip"] == ACTION))


@envs.rule
def act(s, options, action):
    s["throwing"], s["note"] = action, s["count"] * 100 // 50  # The product needs more than a byte.
    if action == 0:
        s["count"] += 1 + s["bonus"][s["count"] if options["slip"] == READ else s["player"]]
        s["winner"] = s["player"] if s["count"] >= 7 else -1
        s["player"] = (s["player"] + 1) % (2 + (options["slip"] == SEAT))


@envs.rule
def count_tickets(s, options):
    return 2 + (options["slip"] == OUTCOME)


@envs.rule
def ticket_outcome(s, options, ticket):
    return (ticket + s["note"]) % count_tickets(s, options)


@envs.rule
def resolve(s, options, outcome):
    s["throwing"], s["bonus"][s["player"]] = 0, outcome * (s["player"] == 0)


@envs.rule
def fault(s, options):
    return int(options["slip"] == FAULT and s["count"] == 6)


@envs.rule
def observe(s, options, observer, out):
    out[0] = s["count"] / (4 if options["slip"] == LARGE else 8)
    if options["slip"] != UNWRITTEN or s["count"] != 3:
        out[1] = s["player"] == observer


@envs.rule
def canonical(s, options):
    s["note"] = s["note"] + 1 if options["slip"] == RESTLESS else 1
    if options["slip"] == MERGED and s["count"] == 2:
        s["count"] = 1
    if options["slip"] == HIDDEN:
        s["bonus"][0] = 0


class Counting(envs.Game):
    """Count to seven, or throw for a bonus that nobody sees."""

    name = "counting"
    parts: ClassVar = dict.fromkeys(("rules", "observation", "canonical"), __name__)
    faults: ClassVar = {1: "the count is too high"}

    def __init__(self, slip=-1):
        start = np.zeros(
            1,
            [
                *((k, "i1") for k in ("player", "winner", "count", "throwing", "note")),
                ("bonus", "i1", 2),
            ],
        )
        start["winner"] = -1
        super().__init__(
            options={"slip": slip},
            players=2,
            start=start,
            settings=np.array([(slip,)], [("slip", "i1")]),
            action_names=["count", "throw"],
            outcome_names=["none", "bonus"],
            observation_names=["count", "turn"],
        )


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_named_with_its_position(slip):
    with pytest.raises(envs.UsageError, match=SLIPS[slip]):
        envs.check_game(Counting(list(SLIPS).index(slip)))


@pytest.mark.parametrize(
    "name", ["fliegenschmaus", "floh_am_po", f"{ROOT}/tests/envs/outside_pig.py:Pig", None]
)
def test_a_sound_game_passes(name):
    envs.check_game(envs.make_game(name) if name else Counting(), moves=300)


def test_a_helper_that_is_no_rule_is_named(monkeypatch):
    monkeypatch.setitem(globals(), "fault", envs.rule(lambda s, options: _plain(s)))
    with pytest.raises(envs.UsageError, match=r"does not compile.*'_plain'"):
        envs.check_game(Counting())


def _plain(s):
    return 0


def test_it_takes_a_game():
    with pytest.raises(envs.UsageError, match="expected a game"):
        envs.check_game("pig")
