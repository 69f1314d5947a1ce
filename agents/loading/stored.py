"""The spec of a run folder or a weights file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from agents.loading.built_in_spec import path_spec
from agents.loading.own_models import with_code
from agents.loading.program import ROLES, Program
from agents.loading.spec import Spec
from agents.loading.spec_text import CODE, HERE, SpecSettings, split, split_off_code
from agents.messages import path_text
from agents.networks.learned import agent_of
from agents.networks.weights import Weights, checkpoints_in, weights_file
from envs import Game
from envs.batch.opponents import Agent
from envs.support import UsageError, checks, parsing, prefixed
from envs.support.code import CODE_FOLDER, Code, digest_of


class Stored(Spec):
    """Weights from the disk, with the user's code that they need.

    Attributes:
        file: The weights as they were read. They cannot play if they need code.
        digest: A hash of their file.
        programs: The code that they need, by role.
    """

    file: Weights
    digest: str
    programs: dict[str, Program]

    @classmethod
    def read(
        cls,
        path: Path,
        settings: SpecSettings,
        base: Path = HERE,
        objects: Mapping[str, object] = {},
    ) -> Self:
        """Read the weights and their code, and run none of it.

        The code for a role is the one in `objects`, or else what the setting `code` names, or else
        the run's copy.

        Args:
            path: A run folder or a weights file.
            settings: The spec's settings.
            base: The folder that a relative path in `code` starts from.
            objects: The user's network or trainer, by role, as `Program.of` takes them.
        """
        _refuse_checkpoints(path)
        weights = Weights.load(path)
        settings, code_setting = split_off_code(settings)
        code_path = None
        if code_setting.get(CODE) is not None:
            code_path = (base / parsing.path(str(code_setting[CODE]))).absolute()
        programs = _find_programs(path, weights, code_path, objects)

        spelled_settings = settings | {CODE: str(code_path)} if code_path else settings
        spec = cls._spelled(path_text(path.absolute()), spelled_settings, path_spec(path))
        spec.settings = settings
        spec.file = weights
        spec.digest = digest_of({"": weights_file(path).read_bytes()})
        spec.programs = programs
        spec.inner = list(programs.values())
        return spec

    def make(self, game: Game, seed: int) -> Agent:
        return agent_of(self._with_code(), game, seed, self.settings)

    def weights(self, game: Game, **settings: object) -> Weights:
        self.require_fit(game, **settings)
        return self._with_code()

    def require_fit(self, game: Game, **settings: object) -> None:
        """Raise a UsageError unless the weights fit `game` and the settings are known."""
        what = f"setting of the weights {self.label}"
        checked = checks.known_keys(self.settings | settings, ("transfer",), what)
        self.file.require_fit(game, checked.get("transfer", False))

    def _with_code(self) -> Weights:
        if not self.programs:
            return self.file
        weights = with_code(self.file, self.programs)
        # The model is built at once, so that an error about its tensors names this spec.
        with prefixed(f"cannot load {self.label}: "):
            _ = weights.model
        return weights

    def content(self, game: Game) -> tuple[object, ...]:
        programs = [program.content(game) for program in self.inner]
        # Runs store a hash of this tuple, so the unused places must stay.
        return None, None, self.digest, None, self.settings, *programs


def _refuse_checkpoints(path: Path) -> None:
    files = checkpoints_in(path)
    if files:
        raise UsageError(
            f"{path} holds a run's checkpoints ({len(files)}), but one agent is wanted here. Name "
            f"one file, such as {files[-1]}, or the run's folder for its latest weights."
        )


def _find_programs(
    path: Path, weights: Weights, code_path: Path | None, objects: Mapping[str, object]
) -> dict[str, Program]:
    """Return the code that `weights` need, by role. The arguments are as in `Stored.read`."""
    copies = {role: weights.code[role] for role in ROLES if role in weights.code}
    if (code_path and not copies) or ("network" in objects and "network" not in copies):
        raise UsageError(f"{path} has the built-in network, so it needs no code")
    if code_path and not code_path.exists():
        raise UsageError(f"there is no file {code_path}")

    folder = weights_file(path).absolute().parent
    if not (folder / CODE_FOLDER).is_dir():
        folder = folder.parent  # A checkpoint lies one folder further down.
    replacements: dict[str, object] = {}
    if code_path:
        replacements |= _programs_at(code_path, copies)
    replacements |= objects
    return {
        role: Program.stored_in(folder, copy, role, replacements.get(role))
        for role, copy in copies.items()
    }


def _programs_at(code_path: Path, copies: Mapping[str, str]) -> dict[str, Program]:
    """Return the programs, by role, that the setting `code` puts in the place of a run's `copies`.

    A folder stands for the run's whole folder of code. A file stands for the copy of the same name,
    or for the run's copy of any name if the run has only one file.
    """
    heads = {role: split(copy)[0] for role, copy in copies.items()}  # Each is FILE.py:NAME.
    places = {role: head.rpartition(":") for role, head in heads.items()}
    has_one_file = len({copied_file for copied_file, _, _ in places.values()}) == 1
    programs = {}
    for role, (copied_file, _, name) in places.items():
        file = code_path.parent / copied_file if code_path.is_dir() else code_path
        if file.is_file() and (file.name == Path(copied_file).name or has_one_file):
            programs[role] = Program.read(Code.read(file, name), {})
    return programs
