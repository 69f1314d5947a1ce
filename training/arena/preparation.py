"""Turns what the user asked for into a contest, and refuses mistakes before play starts."""

from contextlib import suppress

from agents.agent import AgentError
from agents.exact.limits import require_exact_agent, require_solvable
from agents.loading.built_in_spec import named
from agents.loading.mixture_files import MixtureFile
from agents.loading.resolving import resolve
from agents.networks.learned import ValueAgent, require_self_play
from agents.scripted import yardsticks
from agents.search.expectimax import SearchAgent
from envs import Game
from envs.batch.opponents import is_spec
from envs.support import UsageError, checks, prefixed
from training.arena import schedule
from training.arena.contest import Contest
from training.arena.entrants import join_entrants, read_entrants
from training.arena.settings import ArenaSettings
from training.arena.tasks import LuckValues, luck_search
from training.workers.agent_processes import make_guarded


def prepare(
    settings: ArenaSettings, game: Game, agents: object, against: object, values: object
) -> Contest:
    """Check and schedule a contest.

    The agents and the values are separate arguments, because settings cannot hold Python objects.

    Args:
        settings: the arena's flags.
        game: the game.
        agents: the listed agents, as `read_entrants` takes them. By default the game's yardsticks.
        against: the agents of `--against`, likewise.
        values: what `--values` names: a spec, a value network's agent, a function, or None.

    Raises:
        UsageError: an agent is wrong, or the arguments do not go together.
    """
    listed = read_entrants(agents, game)
    rivals = read_entrants(against, game)
    if not listed:
        # The weakest comes last, so that it is the one whose rating is 0.
        listed = read_entrants({name: named(name) for name in reversed(yardsticks(game))}, game)
    if settings.tables and rivals:
        raise UsageError("--tables mixes all agents, so it does not go with --against")
    if values is not None and not settings.reduce_luck:
        raise UsageError("--values is for --reduce-luck: add that flag")

    entrants, rival_places = join_entrants(listed, rivals)
    if settings.tables:
        plan = schedule.mixed_tables(settings, game.num_players, len(listed))
    else:
        plan = schedule.pairs(settings, game.num_players, len(listed), rival_places)
    contest = Contest(settings, game, entrants, plan, _read_values(values, game))
    _refuse_objects_in_other_processes(contest)
    return contest


def try_out(contest: Contest) -> None:
    """Make every agent and the values once, so that a mistake shows before play starts.

    Raises:
        UsageError: an agent or the value function cannot be made, or `--exact` is given for an
            agent that cannot be scored exactly.
    """
    settings = contest.settings
    game = contest.game
    if settings.exact:
        require_solvable(game, num_agents=game.num_players)
    for entrant in contest.entrants:
        # The errors of a mixture's file already begin with its name.
        names_itself = isinstance(entrant.agent, MixtureFile)
        with prefixed("" if names_itself else f"{entrant.label}: "):
            agent = make_guarded(entrant.agent, game, 0, settings.timeout)
        if settings.exact:
            # If the agent fails here, its matches will report that as a fault.
            with prefixed(f"{entrant.label}: "), suppress(AgentError):
                require_exact_agent(game, agent, "it")
    if settings.reduce_luck:
        with prefixed("--reduce-luck needs a value network, which --values can name: "):
            luck_search(game, contest.values)


def _read_values(values: object, game: Game) -> LuckValues:
    """Check the argument `values`, and return it as a resolved spec, a function or None."""
    if values is None:
        return None
    if is_spec(values):
        return resolve(values, game, weights=True)  # type: ignore[arg-type]
    if isinstance(values, ValueAgent):
        require_self_play(values.weights)
    if isinstance(values, SearchAgent):
        return values.search.leaves
    if not callable(values):
        raise UsageError(
            "values must be a spec, a value network's agent or a function, "
            f"not {checks.show(values)}"
        )
    return values


def _refuse_objects_in_other_processes(contest: Contest) -> None:
    """Refuse objects that would have to leave this process. A copy would not share their state."""
    settings = contest.settings
    if settings.ray_address:
        cause = "ray_address"
    elif settings.workers and settings.workers > 1:
        cause = "workers"
    elif settings.timeout:
        cause = "timeout"
    else:
        return
    objects = [entrant.label for entrant in contest.entrants if not is_spec(entrant.agent)]
    # A timeout moves only the agents to other processes.
    if cause != "timeout" and callable(contest.values):
        objects.append("values")
    if objects:
        raise UsageError(
            f"{', '.join(objects)}: an object cannot be sent to another process, which {cause} "
            f"needs. Give a spec, such as a run folder or file.py:callable, or leave out {cause}."
        )
