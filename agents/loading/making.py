"""`agents.make` and `agents.mixture`, and the identities that their agents keep."""

import os
from collections.abc import Collection, Sequence

from agents.loading.program import Program
from agents.loading.resolving import SpecLike, resolve
from agents.loading.spec import Spec
from agents.mixtures import MAX_MEMBERS, Mixture, in_order, seat_members, shares_of
from envs.batch.opponents import Agent, check_agent
from envs.engine.streams import check_seed
from envs.game import Game, require_game
from envs.support import Array, UsageError, checks, prefixed
from envs.support.code import Code, short_hash
from envs.support.fingerprint import UNKNOWN

_IDENTITY = "_flyflea_identity"


def make(spec: SpecLike | Agent, game: Game, seed: int | None = 0) -> Agent:
    """Return the agent that a spec names.

    Args:
        spec: The name of a built-in agent, a run folder, a weights file, a mixture's file,
            `file.py:callable` or `module:callable`. Settings follow a colon, as in
            `mcts:simulations=200`. An agent is returned as it is.
        game: The game that it is to play.
        seed: For the agent's random choices. None takes a fresh one.

    Raises:
        UsageError: If the spec names nothing, if a setting is wrong, if the agent cannot play
            `game`, or if a stored file needs code that you have neither named nor trained with.
    """
    require_game(game)
    if not isinstance(spec, str | os.PathLike):
        return check_agent(spec, game)
    resolved = resolve(spec, game)
    seed = check_seed(seed)
    agent = resolved.make(game, seed)
    _note_identity(agent, [resolved.identity(game)], seed)
    return agent


def mixture(
    members: Collection[SpecLike | Agent],
    game: Game,
    weights: Collection[float] | Array | None = None,
    seed: int | None = 0,
) -> Agent:
    """Return an agent that draws one of its members for each seat of each game.

    The draw depends only on `seed` and on the seat's id. So the mixture is an agent that remembers,
    and is called as `act(positions, ids)`.

    Args:
        members: Up to 1,000 agents or specs, in a list or in another collection with an order.
        game: The game that they are to play.
        weights: How often each member is drawn. They are scaled to sum to 1, and are equal by
            default.
        seed: For the draws, and for the random choices of the members that are specs.

    Raises:
        UsageError: If a member cannot be made, or the weights are negative or all zero.
    """
    sources = in_order(members)
    if sources is None:
        raise UsageError(
            "a mixture takes a list of agents or specs, or a dict's values(), not "
            f"{checks.show(members)}"
        )
    checks.whole_number(len(sources), "the number of a mixture's members", 1, MAX_MEMBERS)
    require_game(game)
    seed = check_seed(seed)
    shares = shares_of(weights, len(sources))
    for index, source in enumerate(sources):
        if isinstance(source, str | os.PathLike):
            with prefixed(f"member {index + 1}: "):
                sources[index] = resolve(source, game)

    agent = Mixture(seat_members(sources, game, make, seed), game, shares, seed)
    identities = [identity_of(source, game) for source in sources]
    _note_identity(agent, identities, shares.tolist(), seed)
    return check_agent(agent, game)


def identity_of(source: object, game: Game) -> str:
    """Return the identity of a spec, of a function, or of an agent from `make` or `mixture`.

    Any other object has the identity `UNKNOWN`.
    """
    if isinstance(source, Spec):
        return source.identity(game)
    if callable(source) and not hasattr(source, "act"):
        return Program.read(Code.of(source), {}).identity(game)
    return getattr(source, _IDENTITY, UNKNOWN)


def _note_identity(agent: object, identities: Sequence[str], *arguments: object) -> None:
    """Store on an agent a hash of its sources' `identities` and of the other `arguments`."""
    identity = short_hash((identities, arguments))
    if any(UNKNOWN in part for part in identities):
        identity += UNKNOWN
    if hasattr(agent, "__dict__"):
        vars(agent)[_IDENTITY] = identity
