"""The page's API and its guards, through Starlette's test client."""

import json
import re
import threading

import pytest
from starlette.testclient import TestClient

import agents
import envs
import training
from agents.exact import limits, solution
from agents.loading.built_in import BUILT_IN
from tests.envs.variants import make
from tests.tools import SHORT
from training.evaluation.records import find_record
from training.play import api, live_game, solving
from training.play.live_game import LiveGame, Player
from training.play.lobby import Lobby
from training.play.server import make_app

FLIES = envs.make_game("fliegenschmaus", flies=1)
PIG = make("pig2")
HOME = "http://127.0.0.1:8642"
JSON = {"Content-Type": "application/json"}


def connect(*specs, seed=0):
    return TestClient(make_app(Lobby(FLIES, specs or ["random"], seed)), base_url=HOME)


@pytest.fixture(scope="module")
def client():
    return connect()


class Tab:
    def __init__(self, client, **choice):
        self.client, self.state = client, client.post("/api/tables", json=choice).json()
        self.path = f"/api/tables/{self.state['id']}"

    def send(self, name, **fields):
        return self.client.post(
            f"{self.path}/{name}", json={"revision": self.state["revision"]} | fields
        )

    def do(self, name, **fields):
        self.state = self.send(name, **fields).raise_for_status().json()
        return self

    def wait(self):
        while not self.state["actions"] and not self.state["ending"]:
            self.do("advance")
        return self

    def play(self, choice=0):
        return self.do("play", action=self.state["actions"][choice]["action"]).wait()

    def is_unchanged(self):
        return self.client.get(self.path).json() == self.state


def refused(response, status, reason):
    return response.status_code == status and reason in response.json()["error"]


def test_a_whole_game_is_saved_as_a_record(client, tmp_path):
    tab = Tab(client, seats=["random", "human"]).wait()
    while not tab.state["ending"]:
        assert tab.state["player"] == 1
        tab.play(-1)
    assert refused(tab.send("advance"), 400, "over")
    (path := tmp_path / "game.jsonl").write_text(client.get(f"{tab.path}/record").text)
    assert json.loads(path.read_text())["seats"] == ["random", "human"]
    assert not training.load_records(path)["truncated"].any()
    assert tab.send("analysis").json()["chances"] == training.analyse(path).chances.tolist()


def test_a_stale_doubled_or_illegal_click_changes_nothing(client):
    tab = Tab(client)
    assert refused(tab.send("play", action=0), 400, "not your move")
    assert refused(tab.send("undo"), 400, "nothing to undo")
    legal = [choice["action"] for choice in tab.wait().state["actions"]]
    assert refused(tab.send("advance"), 400, "has to move first")
    for action in (
        min(set(range(44)) - set(legal)),
        -1,
        10**30,
        True,
        float(legal[0]),
        "0",
        None,
        [0],
    ):
        assert refused(tab.send("play", action=action), 400, "not legal")
    assert tab.is_unchanged()

    seen = tab.state["revision"]
    tab.do("play", action=legal[0])
    assert refused(tab.send("play", action=legal[0], revision=seen), 409, "earlier position")
    tab.do("undo")  # The same position, but a click made before the undo is still stale.
    assert refused(tab.send("play", action=legal[0], revision=seen), 409, "earlier position")
    assert tab.is_unchanged()


def test_undo_rolls_nothing_again(client):
    def cards(state):
        return [move["name"] for move in state["log"] if move["chance"]]

    for _ in range(5):
        tab = Tab(client).wait().play()
        before, after = tab.state, tab.play().state
        assert tab.do("undo").state["log"] == before["log"]
        assert tab.play().state["log"] == after["log"]
        other = tab.do("undo").play(-1).state
        assert all(a == b for a, b in zip(cards(other), cards(after), strict=False))


def test_two_tabs_do_not_disturb_each_other():
    alone = Tab(connect()).wait().play().play().state["log"]
    first = Tab(client := connect())
    second = Tab(client).wait().play(-1)
    assert first.wait().play().play().state["log"] == alone
    assert second.is_unchanged()
    assert Tab(connect(seed=1)).wait().play().play().state["log"] != alone


def test_the_game_unused_for_longest_is_closed(monkeypatch):
    monkeypatch.setattr(api, "MAX_TABLES", 2)
    old, idle = Tab(client := connect()), Tab(client)
    old.wait()
    assert Tab(client).is_unchanged()
    assert old.is_unchanged()
    assert refused(idle.send("advance"), 404, "closed")
    listed = client.get("/api/tables", params={"id": [old.state["id"], idle.state["id"]]})
    assert listed.json() == {"open": [old.state["id"]]}


def test_an_endless_game_is_cut_off(client, monkeypatch):
    for name in ("fliegenschmaus", "floh_am_po"):
        monkeypatch.setattr(type(envs.make_game(name)), "max_steps", 3)
    tab = Tab(client, seats=["random", "random"]).wait()
    assert "cut off" in tab.state["ending"]
    assert client.get(f"{tab.path}/record").json()["truncated"]


def test_a_hint_ranks_the_legal_actions(client):
    tab = Tab(client).wait()
    hint = tab.send("hint").json()
    assert sorted(each["action"] for each in hint["ranking"]) == [
        each["action"] for each in tab.state["actions"]
    ]
    assert "nearest shipped" in hint["source"]
    assert tab.is_unchanged()


def test_the_page_names_no_file_or_module(client, tmp_path):
    (code := tmp_path / "agent.py").write_text("open(__file__ + '.ran', 'w')")
    for spec in (
        f"{code}:make",
        "os:getcwd",
        str(tmp_path),
        "mcts:simulations=9",
        f"expectimax:network={code}",
        {},
    ):
        assert refused(
            client.post("/api/tables", json={"seats": ["human", spec]}), 400, "unknown player"
        )
    assert refused(client.post("/api/tables", json={"game": f"{code}:make"}), 400, "unknown game")
    assert list(tmp_path.iterdir()) == [code]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"{", "not JSON"),
        (b"\xff", "not JSON"),
        (b"[" * 9000, "not JSON"),
        (b"[]", "mapping"),
        (b'{"option": {}}', "unknown field"),
        (b'{"seats": ["human"]}', "2 or 3 or 4 players"),
        (b'{"seats": "ab"}', "list"),
        (b'{"seats": ["human", "equilibrium"]}', "no exact solver"),
    ],
    ids=range(8),
)
def test_a_bad_request_says_why(client, body, reason):
    assert refused(client.post("/api/tables", content=body, headers=JSON), 400, reason)


def test_bad_commands(client):
    tab = Tab(client)
    assert refused(tab.send("resign"), 404, "no command")
    assert refused(tab.send("play"), 400, "missing field: action")
    assert refused(tab.send("advance", revision="0"), 400, "whole number")
    assert refused(tab.send("board", number=1), 400, "from 0 to 0")
    assert client.get("/server.py").status_code == client.get("/..%2Fserver.py").status_code == 404
    assert tab.is_unchanged()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Host": "127.0.0.1.site.example:8642"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Origin": "http://site.example"},
        {"Origin": "http://127.0.0.1:8643"},
        {"Origin": "null"},
    ],
)
def test_foreign_requests_are_refused(client, headers):
    tab = Tab(client)
    assert refused(client.get("/", headers=headers), 403, next(iter(headers)))
    assert (
        client.post(f"{tab.path}/advance", json={"revision": 0}, headers=headers).status_code == 403
    )
    assert tab.is_unchanged()
    assert (
        client.get("/", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).status_code
        == 200
    )


def test_oversized_requests_and_forms_are_refused(client):
    padded = b"{}" + b" " * 20_000
    assert refused(client.post("/api/tables", content=padded, headers=JSON), 413, "limit")
    assert refused(client.post("/api/tables", content=iter([padded]), headers=JSON), 413, "limit")
    assert refused(
        client.post("/api/tables", content=b"{}", headers={"Content-Type": "text/plain"}),
        415,
        "json",
    )


def test_the_page_may_fetch_nothing_from_elsewhere(client):
    page = client.get("/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "http" not in policy
    assert [
        client.get(name).status_code for name in re.findall(r'"(\w+\.(?:js|css))"', page.text)
    ] == [200, 200]


@pytest.mark.parametrize(
    ("act", "reason"),
    [("1 / 0", "ZeroDivisionError"), ("exit(3)", "SystemExit"), ("[99]", "99 is illegal")],
)
def test_an_agent_that_fails_gets_a_message(tmp_path, act, reason):
    (code := tmp_path / "bad.py").write_text(
        "from sys import exit\nclass Bad:\n def __init__(s, *_): pass\n"
        f" def act(s, p): return {act}"
    )
    tab = Tab(connect(f"bad={code}:Bad", "human")).do("advance")
    assert refused(response := tab.send("advance"), 400, reason)
    assert "red (bad)" in response.json()["error"]
    assert tab.is_unchanged()


def test_an_agent_that_hangs_holds_up_only_its_own_game(monkeypatch):
    entered, released, ask = threading.Event(), threading.Event(), live_game.actions_of

    def hang(*arguments):
        entered.set()
        released.wait(60)
        return ask(*arguments)

    monkeypatch.setattr(live_game, "actions_of", hang)
    monkeypatch.setattr(api, "_LOCK_TIMEOUT_SECONDS", 0)
    with connect() as client:
        stuck = Tab(client, seats=["random", "human"]).do("advance")
        (thread := threading.Thread(target=stuck.do, args=["advance"])).start()
        assert entered.wait(60)
        assert refused(stuck.send("advance"), 503, "still waiting")
        assert Tab(client).wait().state["actions"]
        assert thread.is_alive()
        released.set()
        thread.join()
    assert len(stuck.state["log"]) == 2


def about(client, question, game, **options):
    return client.post(f"/api/games/{question}", json={"game": game, "options": options})


def offered(client, game, **options):
    return {
        each["label"]: each for each in about(client, "offer", game, **options).json()["players"]
    }


@pytest.mark.parametrize(
    ("game", "options"),
    [("fliegenschmaus", {"players": 3, "flies": 2}), ("floh_am_po", {"road_tiles": 3})],
)
def test_exactly_the_players_on_offer_start(client, game, options):
    players = offered(client, game, **options)
    assert all(each["note"] for each in players.values())
    for label in client.get("/api/menu").json()["players"]:
        response = client.post(
            "/api/tables", json={"game": game, "options": options, "seats": [label] * 3}
        )
        assert response.is_success == (label in players), label


def test_a_new_built_in_agent_is_offered_where_it_can_be_made(monkeypatch):
    def newcomer(game, seed, transfer=False):
        if game.num_players > 2 or not transfer:
            raise envs.UsageError("no network fits")
        return agents.make("random", game, seed)

    monkeypatch.setitem(BUILT_IN, "newcomer", newcomer)
    client = connect()
    assert "newcomer" in offered(client, "fliegenschmaus", players=2)
    assert "newcomer" not in offered(client, "fliegenschmaus", players=3)


def test_every_variant_is_offered_without_solving(client, cache, monkeypatch):
    monkeypatch.setattr(solution, "_kept", lambda *_: pytest.fail("a game was solved"))
    games = client.get("/api/menu").json()["catalogue"]
    assert games["floh_am_po"]["players"] == 3
    assert games["fliegenschmaus"]["variants"]["As on the command line"] == {
        "players": 2,
        "flies": 1,
    }
    for game in ("fliegenschmaus", "floh_am_po"):
        for name, options in games[game]["variants"].items():
            offer = about(client, "offer", game, **options).json()
            solves = {each["label"] for each in offer["players"] if each["solves"]}
            assert solves == (
                {"equilibrium", "expert"} if "Solved" in name or game == "floh_am_po" else set()
            )
            assert ("endless" in offer["title"]) == ("endless" in options)
    assert about(client, "offer", "fliegenschmaus", flies=2, endless=True).json()["seconds"] > 120


def test_a_hint_starts_no_solve_that_may_not_finish(monkeypatch):
    monkeypatch.setattr(solution, "_kept", lambda *_: pytest.fail("a game was solved"))
    monkeypatch.setattr(type(limits.solver_for(PIG)), "fits", lambda *_, **__: False)
    assert limits.may_be_solvable(PIG)
    tab = Tab(TestClient(make_app(Lobby(PIG, ["random"], 0)), base_url=HOME)).wait()
    assert not tab.state["exact"]
    assert refused(tab.send("hint"), 400, "training.solve")
    assert refused(tab.send("analysis"), 400, "--values")


@pytest.mark.parametrize(
    "game",
    [
        envs.make_game("floh_am_po", players=4, road_tiles=100),
        envs.make_game("fliegenschmaus", deck={"swatter": 30}),
    ],
    ids=["road", "deck"],
)
def test_a_network_for_other_options_gives_figures_only_if_it_is_named(game):
    def first_tab(values):
        lobby = Lobby(game, ["random"], 0, values)
        return Tab(TestClient(make_app(lobby), base_url=HOME)).wait()

    tab = first_tab(None)
    assert refused(tab.send("hint"), 400, "no shipped network was trained with its options")
    assert refused(tab.send("analysis"), 400, "--values")
    assert first_tab("value:transfer=true").send("hint").json()["ranking"]


def test_a_player_that_was_trained_with_other_options_is_not_called_strong(client):
    assert "strong" in offered(client, "fliegenschmaus")["ppo"]["note"]
    assert "other options" in offered(client, "fliegenschmaus", flies=2)["ppo"]["note"]


def test_a_solved_variant_is_played_and_judged_exactly(one_fly):
    client, options = connect(), {"flies": 1, "endless": True}
    assert about(client, "offer", one_fly.name, **options).json()["seconds"] == 0
    while not about(client, "solve", one_fly.name, **options).json()["solved"]:
        pass
    tab = Tab(client, game=one_fly.name, options=options, seats=["human", "expert"]).wait()
    assert tab.state["exact"]
    assert tab.send("hint").json()["source"].startswith("Exact")


def test_a_solve_reports_progress_stops_when_cancelled_and_says_why_it_failed(monkeypatch):
    stopped = threading.Event()

    def solve(game, progress):
        try:
            while not stopped.wait(0.01):
                progress(0.25)
        finally:
            stopped.set()
        raise envs.UsageError("the disk is full")

    monkeypatch.setattr(solving, "perfect_play", solve)
    client = connect()
    while (answer := about(client, "solve", "floh_am_po").json())["share"] == 0:
        pass
    assert answer == {"solved": False, "share": 0.25}
    about(client, "cancel", "floh_am_po")
    assert stopped.wait(60)
    while (response := about(client, "solve", "floh_am_po")).is_success:
        pass
    assert refused(response, 400, "disk is full")


@pytest.mark.parametrize(
    ("question", "options", "status", "reason"),
    [
        ("offer", {"flies": 9}, 400, "from 1 to 4"),
        ("offer", {"wings": 2}, 400, "unknown fliegenschmaus option"),
        ("offer", {"deck": {"red": "cards.txt"}}, 400, "deck.red cannot be 'cards.txt'"),
        ("solve", {}, 400, "no exact solver"),
        ("resign", {}, 404, "no question"),
    ],
)
def test_bad_questions_about_a_game(client, question, options, status, reason):
    assert refused(about(client, question, "fliegenschmaus", **options), status, reason)


def test_playing_on_leaves_the_first_game_alone(client):
    tab = Tab(client, seats=["random", "random"]).wait()
    end, seats = len(tab.state["log"]), ["human", "greedy"]
    assert refused(tab.send("branch", number=end, seats=seats), 400, "the game is over there")
    assert refused(tab.send("branch", number=end + 1, seats=seats), 400, "number")
    assert refused(tab.send("branch", number=2, seats=["human"]), 400, "seats")
    branch = tab.send("branch", number=2, seats=seats).json()
    assert branch["log"] == tab.state["log"][:2]
    assert branch["actions"]
    assert not branch["canUndo"]
    assert tab.is_unchanged()


def test_a_record_names_all_who_had_a_seat_and_its_replay_tells_them_apart(client, tmp_path):
    tab = Tab(client, seats=["random", "random"]).wait()
    for number, label in [(3, "greedy"), (7, "human")]:
        tab.do("branch", number=number, seats=[label, "random"])
        tab.path = f"/api/tables/{tab.state['id']}"
        tab.wait()
    log = tab.play().state["log"]
    assert [move["label"] for move in log[:8] if move["seat"] == 0] == [
        *["random"] * 3,
        "greedy",
        "human",
    ]

    (path := tmp_path / "game.jsonl").write_text(line := client.get(f"{tab.path}/record").text)
    assert json.loads(line)["seats"] == [
        "random until move 6, then greedy until move 7, then human",
        "random",
    ]
    assert "human" not in training.load_records(path)["agent"].tolist()
    replay = LiveGame.of_record(find_record(path, 0))
    assert [move.label for move in replay.log] == [move["label"] for move in log]
    assert replay.record().line() == line


def test_an_agent_that_remembers_gets_one_id_for_each_seat_and_forgets_them_at_the_end():
    class Noting:
        remembers = True

        def act(self, positions, ids):
            seen.add((int(positions["player"][0]), int(ids[0])))
            return SHORT.action_masks(positions).argmax(axis=1)

        def forget(self, ids):
            forgotten.extend(ids.tolist())

    seen, forgotten = set(), []
    table = LiveGame(SHORT, [Player("noting", Noting())] * 3, seed=2**63)
    while not table.ending:
        assert not forgotten
        table.advance()
    assert len(seen) == len({seat for seat, _ in seen}) > 1
    assert sorted(forgotten) == sorted({key for _, key in seen})
