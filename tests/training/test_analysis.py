"""The analysis of a game, against a plain solver, the project's solver, and its own identities."""

import numpy as np
import pytest

import envs
import training
from agents.networks.shipped import shipped_weights
from agents.scores import scores_of
from envs import UsageError
from tests.envs.variants import make, only, random_moves
from training.evaluation.records import GameRecord

DOGS = envs.make_game("floh_am_po", road_tiles=4)
FLIES = envs.make_game("fliegenschmaus")
NEAREST = "expert:transfer=true"


def played(game, seed=0):
    return random_moves(game, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("game", "values"),
    [(DOGS, None), (FLIES, None), (make("flies2-walls"), NEAREST)],
    ids=["dogs", "flies", "walls"],
)
def test_start_luck_and_skill_add_up_to_the_result(game, values):
    moves = played(game)
    analysis = training.analyse(game, moves, values=values)
    steps = np.diff(analysis.chances, axis=0)
    drawn = np.array([position.is_chance for position in analysis.positions[:-1]])

    assert analysis.positions == game.replay(moves)
    assert analysis.result == pytest.approx(scores_of(analysis.positions[-1].rewards()))
    assert analysis.start + analysis.luck + analysis.skill == pytest.approx(analysis.result)
    assert analysis.luck == pytest.approx(steps[drawn].sum(axis=0), abs=1e-5)
    assert analysis.skill == pytest.approx(steps[~drawn].sum(axis=0), abs=1e-5)
    assert analysis.chances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert [decision.number for decision in analysis.decisions] == np.flatnonzero(~drawn).tolist()
    for number, seat, action, ranking, loss in analysis.decisions:
        actions, values = zip(*ranking, strict=True)
        assert (seat, action) == (analysis.positions[number].player, moves[number])
        assert sorted(actions) == analysis.positions[number].legal_actions()
        assert list(values) == sorted(values, reverse=True)
        assert values[0] == pytest.approx(analysis.chances[number, seat], abs=1e-5)
        assert loss == pytest.approx(values[0] - values[actions.index(action)], abs=1e-5)


def test_skill_splits_into_the_mistakes_and_the_estimates_error():
    analysis = training.analyse(FLIES, played(FLIES))
    assert analysis.decided == pytest.approx(analysis.lost[::-1] - analysis.lost, abs=1e-4)
    # The estimate errs where it judges a position anew: after an action, and again before the next
    # card.
    jumps = [
        analysis.chances[n + 1, seat] - dict(ranking)[action]
        for n, seat, action, ranking, _ in analysis.decisions
    ]
    signs = [1 - 2 * decision.seat for decision in analysis.decisions]
    assert analysis.error[0] == pytest.approx(np.dot(jumps, signs), abs=1e-4)
    assert abs(analysis.error[0]) > 1e-3
    assert not training.analyse(DOGS, played(DOGS)).error.any()


def test_exact_values_by_hand():
    # Two more fleas carry the first dog over a road of one tile, so its win is all luck.
    game = envs.make_game("floh_am_po", road_tiles=1)
    analysis = training.analyse(game, [0b11000, 0])
    assert analysis.chances[1:].tolist() == [[1, 0, 0], [1, 0, 0]]
    assert analysis.luck == pytest.approx([1, 0, 0] - analysis.start)
    assert analysis.skill == pytest.approx([0, 0, 0])
    assert analysis.decisions == [(1, 0, 0, [(0, 1.0)], 0.0)]


def test_exact_values_are_the_solvers():
    analyses = [training.analyse(DOGS, played(DOGS, seed)) for seed in range(10)]
    assert analyses[0].exact
    assert analyses[0].source.startswith("Exact")
    assert analyses[0].start == pytest.approx(
        training.exact_scores(DOGS, ["equilibrium"] * 3), abs=1e-6
    )
    assert any(analysis.mistakes() for analysis in analyses)
    for analysis in analyses:
        for number, seat, action, ranking, loss in analysis.decisions:
            assert analysis.chances[number + 1, seat] == pytest.approx(
                dict(ranking)[action], abs=1e-6
            )
            assert analysis.chances[number, seat] - analysis.chances[
                number + 1, seat
            ] == pytest.approx(loss, abs=2e-6)


@pytest.mark.parametrize("game", [DOGS, FLIES], ids=["dogs", "flies"])
def test_luck_averages_to_zero(game):
    moves = played(game)
    positions = game.replay(moves)
    cut = [number for number, position in enumerate(positions) if position.is_chance][2]
    mean = sum(
        odds * training.analyse(game, [*moves[:cut], outcome]).luck
        for outcome, odds in positions[cut].chance_outcomes()
    )
    assert mean == pytest.approx(training.analyse(game, moves[:cut]).luck, abs=1e-5)


@pytest.mark.parametrize("game", [DOGS, FLIES], ids=["dogs", "flies"])
def test_the_judge_makes_no_mistakes_and_random_does(game):
    lineup = [
        "expert" if game is DOGS else "expectimax:network=expert",
        *["random"] * (game.num_players - 1),
    ]
    result = training.play_games(game, lineup, 10 if game is DOGS else 2, rotate=False, record=True)
    analyses = [training.analyse(game, moves) for moves in result.moves]
    lost = sum(analysis.lost for analysis in analyses)
    assert lost[0] < 1e-4 < lost[1:].sum()
    for analysis in analyses:
        losses = [mistake.loss for mistake in analysis.mistakes()]
        assert losses == sorted(losses, reverse=True)
        assert sum(mistake.loss for mistake in analysis.mistakes(1)) == pytest.approx(
            analysis.lost[1]
        )


def test_a_game_without_cards_has_no_luck():
    game = envs.make_game("fliegenschmaus", flies=1, deck=only())
    assert training.analyse(game, played(game), values=NEAREST).luck.tolist() == [0, 0]


def test_an_estimate_names_its_source(tmp_path):
    own = training.analyse(FLIES, [])
    assert not own.exact
    assert "expert" in own.source
    assert own.result == pytest.approx(own.start)
    other = training.analyse(envs.make_game("fliegenschmaus", flies=1), []).source
    assert "nearest shipped" in other
    assert "flies was 4, not 1" in other
    shipped_weights("value", FLIES).save(path := tmp_path / "mine.safetensors")
    assert "mine.safetensors" in training.analyse(FLIES, [], values=path).source


def test_a_line_of_a_record_file(tmp_path):
    games = [played(DOGS, seed)[:4] for seed in range(2)]
    path = tmp_path / "games.jsonl"
    lines = [
        GameRecord(DOGS, 7, ["a", "b", "c"], moves, [0, 0, 0], True).line()
        for moves in (*games, [3, 3])
    ]
    path.write_text("".join(lines))
    assert training.analyse(path).positions == DOGS.replay(games[0])
    assert training.analyse(str(path), index=1).positions == DOGS.replay(games[1])
    with pytest.raises(UsageError, match="line 3: illegal move"):
        training.analyse(path, index=2)
    with pytest.raises(UsageError, match="from 0 to 2"):
        training.analyse(path, index=3)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((DOGS,), {}, "a game and its moves"),
        (("floh_am_po", [3]), {}, "a game and its moves"),
        ((DOGS, [3]), {"index": 0}, "a game and its moves"),
        ((DOGS, [3, 9]), {}, "move 1 cannot be replayed"),
        ((DOGS, [3.0]), {}, "move 0 cannot be replayed"),
        ((DOGS, [0] * 30_000), {}, "too long"),
        ((make("flies2-walls"), []), {}, "no shipped network was trained with its options"),
        ((DOGS, []), {"values": 3}, "spec of a value network"),
    ],
)
def test_bad_input(arguments, keywords, message):
    with pytest.raises(UsageError, match=message):
        training.analyse(*arguments, **keywords)


def test_a_game_with_neither_a_solution_nor_a_network(monkeypatch):
    monkeypatch.setenv("FLYFLEA_SOLVER_GB", "0")
    with pytest.raises(UsageError, match=r"training\.td"):
        training.analyse(make("pig2"), [])
