"""Games by name, their options, and games from outside the package."""

import pytest

import envs
from envs import UsageError
from tests.envs.outside_pig import Pig


def test_options_hold_every_default():
    defaults = {"players": 3, "advanced": False, "road_tiles": 14, "start_fleas": [0, 1, 2]}
    assert envs.make_game("floh_am_po").options == defaults
    options = envs.make_game("fliegenschmaus").options
    assert (options["players"], options["flies"], sum(options["deck"].values())) == (2, 4, 62)


@pytest.mark.parametrize("name", ["Floh am Po", "floh-am-po", "FlohAmPo", " FLOH_AM_PO "])
def test_names_are_read_as_people_type_them(name):
    assert envs.make_game(name, **{"Road-Tiles": 5}) == envs.make_game("floh_am_po", road_tiles=5)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("fliegenschmauss", {}, "Did you mean 'fliegenschmaus'.*floh_am_po"),
        (None, {}, "unknown game None"),
        (["pig"], {}, "unknown game"),
        ("fliegenschmaus", {"player": 3}, "Did you mean 'players'.*flies, deck"),
        ("fliegenschmaus", {"players": 5}, "players must be a whole number from 2 to 4, not 5"),
        ("fliegenschmaus", {"players": "3"}, "players must be"),
        ("fliegenschmaus", {"players": 3, "Players": 2}, "given twice"),
        ("fliegenschmaus", {"flies": 0}, "flies must be .* from 1 to 4"),
        ("fliegenschmaus", {"flies": True}, "flies must be"),
        ("fliegenschmaus", {"deck": [1]}, "mapping"),
        ("fliegenschmaus", {"deck": {"purple": 1}}, "unknown card.*swatter"),
        ("fliegenschmaus", {"deck": {"red": 100}}, "from 0 to 99"),
        ("fliegenschmaus", {"deck": {"red": 99, "green": 99, "blue": 6}}, "from 0 to 250, not 251"),
        ("floh_am_po", {"players": 1}, "from 2 to 4"),
        ("floh_am_po", {"advanced": "false"}, "true or false"),
        ("floh_am_po", {"road_tiles": 101}, "from 1 to 100"),
        ("floh_am_po", {"start_fleas": [0, 1]}, "list of 3"),
        ("floh_am_po", {"start_fleas": [0, 1, 6]}, "from 0 to 5"),
        ("floh_am_po", {"start_fleas": [0, 1, 1]}, "different colour"),
        ("pig", {"goal": 20}, "unknown pig option.*target"),
        ("pig", {"target": 5}, "from 10 to 100"),
    ],
)
def test_a_bad_name_or_option_says_what_is_allowed(name, options, cause):
    with pytest.raises(UsageError, match=cause):
        envs.make_game(name, **options)


@pytest.mark.parametrize(
    ("name", "factory", "cause"),
    [("Floh am Po", Pig, "taken"), ("", Pig, "a word"), ("hog", "Pig", "callable")],
)
def test_a_bad_registration_changes_nothing(name, factory, cause):
    before = envs.game_names()
    with pytest.raises(UsageError, match=cause):
        envs.register_game(name, factory)
    assert envs.game_names() == before


def test_a_game_may_be_registered_again():
    envs.register_game("pig", Pig)
    assert envs.game_names().count("pig") == 1


def test_a_missing_part_is_named():
    with pytest.raises(envs.MissingPartError, match="pig offers no drawing"):
        Pig().part("drawing")
