"""Trains with a progress bar. After an interruption, says what was saved and how to resume."""

from collections.abc import Mapping
from pathlib import Path

from agents.loading.spec_text import join
from agents.messages import command_line, title
from envs.support import Progress, progress_bar, quiet, say
from training.runs.config import RunConfig
from training.runs.folder import SCORE, RunFolder
from training.runs.listener import Callback, Listener


class _Terminal(Listener):
    """Shows a run's progress. With `verbose`, it also shows its start and its evaluations."""

    def __init__(self, config: RunConfig, path: Path | None, resume: bool, verbose: bool) -> None:
        self._config = config
        self._path = path
        self._resume = resume
        self._is_command = verbose  # Calls from Python are not verbose.
        self._saved_steps: int | None = None
        self.has_started = False
        self.bar: Progress = quiet

    def opened(self, path: Path) -> None:
        self._path = path
        self.has_started = True
        if self._is_command:
            verb = "Resuming" if self._resume else "Training"
            say(
                f"{verb} {self._config.name} on {title(self._config.make_game())} in {path}",
                f"After a stop, resume with:  {self._resume_command(path)}",
            )

    def advanced(self, steps: int) -> None:
        self.bar(steps)

    def evaluated(self, steps: int, figures: Mapping[str, float]) -> None:
        if not self._is_command:
            return
        scores = []
        measures = []
        for name, figure in figures.items():
            if name.startswith(SCORE):
                scores.append(f"{name.removeprefix(SCORE)} {figure:.3f}")
            else:
                measures.append(f"; {name} {figure:.4f}")
        say(f"{steps:>14,} steps, against {', '.join(scores)}{''.join(measures)}")

    def saved(self, steps: int) -> None:
        self._saved_steps = steps

    def note(self, text: str) -> None:
        say(text)

    def _resume_command(self, path: Path, **code: str) -> str:
        """Return the command that resumes the run, or the call if it was started from Python.

        Args:
            path: The run's folder.
            code: The specs of a `trainer` or a `network` to use in place of the run's own copies.
        """
        if not self._is_command:
            keywords = "".join(f", {role}={spec!r}" for role, spec in code.items())
            return f"training.resume({str(path)!r}{keywords})"
        is_users_learner = "trainer" in self._config.programs
        # A user's learner has no module of its own, so it resumes with `python -m training`.
        module = "" if is_users_learner else self._config.name
        trainer = [code["trainer"]] if "trainer" in code else []
        network = ["--network", code["network"]] if "network" in code else []
        return command_line(module, *trainer, *network, "--resume", path)

    def how_to_mend(self) -> str:
        """Say how to resume with corrected code."""
        assert self._path is not None
        code = {}
        for role, program in self._config.programs.items():
            code[role] = join(f"FILE.py:{program.source.name}", program.settings)
        return (
            "That uses the run's own copy of your code. To use a mended file, put its path in "
            f"place of FILE.py in:  {self._resume_command(self._path, **code)}"
        )

    def how_to_go_on(self) -> str:
        """Say what has been saved, and how to resume."""
        if self._path is None or not RunFolder(self._path).config.exists():
            return "Nothing was saved."
        command = self._resume_command(self._path)
        if self._saved_steps is not None:
            return f"The run is saved as of step {self._saved_steps:,}. Go on with:  {command}"
        if RunFolder(self._path).state.exists():
            return f"The run is saved as of its last checkpoint. Go on with:  {command}"
        return f"Only its settings were saved. Start again with:  {command}"


def shown_run(
    config: RunConfig, path: Path | None, resume: bool, callback: Callback | None, verbose: bool
) -> RunFolder:
    """Train as `launch.train` does, with a progress bar.

    Args:
        config: The run's configuration.
        path: Its folder, or None for a new one under runs/.
        resume: Whether to resume the run that is saved in that folder.
        callback: A function to call after each update.
        verbose: Whether to print its start and its evaluations, as a command does.
    """
    from training.runs.launch import train  # It loads torch.

    terminal = _Terminal(config, path, resume, verbose)
    try:
        with progress_bar("training", config.settings.steps) as bar:
            terminal.bar = bar
            return train(config, path, resume, terminal, callback)
    except KeyboardInterrupt:
        say(f"Stopped. {terminal.how_to_go_on()}")
        raise
    except OSError as error:
        error.add_note(terminal.how_to_go_on())
        raise
    except Exception as error:
        if config.programs and terminal.has_started:
            error.add_note(terminal.how_to_go_on())
            error.add_note(terminal.how_to_mend())
        raise
