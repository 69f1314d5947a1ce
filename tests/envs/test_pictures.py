import copy
import pickle
import random
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pygame
import pytest
from gymnasium.utils.passive_env_checker import env_render_passive_checker
from pettingzoo.test import render_test
from PIL import Image

import envs
from envs import UsageError, pictures
from envs.adapters import rendering
from envs.adapters.aec import TurnEnv
from envs.floh_am_po.game import FlohAmPo
from envs.pictures.canvas import Box, Canvas
from envs.support.extras import MissingExtraError

FLIES, DOGS = envs.make_game("fliegenschmaus"), envs.make_game("floh_am_po")
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def no_screen_and_no_pauses(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(pygame.time, "Clock", Mock)


def random_game(game):
    """Return each position with the move that led to it."""
    rng, steps = random.Random(0), [(game.start(), None)]
    while not (position := steps[-1][0]).is_terminal:
        move = rng.choice(
            position.legal_actions() or [outcome for outcome, _ in position.chance_outcomes()]
        )
        steps.append((position.child(move), (position, move)))
    return steps


def changed(game, **keys):
    return game.position(game.start().to_dict() | keys)


def words(position, last=None):
    return [
        node.text
        for node in ElementTree.fromstring(pictures.svg(position, last)).iter(f"{SVG}text")
    ]


def clicks(root, step=""):
    """Click through the targets as a page would. Return the labels on the way to each action."""
    ways = []
    for target in root.iterfind(f"{SVG}g[@data-step='{step}']"):
        assert (target.get("display") == "none") == bool(step)
        assert (
            float(target[0].get("width")) * 360 / float(root.get("width")) >= 44
        )  # A fingertip, on a phone.
        label = target.get("aria-label")
        if "data-action" in target.attrib:
            ways.append((int(target.get("data-action")), [label]))
        elif target.get("data-next"):
            further = clicks(root, target.get("data-next"))
            assert further
            ways += [(action, [label, *labels]) for action, labels in further]
    assert not step or root.find(f"{SVG}g[@data-step='{step}'][@data-next='']") is not None
    return ways


def ways_to_act(position):
    return clicks(ElementTree.fromstring(pictures.svg(position, targets=True)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fliegenschmaus", {"players": 2, "flies": 2}),
        ("fliegenschmaus", {"players": 2, "flies": 1, "endless": True}),
        ("fliegenschmaus", {"players": 4}),
        ("floh_am_po", {"players": 2, "road_tiles": 1}),
        ("floh_am_po", {"players": 3}),
        ("floh_am_po", {"players": 4, "advanced": True, "road_tiles": 100}),
    ],
)
def test_every_position_draws_with_targets_for_exactly_its_legal_actions(name, options):
    sizes = set()
    for position, last in random_game(envs.make_game(name, **options)):
        root = ElementTree.fromstring(pictures.svg(position, last, targets=True, marks=True))
        assert [
            int(mark.get("data-mark")) for mark in root.iterfind(".//*[@data-mark]")
        ] == position.legal_actions()
        sizes.add(root.get("viewBox"))
        assert sorted({action for action, _ in clicks(root)}) == position.legal_actions()
        assert str(position).splitlines()[0] in root.itertext()
        assert not any("id" in node.attrib or node.tag == f"{SVG}style" for node in root.iter())
    assert len(sizes) == 1


def test_clicks_lead_to_the_action_that_they_name():
    swaps = ways_to_act(changed(FLIES, phase="swap", card="brush", deck={}))
    assert [labels for action, labels in swaps if action == 8] == [
        ["swap pad 1 with another", "swap pads 1 and 3"],
        ["swap pad 3 with another", "swap pads 1 and 3"],
    ]
    assert ways_to_act(changed(FLIES, phase="move")) == [
        (28, ["fly from start", "fly from start to pad 1"]),
        (29, ["fly from start", "fly from start to pad 2"]),
    ]
    giving = changed(DOGS, player=1, phase="act", jumping=[1])
    assert ways_to_act(giving) == [
        (1, ["give the orange flea to green and stand still"]),
        (2, ["give the orange flea to red and stand still"]),
    ]
    assert "data-step" not in pictures.svg(giving)


@pytest.mark.parametrize(
    ("position", "change"),
    [
        (FLIES.start(), {"pads": ["red", *[None] * 6], "deck": {"brush": 1}}),
        (FLIES.start(), {"flies": [[3, 1, *[0] * 7], [4, *[0] * 8]]}),
        (FLIES.start(), {"phase": "scent", "card": "scent", "deck": {}}),
        (DOGS.start(), {"tiles": [0, 1, 0]}),
        (DOGS.start(), {"fleas": [0, 1, 2, 0, None, None]}),
        (changed(DOGS, phase="act"), {"jumping": [0]}),
    ],
)
def test_a_change_shows_below_the_headline(position, change):
    other = position.game.position(position.to_dict() | change)
    assert (pictures.pixels(position)[80:] != pictures.pixels(other)[80:]).any()


def test_cards_name_the_players_they_carry():
    def letters(card):
        return [
            word
            for word in words(changed(FLIES, pads=[card, *[None] * 6], deck={"brush": 1}))
            if word in "GB"
        ]

    assert (letters("green+blue"), letters("blue"), letters("swatter")) == (["G", "B"], ["B"], [])


@pytest.mark.parametrize(
    ("before", "move", "news"),
    [
        (FLIES.start(), 10, "red drew a swatter"),
        (
            changed(FLIES, phase="move", pads=["red", *[None] * 6], deck={}),
            28,
            "red flew from start via pad 1 to pad 3",
        ),
        (
            changed(FLIES, phase="move", pads=["swatter", *[None] * 6], deck={}),
            28,
            "red flew from start onto the swatter on pad 1",
        ),
        (DOGS.start(), 0b101000, "red threw pink and slate"),
        (
            changed(DOGS, phase="act", jumping=[0]),
            2,
            "red gave the violet flea to green and stood still",
        ),
    ],
)
def test_the_last_move_is_told(before, move, news):
    assert news in words(before.child(move), (before, move))
    assert news not in words(before.child(move))


def test_a_drawing_without_marks_has_its_targets_outlined(monkeypatch):
    monkeypatch.delattr(DOGS.part("drawing"), "mark")
    giving = changed(DOGS, phase="act", jumping=[0])
    root = ElementTree.fromstring(
        pictures.svg(giving, targets=True, marks=True, trail=[(giving, 1)])
    )
    for action in giving.legal_actions():
        mark, target = (
            root.find(f".//{SVG}g[@data-{key}='{action}']") for key in ("mark", "action")
        )
        assert mark[0].get("x") == target[0].get("x")


def test_an_endless_pile_is_shown_as_such():
    endless = words(envs.make_game("fliegenschmaus", endless=True).start())
    assert set(endless) - set(words(FLIES.start())) == {"∞", "always in the pile of 62"}


def test_a_locked_game_shows_no_winner():
    locked = changed(FLIES, phase="over", pads=["swatter", "swatter", *[None] * 5], deck={})
    assert words(locked)[-1] == "a draw: the game is locked"
    assert "B" not in words(locked)


def test_text_appears_in_the_pixels():
    image = pictures.pixels(FLIES.start())
    assert (image.shape, image.dtype, image.flags.writeable) == ((620, 480, 3), np.uint8, True)
    assert (
        image[20:60, 66:300].max(axis=2) < 80
    ).sum() > 500  # Nothing but the headline's letters is dark there.
    assert pictures.pixels(FLIES.start(), width=240).shape == (310, 240, 3)


def test_a_drawings_words_stay_text():
    odd = '"><b>&'
    canvas = Canvas(100, odd)
    canvas.headline(odd, "", None)
    canvas.target(Box(0, 0, 9, 9), odd, step=odd, next_step=odd)
    root = ElementTree.fromstring(canvas.svg(targets=True))
    assert {
        root.get("aria-label"),
        *(root[-1].get(key) for key in ("aria-label", "data-step", "data-next")),
    } == {odd}
    assert odd in root.itertext()


def test_a_gif_has_each_position_with_its_last_move(tmp_path):
    steps, path = random_game(DOGS)[:4], tmp_path / "game.gif"
    pictures.save_gif((position for position, _ in steps), path, milliseconds=100)
    with Image.open(path) as gif:
        assert gif.n_frames == len(steps)
        for index, (position, last) in enumerate(steps):
            gif.seek(index)
            error = np.abs(np.array(gif.convert("RGB"), int) - pictures.pixels(position, last)).max(
                axis=2
            )
            assert (error > 80).mean() < 0.001
        assert gif.info["duration"] == 400


def test_a_gif_replaces_a_file_only_when_asked(tmp_path):
    path = tmp_path / "game.gif"
    path.write_text("mine")
    with pytest.raises(UsageError, match="overwrite=True"):
        pictures.save_gif([DOGS.start()], path)
    with pytest.raises(UsageError, match="width"):
        pictures.save_gif([DOGS.start()], path, width=0, overwrite=True)
    assert path.read_text() == "mine"
    pictures.save_gif([DOGS.start()], path, overwrite=True)
    assert path.read_bytes().startswith(b"GIF8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: pictures.svg(DOGS), "expected a Position"),
        (lambda path: pictures.svg(DOGS.start(), 3), "last"),
        (lambda path: pictures.svg(DOGS.start(), (DOGS.start(), 3)), "does not lead"),
        (lambda path: pictures.svg(DOGS.start(), trail=[(FLIES.start(), 3)]), "same game"),
        (lambda path: pictures.svg(DOGS.start(), trail=[(DOGS.start(), 0)]), "not possible"),
        (lambda path: pictures.pixels(DOGS.start(), width=10**6), "width"),
        (lambda path: pictures.save_gif([], path), "one or more"),
        (lambda path: pictures.save_gif(DOGS.start(), path), "list of"),
        (lambda path: pictures.save_gif([DOGS.start(), FLIES.start()], path), "one game"),
        (lambda path: pictures.save_gif([DOGS.start()], path, milliseconds=0.5), "milliseconds"),
        (lambda path: pictures.save_gif([DOGS.start()], path / "game.gif"), "folder that exists"),
        (lambda path: TurnEnv(DOGS, render_mode="rgb"), "unknown render_mode 'rgb'.*rgb_array"),
    ],
)
def test_bad_input_is_refused(call, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        call(tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_a_game_without_a_drawing(monkeypatch):
    assert DOGS.start()._repr_svg_() == pictures.svg(DOGS.start())
    assert rendering.render_metadata(DOGS)["render_modes"] == rendering.RENDER_MODES
    monkeypatch.delitem(FlohAmPo.parts, "drawing")
    assert rendering.render_metadata(DOGS)["render_modes"] == ["ansi"]
    assert DOGS.start()._repr_svg_() is None
    with pytest.raises(envs.MissingPartError, match="offers no drawing"):
        TurnEnv(DOGS, render_mode="rgb_array")


@pytest.mark.parametrize(
    ("module", "mode"), [("drawsvg", "rgb_array"), ("resvg_py", "rgb_array"), ("pygame", "human")]
)
def test_a_missing_library_is_named_when_the_env_is_made(module, mode, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"needs {module}.*\[pictures\]"):
        TurnEnv(DOGS, render_mode=mode)
    assert mode not in rendering.render_metadata(DOGS)["render_modes"]
    assert (DOGS.start()._repr_svg_() is None) == (module == "drawsvg")


def test_libraries_load_only_when_they_are_needed():
    script = """
import sys, envs, envs.adapters.aec, envs.pictures
loaded = lambda: sorted({"drawsvg", "resvg_py", "PIL", "matplotlib", "pygame"} & set(sys.modules))
print(loaded())
sys.modules["PIL"] = None
assert envs.make_game("floh_am_po").start()._repr_svg_()
del sys.modules["PIL"]
print(loaded())
"""
    root = Path(envs.__file__).parent.parent
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines() == ["[]", "['drawsvg']"]


@pytest.mark.parametrize("game", [FLIES, DOGS], ids=lambda game: game.name)
def test_pettingzoos_render_test(game):
    render_test(lambda render_mode: TurnEnv(game, render_mode=render_mode))


@pytest.mark.filterwarnings("error::UserWarning")  # The checker only warns.
@pytest.mark.parametrize("mode", rendering.RENDER_MODES)
@pytest.mark.parametrize("name", ["flyflea/Fliegenschmaus-v0", "flyflea/FlohAmPo-v0"])
def test_gymnasiums_render_check(name, mode):
    with gymnasium.make(name, render_mode=mode) as env:
        env.reset(seed=0)
        frame = env_render_passive_checker(env)
        assert isinstance(frame, {"ansi": str, "rgb_array": np.ndarray, "human": type(None)}[mode])


def test_each_copy_of_an_env_has_its_own_window():
    def window(env):
        return env._renderer._window._window

    env = TurnEnv(DOGS, render_mode="human")
    env.reset(seed=0)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    for other in copies:
        other.step(other.position.legal_actions()[0])
    for each in (env, *copies):
        shown = pygame.surfarray.array3d(window(each).get_surface()).swapaxes(0, 1)
        assert (shown == pictures.pixels(each.position)).all()

    pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=window(env)))
    for each in (*copies, env, env):
        each.render()
    assert [window(each) is None for each in (env, *copies)] == [True, False, False]
    for each in (env, *copies):
        each.close()
