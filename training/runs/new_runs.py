"""Turns the user's settings into the configuration of a new run, or refuses them."""

from collections.abc import Mapping
from typing import Any

import agents
from agents.loading.built_in_spec import named
from agents.loading.labels import by_label
from agents.loading.making import identity_of
from agents.loading.program import Program
from agents.loading.spec import Spec
from agents.loading.stored import Stored
from agents.networks.weights import KINDS, OWN, TANH, Weights
from agents.scripted import yardsticks
from envs import Game
from envs.support import UsageError, checks, prefixed
from envs.support.code import trust
from training import settings
from training.runs.config import RunConfig, Trainer, read_settings
from training.runs.games import require_choices
from training.settings import flag


def with_file(trainer: Trainer, values: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Merge checked settings with those of the file that `config` names. `values` take priority.

    Returns:
        The settings, and the names of those that the user chose. A run's own file spells out every
        setting, so what it holds does not count as chosen.
    """
    values = dict(values)
    file = values.pop("config", None)
    if file is None:
        return values, set(values)
    table = settings.read_toml(file)
    merged = settings.merged(read_settings(trainer, table, file), values)
    return merged, set(values if "format" in table else merged)


def new_config(trainer: Trainer, values: Mapping[str, Any]) -> RunConfig:
    """Return the configuration of a new run, from values that have been checked one by one.

    It does not check that each setting has an effect. `require_used` does that.

    Raises:
        UsageError: If the run could not work.
    """
    values = dict(values)
    if values.get("network"):
        values["network"] = Program.of(values["network"], "network")
    config = RunConfig.of(trainer, values).resolved()
    game = config.make_game()
    if config.settings.init:
        config = config.replace(**_network_of_init(config, game, values)).resolved()
    config.settings._check(game)
    for key, item in config.agents():
        if type(getattr(config.settings, key)) is tuple:
            with prefixed(f"{flag(key)}: "):
                agents.make(item, game)
    require_own_labels(config, game)
    require_choices(game)
    trust_agents(config)
    return config


def unused_settings(config: RunConfig) -> dict[str, str]:
    """Return the settings that have no effect and are not at their default, with the reasons."""
    rules = settings.field_rules(type(config.settings))
    unused = config.settings._unused().items()
    return {
        key: why for key, why in unused if getattr(config.settings, key) != rules[key]["default"]
    }


def require_used(unused: Mapping[str, str]) -> None:
    """Raise for the first entry of `unused`, which maps settings to why they have no effect."""
    for key, reason in unused.items():
        raise UsageError(f"{flag(key)} has no effect with {reason}, so leave it out")


def require_own_labels(config: RunConfig, game: Game) -> None:
    """Refuse a label of `--against` whose curve would take the place of a yardstick's."""
    for label, agent in by_label(config.settings.against).items():
        if label in yardsticks(game) and identity_of(agent, game) != named(label).identity(game):
            raise UsageError(
                f"--against has the label {label}, but that is the name of a yardstick, which "
                "every run plays. Choose another label."
            )


def trust_agents(config: RunConfig) -> None:
    """Note that this account trains with the code of the agents that the settings name."""
    for key, item in config.agents():
        if isinstance(item, Spec) and key != "init":
            for code in item.code():
                trust(code.trust_key)


def first_weights(config: RunConfig, game: Game) -> Weights:
    """Return the weights that `--init` names. None of their code is run."""
    init: Any = config.settings.init
    with prefixed("--init: "):
        if isinstance(init, Stored):
            init.require_fit(game)
            return init.file
        if isinstance(init, Spec):
            return init.weights(game)
    weights = getattr(init, "weights", None)
    if not isinstance(weights, Weights):
        raise UsageError(
            f"init must be a spec, a run, or the agent of one, not {checks.show(init)}"
        )
    weights.require_fit(game, transfer=False)
    return weights


def _network_of_init(config: RunConfig, game: Game, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `network` or `widths` that match `--init`, or {} if the user names a network."""
    init: Any = config.settings.init
    start = first_weights(config, game)
    kind = config.settings._kind
    if start.kind != kind and kind != OWN:
        raise UsageError(
            f"--init {init} is {KINDS[start.kind]}, but {config.name} trains {KINDS[kind]}"
        )
    if start.needs_learner and "trainer" not in config.programs:
        raise UsageError(
            f"--init {init} plays through a learner of yours, so only that can take it"
        )
    if config.settings.network:
        return {}
    if "network" in start.code:
        if not isinstance(init, Stored):
            raise UsageError("init has a network of your own, so give that as well, by network=")
        with prefixed("--init: "):
            return {"network": init.programs["network"].require_trusted()}
    if kind == OWN:
        return {}
    widths = tuple(start.code["settings"]["widths"]) if start.needs_learner else start.widths
    if start.activation == TANH:  # sb3 lays its two networks side by side.
        widths = tuple(width // 2 for width in widths)
    if values.get("widths", widths) != widths:
        raise UsageError(
            f"--widths {values['widths']} differs from those of --init, {widths}: leave it out"
        )
    return {"widths": widths}
