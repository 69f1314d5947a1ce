"""The base class of specs. A spec is the text that names an agent, such as `runs/a` or `mcts`."""

from collections.abc import Sequence
from typing import Self

from agents.loading.built_in import names_for
from agents.loading.spec_text import SpecSettings, join
from agents.networks.weights import Weights
from envs import Game
from envs.batch.opponents import Agent
from envs.support import UsageError
from envs.support.code import Code, is_trusted, short_hash


class Spec(str):
    """A resolved spec. It holds the content of its files, so later edits do not change it.

    It makes its agents, travels to workers, and has the identity that runs, sweeps and caches
    compare. It is also text with absolute paths, which means the same from any folder.

    Attributes:
        label: How results name it, with its paths as they were typed.
        settings: What follows the colon.
        inner: The specs inside it.
    """

    label: str
    settings: SpecSettings
    inner: Sequence["Spec"] = ()

    @classmethod
    def _spelled(cls, head: str, settings: SpecSettings, typed_head: str | None = None) -> Self:
        """Return a spec with its text, label and settings. A subclass then sets the rest."""
        typed_settings = {
            key: value.label if isinstance(value, Spec) else value
            for key, value in settings.items()
        }
        spec = cls(join(head, settings))
        spec.label = join(typed_head or head, typed_settings)
        spec.settings = settings
        return spec

    @property
    def size(self) -> int:
        """How many specs it holds, itself included."""
        return 1 + sum(spec.size for spec in self.inner)

    def make(self, game: Game, seed: int) -> Agent:
        """Return a new agent for `game`, whose random choices follow from `seed`."""
        raise NotImplementedError

    def weights(self, game: Game, **settings: object) -> Weights:
        """Return the spec's network. `settings` are added to the spec's own settings.

        Raises:
            UsageError: If the spec has no network, or the network does not fit `game`.
        """
        choices = ["a run folder", "a weights file", *names_for(game, weights=True)]
        raise UsageError(f"{self.label} has no weights. Give one of: {', '.join(choices)}")

    # What it stands for

    def content(self, game: Game) -> tuple[object, ...]:
        """Return everything that decides how the agent plays, without the paths of its files.

        Stored runs hold hashes of this tuple, so its form never changes, even where an entry is
        unused.
        """
        raise NotImplementedError

    def identity(self, game: Game) -> str:
        """Return a hash that is equal for two specs if they play alike."""
        return short_hash(repr(self.content(game)))

    def pinned(self, game: Game) -> "Spec":
        """Return this spec with explicit versions of shipped networks, which no release changes."""
        return self

    # The user's code that it runs

    def code(self) -> list[Code]:
        """Return all of the user's code that it runs."""
        return [code for spec in self.inner for code in spec.code()]

    def unnamed_code(self) -> list[Code]:
        """Return the code that only a stored file names, and the spec's own text does not."""
        return [code for spec in self.inner for code in spec.unnamed_code()]

    def require_trusted(self, is_typed: bool = True) -> Self:
        """Refuse code that this account has not trained with, unless the user has named it.

        Args:
            is_typed: Whether the user has typed this spec. Otherwise it is from a stored file.
        """
        needed = self.unnamed_code() if is_typed else self.code()
        untrusted = dict.fromkeys(code.place for code in needed if not is_trusted(code.trust_key))
        if not untrusted:
            return self
        advice = "name it by the setting code=" if is_typed else "name it: "
        raise UsageError(
            f"{self.label} needs code that you have not trained with here, and a stored file may "
            f"not run code by itself. If you trust it, {advice}{','.join(untrusted)}"
        )
