"""Any drift in rules, observations, notation or seeds shows here as a diff."""

import pytest

from tests.envs.playthrough import FOLDER, RECORDED, playthrough


@pytest.mark.parametrize("variant", RECORDED)
def test_a_seeded_game_is_as_recorded(variant):
    assert playthrough(variant) == (FOLDER / f"{variant}.txt").read_text()
