"""Makes the agent that a spec names."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.exact.limits import has_solver, is_solvable, require_solvable
from agents.exact.players import equilibrium, exact_best_response
from agents.exact.solver import NotExactError
from agents.loading import specs
from agents.loading.mixture_code import allowed_members
from agents.loading.mixture_files import read_mixture
from agents.loading.own_weights import open_weights, read_weights
from agents.loading.user_code import load_callable, users_code
from agents.mixtures import MAX_MEMBERS, Mixture, in_order, shares_of
from agents.networks.expert import selective_expert
from agents.networks.learned import agent_of, from_policy_value, from_weights
from agents.networks.shipped import TRAINERS, shipped_weights
from agents.networks.weights import Weights, weights_file
from agents.scripted import Greedy, Heuristic, Random
from agents.search.expectimax import check_budget
from agents.search.mcts import MCTS
from envs import Game
from envs.batch.opponents import Agent, Opponent, check_agent, is_spec
from envs.engine.streams import check_seed, derive_seed
from envs.support import Array, UsageError, checks, prefixed

_EXPERT_0_SEARCH: dict[int, dict[str, Any]] = {2: {"depth": 2, "width": 3, "margin": 0.03}}


def _ppo(game: Game, seed: int, version: int | None = None, sample: bool = False, transfer: bool = False) -> Agent:
    return from_weights(shipped_weights("ppo", game, version, transfer), game, seed, sample, transfer)


def _value(game: Game, seed: int, version: int | None = None, transfer: bool = False) -> Agent:
    return from_weights(shipped_weights("value", game, version, transfer), game, seed, transfer=transfer)


def _alphazero(
    game: Game,
    seed: int,
    simulations: int | None = None,
    method: str | None = None,
    version: int | None = None,
    sample: bool = False,
    transfer: bool = False,
) -> Agent:
    weights = shipped_weights("alphazero", game, version, transfer)
    return from_policy_value(weights, game, seed, simulations, method, sample, transfer)


def _expectimax(
    game: Game,
    seed: int,
    depth: int = 1,
    width: int | None = None,
    margin: float | None = None,
    network: str | None = None,
    version: int | None = None,
    transfer: bool = False,
    code: str | None = None,
    quantised: bool = False,
) -> Agent:
    check_budget(game, depth, width, margin)
    spec = specs.Spec("value") if network is None else specs.parse(network)
    given = {"version": version, "transfer": checks.boolean(transfer, "transfer") or None, specs.CODE: code}
    weights = load_weights(
        replace(spec, settings=spec.settings | {k: v for k, v in given.items() if v is not None}), game
    )
    return from_weights(
        weights, game, seed, transfer=True, depth=depth, width=width, margin=margin, quantised=quantised
    )


def _expert(game: Game, seed: int, version: int = specs.EXPERT_VERSION, transfer: bool = False) -> Agent:
    version = checks.whole_number(version, "version", 0, specs.EXPERT_VERSION)
    # Only `transfer` lets a network stand in, so that the memory limit never changes in silence who `expert` is.
    if is_solvable(game) or (has_solver(game) and not checks.boolean(transfer, "transfer")):
        try:
            return equilibrium(game, seed)
        except NotExactError as error:
            raise NotExactError(
                error.reason, "Or write expert:transfer=true for the nearest shipped network."
            ) from None
    if version == 0:
        return _expectimax(game, seed, version=0, transfer=transfer, **_EXPERT_0_SEARCH.get(game.num_players, {}))
    return selective_expert(game, seed, transfer)


def _best_response(game: Game, seed: int, against: str | None = None) -> Agent:
    require_solvable(game, agents=1)
    spec = specs.Spec("random") if against is None else specs.parse(against).anchored()
    return exact_best_response(game, seed, make(spec, game), (str(spec), spec.path and _stamp(spec.path)))


_BUILT_IN: dict[str, Callable[..., Agent]] = {
    "random": Random,
    "greedy": Greedy,
    "heuristic": Heuristic,
    "mcts": MCTS,
    "expectimax": _expectimax,
    "equilibrium": equilibrium,
    "best_response": _best_response,
    "ppo": _ppo,
    "value": _value,
    "alphazero": _alphazero,
    "expert": _expert,
}


def _stamp(path: Path) -> tuple[int, ...]:
    """Return what changes when a file, or a run folder's weights, is written again."""
    try:
        status = weights_file(path).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def load_weights(spec: str | os.PathLike[str] | specs.Spec, game: Game, with_code: bool = True) -> Weights:
    """Return the network that a spec names, if it fits `game`. Without its code, a user's network cannot play."""
    spec = specs.parse(spec)
    if spec.name not in TRAINERS and (spec.path is None or spec.function or spec.is_mixture):
        raise UsageError(f"{spec} has no weights: give a run folder, a weights file or one of {', '.join(TRAINERS)}")
    allowed = (specs.CODE if spec.path else "version", "transfer")
    settings = checks.known_keys(spec.settings, allowed, f"setting of the weights {spec.name or spec.path}")
    if spec.path is None:
        return shipped_weights(str(spec.name), game, **settings)
    weights = open_weights(spec.path, spec.code) if with_code else read_weights(spec.path)
    weights.require_fit(game, settings.get("transfer", False))
    return weights


def _require_game(game: object) -> None:
    if not isinstance(game, Game):
        raise UsageError(f"expected a game, as from envs.make_game(name), not {checks.show(game)}")


def make(spec: str | os.PathLike[str] | specs.Spec | Agent, game: Game, seed: int | None = 0) -> Agent:
    """Return the agent for a spec: a name, a run, weights or mixture file, `file.py:callable` or `module:callable`.

    Settings follow a colon, as in `mcts:simulations=200`. An agent is returned as it is.
    """
    _require_game(game)
    if not is_spec(spec):
        return check_agent(spec, game)
    parsed, seed = specs.parse(spec), check_seed(seed)  # type: ignore[arg-type]
    if parsed.function:
        return _make_users(parsed, parsed.function, game, seed)
    if parsed.path and parsed.is_mixture:
        members, file = allowed_members(parsed), read_mixture(parsed.path)
        with prefixed(f"{parsed.path}: "):
            return _mixture(members, game, shares_of(file.weights, len(members)), file.seed, seed)
    if parsed.path:
        settings = {key: value for key, value in parsed.settings.items() if checks.fold(key) != specs.CODE}
        return agent_of(open_weights(parsed.path, parsed.code), game, seed, settings)
    factory = _BUILT_IN[str(parsed.name)]
    return factory(game, seed, **checks.keywords_for(factory, parsed.settings, f"setting of {parsed.name}", skip=2))


def mixture(
    members: Collection[Any], game: Game, weights: Collection[float] | Array | None = None, seed: int | None = 0
) -> Agent:
    """Return an agent that draws one of `members`, agents or specs, for each seat of each game.

    `weights` are scaled to sum to 1, and are equal by default.
    """
    _require_game(game)
    if not isinstance(listed := in_order(members), list):
        raise UsageError(f"a mixture takes a list of agents or specs, or a dict's values(), not {checks.show(members)}")
    checks.whole_number(len(listed), "the number of a mixture's members", 1, MAX_MEMBERS)
    return _mixture(listed, game, shares_of(weights, len(listed)), seed := check_seed(seed), seed)


def _mixture(sources: Sequence[Any], game: Game, weights: Array, seed: int, members_seed: int) -> Any:
    """`seed` decides who plays, and `members_seed` the random choices of the members that are specs."""
    members = []
    for index, source in enumerate(sources):
        with prefixed(f"member {index + 1}: "):
            anchored = specs.parse(source).anchored() if is_spec(source) else source
            members.append(Opponent(anchored, game, make, derive_seed(members_seed, index) >> 32))
    return Mixture(members, game, weights, seed)


def _make_users(spec: specs.Spec, function: str, game: Game, seed: int) -> Agent:
    factory = load_callable(spec.path or str(spec.module), function)
    settings = spec.settings and checks.keywords_for(factory, spec.settings, f"setting of {function}", skip=2)
    with users_code(f"calling {function}(game, seed) of {spec} failed with"):
        agent = factory(game, seed, **settings)
    return check_agent(agent, game)
