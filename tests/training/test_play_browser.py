"""The page in the system's Chromium."""

import contextlib
import json
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

import envs
import training
from examples.third_game import Pig
from training.evaluation.records import GameRecord
from training.play import server
from training.play.lobby import Lobby

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the PATH")

OFFLINE = "gpu", "quic", "background-networking", "component-update", "sync"
FLIES = envs.make_game("fliegenschmaus", flies=1)
DOGS = envs.make_game("floh_am_po", road_tiles=4)
MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 120_000  # Milliseconds. The server may have to compile first.
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in OFFLINE)]
        with playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as browser:
            yield browser


@pytest.fixture
def visit(browser):
    """Serve a lobby and open its page. The page must raise nothing, and ask for nothing from elsewhere."""
    faults = []
    with contextlib.ExitStack() as stack:

        def visit(lobby, width=1280):
            listener = stack.enter_context(server.listen(0))
            address, running = f"http://127.0.0.1:{listener.getsockname()[1]}/", server.make_server(lobby)
            (thread := threading.Thread(target=running.run, args=[[listener]])).start()
            stack.callback(thread.join)
            stack.callback(setattr, running, "should_exit", True)
            context = stack.enter_context(browser.new_context(viewport={"width": width, "height": 800}))
            context.set_default_timeout(PATIENCE)
            context.add_init_script("if (location.port) localStorage.setItem('pace', '0')")
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("request", lambda request: address in request.url or faults.append(request.url))
            context.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page = context.new_page()
            page.goto(address)
            return page

        yield visit
    assert not faults


def waits_for_person(page):
    """Wait until a person has to move or the game is over, and say which."""
    page.wait_for_selector("body[aria-busy=false] :is(#actions button, #analyse.primary)", state="attached")
    return page.locator("#actions button").count() > 0


def click_an_action(page):
    target = page.locator('.target[data-step=""]').last
    step = target.get_attribute("data-next")
    target.click()
    if step:
        page.locator(f'.target[data-step="{step}"][data-action]').last.click()


def log(page):
    waits_for_person(page)
    return page.locator("#log li").all_inner_texts()


@pytest.mark.parametrize(("game", "kind", "width"), [(FLIES, "estimated", 1280), (DOGS, "exact", 360)])
def test_a_whole_game_by_clicking_and_its_analysis(visit, tmp_path, game, kind, width):
    page = visit(Lobby(game, ["heuristic"], seed=1), width)
    clicks = 0
    while waits_for_person(page):
        click_an_action(page)
        clicks += 1
    expect(page.locator("#status")).to_contain_text("wins")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path := tmp_path / "game.jsonl")
    analysis = training.analyse(path)
    assert analysis.positions[-1].is_terminal
    assert sum(decision.seat == 0 for decision in analysis.decisions) == clicks > 1

    page.click("#analyse")
    expect(page.locator("#kind")).to_have_text(kind)
    expect(page.locator("#chart polyline")).to_have_count(game.num_players)
    expect(page.locator("#split tr").nth(1)).to_contain_text(f"{100 * analysis.start[0]:.1f}%")
    expect(page.locator("#mistakes button")).to_have_count(min(5, len(analysis.mistakes())))
    decision = max(analysis.decisions, key=lambda decision: len(decision.ranking))
    page.fill("#cursor", str(decision.number))
    expect(page.locator("#ranking li")).to_have_count(len(decision.ranking))
    expect(page.locator("#ranking .played")).to_contain_text(game.action_name(decision.action))
    expect(page.locator("#board svg")).to_have_attribute(
        "aria-label", str(analysis.positions[decision.number]).replace("\n", " ")
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_keyboard_hint_undo_and_a_reload(visit):
    page = visit(Lobby(FLIES, ["heuristic"], seed=1))
    start = log(page)
    page.keyboard.press("h")
    best = page.locator("#actions button .grow").first.inner_text()
    page.keyboard.press("Enter")
    if log(page) == start:  # It takes two clicks.
        page.locator('.suggested[display="inline"]').first.press("Enter")
    assert log(page)[-len(start) - 1].endswith(best)
    page.keyboard.press("u")
    assert log(page) == start
    page.reload()
    assert log(page) == start
    page.keyboard.press("ArrowRight")
    expect(page.locator(".target").first).to_be_focused()


def test_watching_with_undo_and_single_moves(visit):
    page = visit(Lobby(DOGS, ["random", "greedy", "heuristic"], seed=1))
    whole = log(page)
    page.click("#undo")
    expect(page.locator("#status")).to_contain_text("paused")
    page.click("#undo")
    expect(page.locator("#log li")).not_to_have_count(len(whole) - 1)
    count = page.locator("#log li").count()
    page.click("#step")
    expect(page.locator("#log li")).to_have_count(count + 1)
    page.get_by_role("button", name="Go on").click()
    assert log(page) == whole


def test_clicks_that_do_not_count_say_why(visit):
    page = visit(Lobby(DOGS, ["human"] * 3, seed=1))
    start = log(page)
    page.locator("#board svg").click(position={"x": 200, "y": 30})
    expect(page.locator("#message")).to_contain_text("no legal choice")
    other = page.context.new_page()
    other.goto(page.url)
    untouched = log(other)

    page.locator(".target").first.dblclick(delay=100)
    expect(page.locator("#message")).to_contain_text("double click")
    assert sum("chance" not in line for line in log(page)) == 1
    page.click("#undo")
    assert log(page) == start

    key = page.evaluate("sessionStorage.getItem('table')")  # As if a copy of the tab had moved.
    state = page.request.get(path := f"{page.url}api/tables/{key}").json()
    page.request.post(f"{path}/play", data={"revision": state["revision"], "action": state["actions"][0]["action"]})
    page.locator(".target").first.click()
    expect(page.locator("#message")).to_contain_text("earlier position")
    assert sum("chance" not in line for line in log(page)) == 1
    other.reload()
    assert log(other) == untouched


def test_an_agent_fails_and_a_game_without_a_drawing_follows(visit, tmp_path):
    (code := tmp_path / "bad.py").write_text(
        f"class Bad:\n def __init__(s, *_): pass\n def act(s, p): raise OSError({MARKUP!r})"
    )
    page = visit(Lobby(FLIES, [f"bad={code}:Bad", "human"], seed=1))
    expect(page.locator("#message")).to_contain_text(f"bad (seat 0) failed with OSError: {MARKUP}")

    page.click("#new")
    page.select_option("#game", Pig.name)
    page.locator("#lineup select").first.select_option("expert")
    page.click("#start")
    expect(page.locator("#setup-error")).to_contain_text("No shipped value network")
    page.locator("#lineup select").first.select_option("random")
    page.click("#start")
    expect(page.locator("#board pre")).to_contain_text("banks")
    before = log(page)
    page.get_by_role("button", name="throw").click()
    assert log(page)[-len(before) - 1].endswith("throw")
    page.click("#analyse")
    expect(page.locator("#source")).to_contain_text("There is no analysis")


def test_a_replay_opens_as_its_analysis_and_labels_stay_text(visit):
    result = training.play_games(DOGS, ["random"] * 3, 1, record=True)
    record = GameRecord(DOGS, 0, [MARKUP, "\ud800", "c"], result.moves[0], result.rewards[0].tolist(), False)
    page = visit(Lobby(DOGS, record=record))
    expect(page.locator("#split")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    page.fill("#cursor", "0")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#moment")).to_contain_text("Move 1")
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert json.loads(download.value.path().read_text()) == json.loads(record.line())
