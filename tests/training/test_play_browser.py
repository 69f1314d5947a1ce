"""The page in a browser. All tests share one server, and each browser's one tab."""

import itertools
import json
import re
import threading
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

import envs
import training
from envs.pictures.style import ALARM
from tests.envs.outside_pig import Pig
from tests.envs.variants import only
from tests.training.browsers import browser  # noqa: F401
from training.evaluation.records import GameRecord, find_record
from training.play import server, solving
from training.play.guide import Guide
from training.play.live_game import LiveGame
from training.play.lobby import Lobby

FLIES = envs.make_game("fliegenschmaus", flies=1)
FOUR_FLIES = envs.make_game("fliegenschmaus")
DOGS = envs.make_game("floh_am_po", road_tiles=4)
RED, GREEN, SWATTER, BRUSH = 0, 2, 10, 11
OPENING = [GREEN, 6, 29]  # Red puts a green card on pad 7, and flies to pad 2.
MARKUP = "<img src=x onerror=alert(1)>"
# Each visit begins with the storage that its address gives. A reload has the same address, and
# keeps what there is.
STORAGE_FROM_ADDRESS = """if (location.search && sessionStorage.address !== location.search) {
    for (const storage of [sessionStorage, localStorage]) storage.clear();
    Object.assign(localStorage, Object.fromEntries(new URLSearchParams(location.search)));
    sessionStorage.address = location.search;
}"""
VISITS = itertools.count()
DESKTOP = (1280, 800)
TABLET = (768, 1024)
PHONE = (390, 720)
PHONE_ON_ITS_SIDE = (667, 375)
LESSONS = {
    f"guide {game.name} {lesson[0]}": "seen"
    for game in (FLIES, DOGS)
    for lesson in Guide(game).lessons(game)
}
PATIENCE = 120_000  # Milliseconds. The server may have to compile first.
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def site():
    """Serve whichever app a test puts in `site.app`."""
    site = SimpleNamespace(app=None)

    async def app(scope, receive, send):
        await site.app(scope, receive, send)

    with server.listen(0) as listener:
        site.address, running = (
            f"http://127.0.0.1:{listener.getsockname()[1]}/",
            server.make_server(app),
        )
        thread = threading.Thread(target=running.run, args=[[listener]], daemon=True)
        thread.start()
        yield site
        running.should_exit = True
        thread.join(PATIENCE / 1000)
        assert not thread.is_alive()


@pytest.fixture(scope="module")
def tab(browser, site):  # noqa: F811
    """Open a tab. `tab.faults` collects what it raises, and what it asks for from elsewhere."""
    has_touch = browser.browser_type.name == "chromium"  # Playwright cannot touch a stock Firefox.
    page = browser.new_context(has_touch=has_touch).new_page()
    faults = []
    page.context.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request",
        lambda sent: site.address in sent.url or sent.url[:5] == "data:" or faults.append(sent.url),
    )
    page.on(
        "console",
        lambda line: (
            "Content" in line.text and "Security" in line.text and faults.append(line.text)
        ),
    )
    page.add_init_script(STORAGE_FROM_ADDRESS)
    return SimpleNamespace(page=page, faults=faults)


@pytest.fixture
def visit(site, tab, cache):
    """Return a function that opens the page, with the game at `moves` if they are given."""

    def visit(game, seats=(), moves=None, size=DESKTOP, is_new=False, **more):
        lobby = Lobby(game, seats, seed=1, **more)
        if moves is not None:
            lobby.first = lambda: lobby.play_on(game, moves, lobby.seats)
        site.app, page = server.make_app(lobby), tab.page
        page.set_viewport_size({"width": size[0], "height": size[1]})
        seen = {} if is_new else LESSONS
        page.goto(f"{site.address}?{urlencode(seen | {'pace': 0, 'visit': next(VISITS)})}")
        return page

    tab.faults.clear()
    yield visit
    assert not tab.faults


@pytest.fixture
def slow_solver(monkeypatch):
    """Replace the solver by one that stays at 25% until cancelled, and then sets the event."""
    stopped, test_is_over = threading.Event(), threading.Event()

    def solve(game, progress):
        try:
            while not test_is_over.wait(0.05):
                progress(0.25)
            raise envs.UsageError("the test is over")
        finally:
            stopped.set()

    monkeypatch.setattr(solving, "perfect_play", solve)
    yield stopped
    test_is_over.set()


def waits_for_person(page):
    """Wait until a person has to move or the game is over, and say which."""
    page.wait_for_selector(
        "body[aria-busy=false] :is(#actions button, #analyse.primary)", state="attached"
    )
    return page.locator("#actions button").count() > 0


def log(page):
    """Return the moves as the page tells them, the first one first."""
    waits_for_person(page)
    script = (
        "turns => turns.reverse().flatMap(turn => [...turn.querySelectorAll('p')]"
        ".map(line => line.textContent))"
    )
    return page.locator("#log li").evaluate_all(script)


def target(page, label):
    return page.locator(f'.target[aria-label^="{label}"]:not([display="none"])')


def middle(thing):
    box = thing.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def click_on(page, thing):
    """Click where something is drawn, whatever lies over it."""
    page.mouse.click(*middle(thing))


def tap_on(page, thing):
    """Do the same with a finger, if the browser has a touch screen."""
    if page.context.browser.browser_type.name == "chromium":
        page.touchscreen.tap(*middle(thing))
    else:
        click_on(page, thing)


def click_again(page, place):
    """Make the second click of a double click, however long ago the first one was."""
    page.mouse.move(*place)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def finish_requests(page):
    """Wait until the page has done all that it has queued."""
    page.evaluate("async () => (await import('./play.js')).enqueue(() => {})")


def says(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def is_in_view(page, selector):
    """Tell whether an element lies uncovered within the window, and the page is no wider."""
    return page.locator(selector).first.evaluate("""element => {
        const { left, top, right, bottom } = element.getBoundingClientRect();
        const fits = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight + 1;
        const topmost = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
        const isOnTop = element.contains(topmost);
        return fits && isOnTop && document.documentElement.scrollWidth <= innerWidth;
    }""")


def assert_accessible(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = page.evaluate("""async () => (await axe.run({ resultTypes: ['violations'] })).violations
        .filter(({ impact }) => ['serious', 'critical'].includes(impact))
        .map(({ id, nodes }) => `${id}: ${nodes.map(node => node.target)}`)""")
    assert found == []


def figures(cells):
    return [
        float(text.replace("\N{MINUS SIGN}", "-").rstrip("%")) for text in cells.all_text_contents()
    ]


def split(page, seat):
    """Return a seat's figures in the table of luck and choices, by their headings."""
    expect(page.locator("#split")).to_be_visible()
    rows = page.locator("#split tr")
    heads = rows.first.locator("th").all_text_contents()[1:]
    return dict(zip(heads, figures(rows.nth(seat + 1).locator("td")), strict=True))


def choose(page, **selects):
    """Pick from the drop-downs of the open dialog, and wait for the players on offer."""
    for name, label in selects.items():
        page.select_option(f"#{name}", label=label)
    page.wait_for_selector("#form[aria-busy=false]")


def test_the_guide_comes_at_the_first_visit_and_the_checker_finds_nothing_serious(visit):
    page = visit(FLIES, ["heuristic"], is_new=True, size=PHONE)
    says(page, "#lesson", "Be the first to bring your 1 fly")
    assert is_in_view(page, "#lesson-board svg")
    assert is_in_view(page, "#next")
    assert_accessible(page)
    lessons = []
    while page.evaluate("document.querySelector('#guide').open"):
        assert page.inner_text("#lesson") not in lessons
        lessons.append(page.inner_text("#lesson"))
        press(page, "Enter")
    for topic in (
        "colour that nobody plays",
        "cannot be swapped",
        "The counts",
        "locked",
        "Each percentage",
    ):
        assert any(topic in lesson for lesson in lessons), topic

    waits_for_person(page)
    press(page, "h")
    says(page, "#hint-source", "Estimated")
    assert is_in_view(page, "#advice")
    assert_accessible(page)
    press(page, "Enter", "a")
    says(page, "#kind", "estimated")
    assert_accessible(page)
    press(page, "n")
    choose(page)
    assert_accessible(page)

    page.reload()
    says(page, "#kind", "estimated")
    expect(page.locator("#guide")).to_be_hidden()
    page.click("#rules")
    expect(page.locator("#guide")).to_be_visible()


def test_a_card_is_explained_and_a_move_is_previewed(visit):
    page = visit(FLIES, ["human", "human"], [*OPENING, GREEN, 5, 28, RED], size=PHONE)
    says(page, "#advice", "carries red flies")
    target(page, "put a red flight card on pad 4").click()
    target(page, "fly from pad 2").click()
    flight = target(page, "fly from pad 2 via pad 4")
    expect(flight).to_have_text("to pad 6")
    flight.hover()
    expect(page.locator(".mark.preview")).to_have_attribute(
        "data-shows", flight.get_attribute("data-action")
    )

    page = visit(FLIES, ["human", "human"], [*OPENING, GREEN, 5, 28, BRUSH], size=PHONE)
    says(page, "#advice", "cannot be swapped: 2")
    click_on(page, page.locator("#board text", has_text=re.compile("^2$")).first)
    says(page, "#message", "cannot be swapped: 2")
    assert is_in_view(page, "#message")


def test_a_rivals_turn_stays_readable_until_the_person_acts(visit):
    page = visit(
        FLIES, ["human", "heuristic"], [*OPENING, SWATTER, 1, 28, GREEN], size=PHONE_ON_ITS_SIDE
    )
    waits_for_person(page)
    swat = page.locator(f'#board path[stroke="{ALARM}"]:not(.mark *)')
    told = [
        "yellow drew a swatter",
        "yellow swatted 1 red fly on pad 2",
        "yellow flew from start to pad 1",
    ]
    expect(page.locator("#log .recent").last.locator("p")).to_have_text(told)
    assert is_in_view(page, "#log li:nth-child(2)")
    assert swat.count() == 1
    press(page, "h")
    expect(page.locator(".label.hint")).to_be_visible()
    expect(swat).to_be_hidden()
    target(page, "put a green flight card on pad 5").click()
    expect(swat).to_have_count(0)
    assert log(page)[3:6] == told


def test_a_locked_game_is_explained(visit):
    game = envs.make_game("fliegenschmaus", flies=1, deck=only(swatter=2))
    page = visit(game, ["human", "human"], [SWATTER, 0, 29, SWATTER, 1])
    says(page, "#status", "yellow (human)")
    target(page, "fly from start").click()
    target(page, "fly from start onto the swatter on pad 1").click()
    says(page, "#advice", "The game is a draw. It is locked: the pile is empty")


def test_a_whole_game_by_clicking_its_ending_and_its_record(visit):
    page, clicks = visit(DOGS, ["heuristic"], size=PHONE), 0
    while waits_for_person(page):
        page.locator(".target").last.click()
        clicks += 1
        assert clicks < 100, page.text_content("#message")
    page.evaluate(
        "URL.createObjectURL = (blob) => (window.saved = blob, '#'); "
        "HTMLAnchorElement.prototype.click = () => {}"
    )
    page.click("#save")
    page.wait_for_function("() => window.saved")
    record = json.loads(page.evaluate("saved.text()"))
    analysis = training.analyse(DOGS, record["moves"])
    assert sum(decision.seat == 0 for decision in analysis.decisions) == clicks > 1
    winner = int(analysis.result.argmax())
    name = ["red", "yellow", "green"][winner]
    says(
        page,
        "#advice",
        f"{name} ({record['seats'][winner]}) wins. The {name} dog was the first to reach the bone.",
    )
    assert log(page)[-1] in page.locator("#board text").all_text_contents()

    page.click("#analyse")
    says(page, "#kind", "exact")
    expect(page.locator("#chart polyline")).to_have_count(3)
    says(page, "#split", f"red (human){100 * analysis.start[0]:.1f}%")
    expect(page.locator("#split")).not_to_contain_text("error")
    page.locator("#cursor").fill(str(len(record["moves"])))
    says(page, "#ranking", "No move follows")


def test_new_game_offers_variants_and_options_and_keeps_the_old_game(visit):
    page = visit(FLIES, ["heuristic"], OPENING)
    before = log(page)
    press(page, "n")
    choose(page)
    players = page.locator("#lineup select").last.locator("option").all_text_contents()
    assert "greedy · weak: looks one move ahead" in players
    assert not any(player.startswith("equilibrium") for player in players)

    choose(page, game="Floh am Po")
    expect(page.locator("#lineup .player")).to_have_text(["red", "yellow", "green"])
    choose(page, count="2")
    says(page, "#summary", "nobody ever has a choice")
    choose(page, count="3", variant="Advanced: more dice for those behind")
    page.click("#which-game summary")
    page.focus("[name=road_tiles]")
    press(page, "End", "0")
    says(page, "#setup-error", "from 1 to 100")
    assert is_in_view(page, "#setup-error")
    press(page, "Backspace", "Backspace", "Backspace", "3")
    expect(page.locator("#setup-error")).to_be_hidden()
    says(page, "#options", "The tiles between start and destination")
    page.get_by_label("start fleas 1").select_option(label="teal")
    says(page, "#setup-error", "Start fleas must give each seat a different colour, but teal comes")
    page.get_by_label("start fleas 3").select_option(label="slate")
    expect(page.locator("#setup-error")).to_be_hidden()
    page.click("#start")
    expect(page.locator("#title")).to_have_text("Floh am Po, 3 players, advanced, 3 road tiles")
    says(
        page, "#lesson", "one more for each tile ahead"
    )  # The lessons of the basic game have been seen.
    press(page, "Escape")
    page.click("#new")
    expect(page.get_by_label("start fleas 3")).to_have_value("5")
    choose(page, count="4")
    expect(page.locator("[name=start_fleas]")).to_have_count(4)
    page.click("#cancel")

    page.click("#new")
    page.locator("#earlier-games button", has_text="Fliegenschmaus").click()
    says(page, "#title", "Fliegenschmaus")
    assert log(page) == before


def test_a_slow_start_shows_progress_and_cancelling_it_loses_nothing(visit, slow_solver):
    page = visit(FLIES, ["heuristic"], OPENING, size=PHONE)
    before = log(page)
    press(page, "n")
    choose(page, variant="Solved: two flies, endless pile")
    says(page, "#slow", "minutes")
    page.locator("#lineup select").last.select_option("expert")
    page.click("#start")
    says(page, "#share", "25%")
    assert is_in_view(page, "#progress")
    says(page, "#starting:visible", "Preparing")
    page.click("#cancel")
    assert slow_solver.wait(60)
    page.reload()
    assert log(page) == before


def test_the_first_game_waits_for_its_solution_in_the_page(visit, slow_solver):
    page = visit(envs.make_game("fliegenschmaus", flies=2, endless=True))
    says(page, "#share", "25%")
    page.click("#give-up")
    says(page, "#status", "no game yet")
    assert slow_solver.wait(60)


def test_the_board_follows_the_move_number_while_a_solver_runs(visit, slow_solver):
    page = visit(DOGS, ["human"] * 3, [0b11000, 0, 0b100000])
    waits_for_person(page)
    press(page, "a")
    says(page, "#share", "25%")
    press(page, "ArrowLeft", "ArrowLeft")
    says(page, "#status", "Move 1")
    assert "red runs" in page.locator("#board text").all_text_contents()
    page.click("#give-up")
    says(page, "#source", "cancelled")


def test_a_failed_request_loses_nothing_and_pause_outlasts_undo_and_a_reload(visit, site):
    page = visit(DOGS, ["human", "random", "random"])
    start = log(page)
    press(page, "p")
    page.locator(".target").first.click()
    says(page, "#status", "paused")
    press(page, "u")
    says(page, "#status", "Your move")
    says(page, "#pause", "Go on")

    working = site.app

    async def failing(scope, receive, send):
        is_hit = "/tables/" in scope["path"]
        await (server.Json({"error": "out of order"}, 503) if is_hit else working)(
            scope, receive, send
        )

    site.app = failing
    page.reload()
    says(page, "#message", "Out of order")
    site.app = working
    page.locator("#retry").dispatch_event(
        "click"
    )  # A real click would take the message away by itself.
    assert log(page) == start
    expect(page.locator("#message")).to_be_hidden()
    says(page, "#pause", "Go on")


@pytest.mark.parametrize(
    "moves", [[*OPENING, BRUSH], [*OPENING, SWATTER], [*OPENING, GREEN, 0]], ids=range(3)
)
def test_h_enter_enter_plays_the_hint_and_enter_on_undo_only_undoes(visit, moves):
    page = visit(FLIES, ["human", "human"], moves)
    start = log(page)
    position = FLIES.replay(moves)[-1]
    best = (
        training.analyse(FLIES, [*moves, position.legal_actions()[0]]).decisions[-1].ranking[0][0]
    )
    press(page, "p", "h", "Enter", "Enter")
    expect(page.locator("#log p")).to_have_count(len(start) + 1)
    says(page, "#log", FLIES.part("guide").move_text(position, best))
    page.focus("#undo")
    press(page, "Enter")
    expect(page.locator("#log p")).to_have_count(len(start))
    press(page, "Enter")
    expect(page.locator("#undo")).to_be_focused()
    assert log(page) == start


def test_arrows_follow_the_screen_even_after_a_drop_down(visit):
    page = visit(FLIES, ["human", "human"], [GREEN])
    waits_for_person(page)
    page.focus("#pace")
    page.select_option("#pace", "300")
    for key, pad in [
        ("Right", 1),
        ("Down", 4),
        ("Right", 3),
        ("Up", 2),
        ("Left", 1),
        ("Down", 4),
        ("Left", 5),
    ]:
        press(page, f"Arrow{key}")
        assert page.evaluate("document.activeElement.getAttribute('aria-label')").endswith(
            f"on pad {pad}"
        )
    page.focus("#pace")
    press(page, "p")
    says(page, "#pause", "Go on")


def test_a_quick_second_click_counts_only_on_the_same_choice(visit):
    # Red takes the pink and chestnut fleas, and later throws both again.
    page = visit(
        envs.make_game("floh_am_po"), ["human"] * 3, [0b11000, 0, 0b100000, 0, 0b100000, 0, 0b11000]
    )
    start = log(page)
    target(page, "give the pink flea to green").dblclick()
    says(page, "#status", "yellow")
    assert log(page)[len(start) :][:2] == [
        "red gave the pink flea to green",
        "red gave the chestnut flea to green and ran to tile 4",
    ]

    page = visit(FLIES, ["human", "human"], [GREEN])
    target(page, "put a green flight card on pad 3").dblclick()
    says(page, "#message", "double click")
    assert len(log(page)) == 2
    page.evaluate("""async () => {  // As if a copy of the tab had moved.
        const path = `api/tables/${JSON.parse(sessionStorage.games)[0].id}`;
        const body = JSON.stringify({ revision: (await (await fetch(path)).json()).revision });
        const headers = { "Content-Type": "application/json" };
        await fetch(`${path}/undo`, { method: "POST", headers, body });
    }""")
    press(page, "u")
    says(page, "#message", "earlier position")
    assert len(log(page)) == 1


def test_watching_with_undo_and_single_moves(visit):
    page = visit(DOGS, ["random", "greedy", "heuristic"])
    whole = log(page)
    page.click("#undo")
    says(page, "#status", "paused")
    expect(page.locator("#log p")).to_have_count(len(whole) - 1)
    page.click("#step")
    says(page, "#status", "over")
    assert log(page) == whole


def test_an_agent_fails_and_a_game_without_a_drawing_or_a_guide_follows(
    visit, tmp_path, monkeypatch
):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0")
    (code := tmp_path / "bad.py").write_text(
        "class Bad:\n def __init__(s, *_): pass\n"
        f" def act(s, p): raise OSError({MARKUP!r} + 99 * 'x')"
    )
    page = visit(FLIES, [f"bad={code}:Bad", "human"], size=PHONE)
    says(page, "#message", f"red (bad) failed with OSError: {MARKUP}")
    assert is_in_view(page, "#message")

    press(page, "n")
    choose(page, game=Pig.name)
    assert page.locator("#lineup option[value=expert]").count() == 0
    page.locator("#lineup select").first.select_option("human")
    page.click("#start")
    says(page, "#board pre", "banks")
    before = log(page)
    page.get_by_role("button", name="throw").click()
    assert log(page)[len(before)] == "seat 0 plays: throw"
    press(page, "a")
    says(page, "#source", "There is no analysis")
    press(page, "r")
    expect(page.locator("#no-lessons")).to_be_visible()


def test_a_replay_shows_the_better_move_and_can_be_played_on(visit):
    moves = [
        *OPENING,
        SWATTER,
        6,
        28,
        SWATTER,
        1,
        28,
    ]  # Yellow spares red's fly, and then red swats its own.
    record = GameRecord(FLIES, 0, [MARKUP, "\ud800"], moves, [0, 0], True)
    analysis, guide = training.analyse(FLIES, moves), FLIES.part("guide")
    page = visit(FLIES, ["heuristic"], size=PHONE, record=record, origin="games.jsonl, index 3")
    says(page, "#origin", "games.jsonl, index 3")
    says(page, "#split", MARKUP)
    assert page.locator("img").count() == 0
    cells = split(page, 0)
    assert cells["Own mistakes"] == pytest.approx(-100 * analysis.lost[0], abs=0.06)
    assert cells["Others' choices"] == pytest.approx(100 * analysis.lost[1], abs=0.06)
    assert cells["Estimate's error"] == pytest.approx(100 * analysis.error[0], abs=0.06)

    number, _, action, ranking, loss = analysis.mistakes()[1]
    page.locator("#mistakes button").nth(1).click()
    played, best = (
        guide.action_text(analysis.positions[number], each) for each in (action, ranking[0][0])
    )
    expect(page.locator("#advice")).to_have_text(
        f"played {played}, best {best}, {100 * loss:.1f} points lost"
    )
    page.locator("#ranking button").last.click()
    for role, shown in {"played": action, "best": ranking[0][0], "preview": ranking[-1][0]}.items():
        expect(page.locator(f".mark.{role}")).to_have_attribute("data-shows", str(shown))
    assert all(is_in_view(page, selector) for selector in ("#board svg", "#advice"))

    page.click("#play-on")
    choose(page)
    page.locator("#lineup select").nth(1 - analysis.positions[number].player).select_option(
        "greedy"
    )
    page.click("#start")
    says(page, "#status", "Your move")
    says(page, "#seats", "greedy")
    assert len(log(page)) == number
    page.click("#back")
    says(page, "#advice", f"best {best}")
    page.reload()
    says(page, "#advice", f"best {best}")
    says(page, "#origin", "games.jsonl, index 3")


@pytest.mark.parametrize(
    ("key", "status"), [("a", "Move"), ("u", "paused")], ids=["analysis", "undo"]
)
def test_a_watched_game_stops_for_a_key_that_comes_while_a_move_is_on_its_way(
    visit, monkeypatch, key, status
):
    asked, released, advance, lengths = threading.Event(), threading.Event(), LiveGame.advance, []

    def held(table):
        lengths.append(len(table.moves))
        if len(table.moves) == 4:
            asked.set()
            released.wait(60)
        advance(table)

    monkeypatch.setattr(LiveGame, "advance", held)
    page = visit(FLIES, ["random", "random"])
    assert asked.wait(60)
    press(page, key)
    released.set()
    says(page, "#status", status)
    if key == "a":
        says(page, "#source", "Estimated")
        page.locator("#cursor").fill("0")
        says(page, "#status", "Move 0")
    finish_requests(page)
    assert lengths == [0, 1, 2, 3, 4]


def test_playing_on_leaves_the_earlier_mistakes_with_whoever_made_them(visit):
    moves = [*OPENING, SWATTER, 6, 28, SWATTER, 1, 28]  # Red swats its own fly at move 7.
    lost = 100 * training.analyse(FLIES, moves).lost
    page = visit(FLIES, record=GameRecord(FLIES, 0, ["random", "random"], moves, [0, 0], True))
    assert split(page, 0)["Own mistakes"] < -1
    page.locator("#cursor").fill("9")
    says(page, "#status", "The last position")
    page.click("#play-on")
    choose(page)
    for select in page.locator("#lineup select").all():
        select.select_option("human")
    page.click("#start")
    says(page, "#status", "Your move")
    press(page, "a")
    says(page, "#split", "red (human)")
    assert split(page, 0)["Own mistakes"] == 0
    assert split(page, 0)["Others' choices"] == pytest.approx(lost[1] - lost[0], abs=0.06)
    page.select_option("#whose", "red (human)")
    says(page, "#mistakes", "No mistakes")
    page.select_option("#whose", "red (random)")
    says(page, "#status", "Move 7red (random)")
    expect(page.locator("#legend bdi")).to_have_text(["red (random)", "yellow (random)"])
    page.locator("#cursor").fill("6")
    expect(page.locator("#ranking bdi")).to_have_text(["red (random)", "yellow (random)"])
    page.locator("#cursor").fill("10")
    expect(page.locator("#legend bdi")).to_have_text(["red (human)", "yellow (human)"])


def test_a_saved_game_opens_on_the_persons_mistakes_in_order_and_a_flawless_seat_has_none(visit):
    game = envs.make_game("floh_am_po", road_tiles=7)
    games = training.play_games(
        game, ["equilibrium", "random", "random"], 40, rotate=False, record=True, seed=0
    ).moves
    analyses = ((moves, training.analyse(game, moves)) for moves in games)
    moves, found = next(
        (moves, each)
        for moves, each in analyses
        if each.decided[0] < -0.002 and each.lost.sum() > 0.002
    )
    page = visit(
        game,
        record=GameRecord(game, 0, ["equilibrium", "human", "random"], moves, [0, 0, 0], False),
    )
    cells = split(page, 0)
    assert cells["Own mistakes"] == 0 > cells["Others' choices"]
    assert cells.pop("Result") == pytest.approx(sum(cells.values()), abs=0.2)
    assert page.locator("#split tr").nth(1).locator("td:nth-of-type(n+3).loss").count() == 0
    expect(page.locator("#whose")).to_have_value("yellow (human)")

    page.select_option("#whose", "")
    losses = [-100 * mistake.loss for mistake in found.mistakes()[:5]]
    assert figures(page.locator("#mistakes .loss")) == [
        float(f"{x:.1f}" if x < -0.1 else f"{x:.1g}") for x in losses
    ]


@pytest.mark.parametrize("way", ["label", "outline"])
def test_the_places_that_a_hint_marks_play_it(visit, way):
    page = visit(
        FLIES, ["human", "human"], [RED, 1]
    )  # A red card on pad 2 carries red on to pad 4.
    waits_for_person(page)
    press(page, "h")
    says(page, "#advice", "Hint: fly from start via pad 2 to pad 4")
    if way == "label":
        click_on(page, page.locator(".label.hint"))
        says(page, "#advice", "To fly from start, now pick")
    click_on(page, page.locator(".label.hint" if way == "label" else ".mark.hint > rect"))
    says(page, "#log", "red flew from start via pad 2 to pad 4")


def test_the_second_click_is_explained_and_may_be_where_the_fly_ends(visit):
    page = visit(FLIES, ["human", "human"], [BRUSH])
    target(page, "swap pad 3").click()
    says(page, "#advice", "To swap pad 3 with another, now pick")
    press(page, "Escape")
    says(page, "#advice", "Pick both")

    page = visit(FLIES, ["human", "human"], [RED, 1])
    target(page, "fly from start").click()
    click_on(page, page.locator("#board text", has_text=re.compile("^4$")).first)
    says(page, "#log", "red flew from start via pad 2 to pad 4")


@pytest.mark.parametrize(
    ("throw", "dog", "told"),
    [(0b1000, "R", "red ran to tile 2"), (0b1, "G", "red gave the violet flea to green")],
)
def test_a_dog_can_be_picked_on_the_road(visit, throw, dog, told):
    page = visit(DOGS, ["human"] * 3, [throw])
    waits_for_person(page)
    click_on(page, page.locator("#board text", has_text=re.compile(f"^{dog}$")).first)
    says(page, "#log", told)


@pytest.mark.parametrize(
    ("size", "least"), [(PHONE, 370), (PHONE_ON_ITS_SIDE, 270)], ids=["upright", "on its side"]
)
@pytest.mark.parametrize(
    ("game", "moves"),
    [(FLIES, [SWATTER]), (envs.make_game("floh_am_po", road_tiles=8), [1])],
    ids=["flies", "dogs"],
)
def test_on_a_phone_the_board_is_large_and_a_hint_leaves_the_buttons_in_view(
    visit, size, least, game, moves
):
    page = visit(game, ["human"] * game.num_players, moves, size)
    waits_for_person(page)
    page.click("#hint")
    says(page, "#advice", "Hint:")
    assert page.locator("#board rect").first.bounding_box()["width"] >= least
    for selector in ("#board svg", "#advice", "#new", "#undo", "#hint"):
        assert is_in_view(page, selector), selector


def test_enter_goes_to_the_board_at_first_and_after_the_guide(visit):
    page = visit(DOGS, ["human"] * 3, [0b1000])
    waits_for_person(page)
    press(page, "Enter")
    expect(page.locator(".target")).to_be_focused()
    page.click("#rules")
    page.click("#skip")
    expect(page.locator("#board")).to_be_focused()
    press(page, "Enter", "Enter")
    says(page, "#log", "red ran to tile 2")


def test_new_game_keeps_one_person_and_refuses_in_the_forms_words(visit):
    def lineup():
        return page.locator("#lineup select").evaluate_all(
            "selects => selects.map(select => select.value)"
        )

    page = visit(FLIES, ["greedy", "Ann=human"], [GREEN])
    waits_for_person(page)
    press(page, "n")
    choose(page, count="3")
    assert lineup() == ["greedy", "Ann", "greedy"]
    for seat, label in [(1, "random"), (2, "Ann")]:
        page.locator("#lineup select").nth(seat).select_option(label)
    choose(page, count="2")
    assert lineup() == ["greedy", "Ann"]

    page.click("#which-game summary")
    for text, end in [("2.5", ", not 2.5."), ("", ".")]:
        page.fill("[name=swatter]", text)
        expect(page.locator("#setup-error")).to_have_text(
            f"Swatter in the deck must be a whole number from 0 to 99{end}"
        )


def test_dismissing_a_message_does_not_press_what_lies_beneath(visit):
    page = visit(FLIES, ["human", "human"], [BRUSH], size=PHONE)
    target(page, "swap pad 3").click()
    target(page, "swap pads 3 and 4").click()
    expect(page.locator("#log p")).to_have_count(2)
    click_on(page, page.locator("#board text", has_text=re.compile("^pile$")))
    says(page, "#message", "no legal choice")
    assert not is_in_view(page, "#undo")
    tap_on(page, page.locator("#undo"))
    expect(page.locator("#message")).to_be_hidden()
    assert is_in_view(page, "#undo")
    click_again(page, middle(page.locator("#undo")))
    finish_requests(page)
    assert len(log(page)) == 2
    page.click("#undo")
    expect(page.locator("#log p")).to_have_count(1)


@pytest.mark.parametrize(
    ("moves", "pad", "size"),
    [
        ([0, 2, 28, 6, 5, 29, 12], "1", PHONE),
        ([1, 6, 29, 10, 3, 28, 4, 0, 32, 1, 0, 28, 0, 5, 29, 12], "1", TABLET),
        ([1, 6, 29, 10, 3, 28, 4, 0, 32, 1, 0, 28, 0, 5, 29, 12], "3", DESKTOP),
    ],
    ids=["one arrow", "the first of two", "the second of two"],
)
def test_the_pad_at_an_arrows_head_plays_the_hint_although_a_fly_is_there(visit, moves, pad, size):
    page = visit(FOUR_FLIES, ["human", "human"], moves, size)
    expect(target(page, f"fly from pad {pad}")).to_be_visible()
    page.click("#hint")
    says(page, "#advice", "Hint: fly from start")
    expect(page.locator("#actions button", has_text=f"fly from pad {pad}")).to_be_visible()
    tap_on(page, page.locator("#board text", has_text=re.compile(f"^{pad}$")).first)
    expect(page.locator("#log p")).to_have_count(len(moves) + 1)
    assert "from start" in log(page)[-1]


TAGS_UNDER_THE_HINT = """() => {
    const boxes = selector => [...document.querySelectorAll(selector)]
        .map(element => element.getBoundingClientRect());
    const [label] = boxes(".label.hint");
    return boxes(".target > rect + rect").filter(tag =>
        tag.left < label.right && label.left < tag.right &&
        tag.top < label.bottom && label.top < tag.bottom
    ).length;
}"""


def test_the_hints_label_covers_neither_the_tag_nor_the_cross_of_the_pad_above(visit):
    page = visit(FOUR_FLIES, ["human", "human"], [4, 5, 29, 2, 3, 28, 11, 10, 32, 12], PHONE)
    waits_for_person(page)
    press(page, "h")
    says(page, "#advice", "Hint: fly from pad 5")
    expect(target(page, "fly from start")).to_have_text("to pad 1")
    assert page.evaluate(TAGS_UNDER_THE_HINT) == 0

    page = visit(FOUR_FLIES, ["human", "human"], [11, 10, 29, 1, 1, 28, 5, 2], PHONE)
    waits_for_person(page)
    press(page, "h")
    says(page, "#advice", "Hint: fly from pad 2")
    tap_on(page, page.locator(".label.hint"))
    expect(target(page, "choose something other than pad 2")).to_be_visible()
    assert page.evaluate(TAGS_UNDER_THE_HINT) == 0


@pytest.mark.parametrize("others", ["human", "random"])
def test_a_double_click_does_not_play_the_next_turn(visit, others):
    page = visit(envs.make_game("floh_am_po"), ["human", others, others], [0b1000])
    waits_for_person(page)
    page.click("#choices summary")
    place = middle(page.locator("#actions button"))
    page.mouse.click(*place)
    says(page, "#log", "red ran")
    before = log(page)
    expect(page.locator("#actions button")).to_have_attribute("data-action", "0")
    click_again(page, place)
    says(page, "#message", "double click")
    finish_requests(page)
    assert log(page) == before


@pytest.mark.parametrize("width", [390, 721, 768, 1024, 1081])
def test_the_analysis_shows_every_name_in_full(visit, width):
    record = GameRecord(FLIES, 0, ["equilibrium", "expectimax"], OPENING, [0, 0], True)
    page = visit(FLIES, ["random"], size=(width, 1024), record=record)
    expect(page.locator("#split bdi")).to_have_count(2)
    # One script finds and measures the names, since the page may redraw its legend at any moment.
    which_are_cut = """[...document.querySelectorAll("#split bdi, #legend bdi")]
        .map(name => !name.clientWidth || name.scrollWidth > name.clientWidth)"""
    assert page.evaluate(which_are_cut) == [False] * 4


def test_a_named_persons_saved_game_opens_on_their_mistakes(visit, tmp_path):
    lobby = Lobby(FLIES, ["Ann=human", "random"])
    path = tmp_path / "game.jsonl"
    path.write_text(lobby.play_on(FLIES, OPENING, lobby.seats).record().line())
    page = visit(FLIES, ["random"], record=find_record(path, 0))
    expect(page.locator("#whose")).to_have_value("red (Ann)")


def test_after_a_restart_of_the_server_its_closed_games_are_forgotten(visit, site):
    def start_another():
        page.click("#new")
        choose(page)
        page.click("#start")
        expect(page.locator("#setup")).to_be_hidden()

    def listed_games():
        page.click("#new")
        expect(page.locator("#earlier-games")).to_have_attribute("aria-busy", "false")
        count = page.locator("#earlier-games button:visible").count()
        page.click("#cancel")
        return count

    page = visit(FLIES, ["random"])
    waits_for_person(page)
    start_another()
    assert listed_games() == 1

    site.app = server.make_app(Lobby(FLIES, ["random"]))
    assert listed_games() == 0
    start_another()
    assert listed_games() == 0

    site.app = server.make_app(Lobby(FLIES, ["random"]))
    page.reload()
    expect(page.locator("#closed")).to_be_visible()
    assert waits_for_person(page)
    expect(page.locator("#message")).to_be_hidden()
    assert listed_games() == 0


BROKEN_WORDS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const broken = [];
    while (walker.nextNode())
        for (const { 0: word, index } of walker.currentNode.data.matchAll(/\\S+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, index);
            range.setEnd(walker.currentNode, index + word.length);
            if (range.getClientRects().length > 1) broken.push(word);
        }
    return broken;
}"""


def test_the_arenas_report_breaks_no_name_or_flag_across_lines(browser, command, tmp_path):  # noqa: F811
    names = [
        f"{label}=random"
        for label in ("equilibrium", "best_response", "expectimax", "my-agent", "alphazero")
    ]
    flags = [
        "--game",
        "floh_am_po",
        "--option",
        "road_tiles=3",
        "--games",
        6,
        "--reduce-luck",
        "--report",
        "page.html",
    ]
    assert command("arena", *names, *flags).status == 0
    with browser.new_context() as context:
        (page := context.new_page()).set_content(
            (tmp_path / "page.html").read_text(encoding="utf-8")
        )
        for width in range(320, 720, 14):
            page.set_viewport_size({"width": width, "height": 720})
            assert page.evaluate(BROKEN_WORDS) == [], width
