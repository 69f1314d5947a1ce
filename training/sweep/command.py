"""The sweep, from its flags to its results."""

import collections
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

import agents
from agents.loading import specs
from agents.scripted import yardsticks
from envs.support import UsageError, extras, formats
from training.cli.flags import parse_flags
from training.cli.terminal import plain, progress_bar, report, say
from training.runs.folder import RunFolder, locked, require_empty
from training.runs.launch import changed_settings, read_config
from training.runs.signals import Stopped
from training.sweep import results, run_segments
from training.sweep.plan import PlannedRun, SweepSettings, plan
from training.workers.pools import Pool, open_pool

_MARKER = "sweep.json"


class _Sweep:
    def __init__(self, flags: SweepSettings, runs: list[PlannedRun]) -> None:
        self.runs = runs
        self.out = flags.out or Path("runs", f"sweep-{flags.config.stem}" if flags.config else "sweep")
        self.failures: dict[str, UsageError] = {}
        labelled = map(specs.split_label, flags.against)
        self._against = {label: specs.parse(spec).anchored() for label, spec in labelled}

    def folder(self, run: PlannedRun) -> RunFolder:
        return RunFolder(self.out / run.name)

    def against(self, run: PlannedRun) -> dict[str, specs.Spec]:
        """Return the opponents' specs by label."""
        return self._against or {name: specs.Spec(name) for name in yardsticks(run.config.make_game())}

    def missing(self, run: PlannedRun) -> list[specs.Spec]:
        scores = run_segments.read_scores(self.folder(run))
        return [spec for spec in self.against(run).values() if spec.label not in scores]

    def check(self) -> None:
        """Refuse opponents that cannot play, and a folder that holds anything but this sweep."""
        for game in dict.fromkeys(run.config.make_game() for run in self.runs):
            for spec in self._against.values():
                agents.make(spec, game)
        if (self.out / _MARKER).exists():
            formats.read_json(self.out / _MARKER)
        else:
            require_empty(self.out, "Choose another --out.")
        for run in self.runs:
            if (folder := self.folder(run)).config.exists():
                if changed := changed_settings(read_config(type(run.config), folder)[0], run.config):
                    raise UsageError(
                        f"{folder.path} was run with other settings: {', '.join(changed)}. Choose another --out."
                    )
            else:
                require_empty(folder.path, "Choose another --out.")

    def finish(self, pool: Pool) -> None:
        """Run segments until every run has its scores or has failed."""
        waiting = collections.deque(run for run in self.runs if self.missing(run))
        running: dict[Future[dict[str, bytes] | UsageError], PlannedRun] = {}
        say(f"{len(self.runs) - len(waiting)} of {len(self.runs)} runs are done in {self.out}")
        with progress_bar("runs", len(self.runs)) as show:
            show(len(self.runs) - len(waiting))
            while waiting or running:
                while waiting and len(running) < pool.size:
                    folder = self.folder(run := waiting.popleft())
                    if not folder.config.exists():
                        folder.path.mkdir(parents=True, exist_ok=True)
                        formats.write_whole(folder.config, run.config.toml())
                    segment = run_segments.prepare(
                        run.config, folder, self.missing(run), with_files=not pool.shares_disk
                    )
                    running[pool.submit(run_segments.run_segment, segment)] = run
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    run, files = running.pop(future), future.result()
                    if isinstance(files, UsageError):
                        self.failures[run.name] = files
                        continue
                    run_segments.store(self.folder(run), files)
                    if self.missing(run):
                        waiting.appendleft(run)
                show(len(self.runs) - len(waiting) - len(running))

    def rows(self) -> list[results.Row]:
        return [
            results.Row(run, label, scores[spec.label])
            for run in self.runs
            for scores in [run_segments.read_scores(self.folder(run))]
            for label, spec in self.against(run).items()
            if spec.label in scores
        ]


def main(arguments: Sequence[str]) -> int:
    flags, runs = plan(parse_flags(SweepSettings, "python -m training.sweep", arguments))
    extras.require("train", "training.sweep")
    sweep = _Sweep(flags, runs)
    sweep.check()
    with open_pool(flags) as pool, locked(sweep.out):
        formats.write_whole(sweep.out / _MARKER, formats.json_text({"format": formats.FORMAT}))
        try:
            sweep.finish(pool)
        except Stopped as stop:
            say("Stopped. Run the same command to go on.")
            return 128 + stop.number
        if rows := sweep.rows():
            results.write_csv(sweep.out / "results.csv", rows)
            results.draw(sweep.out / "results.png", rows)
            results.print_groups(rows)
            print(f"\nresults.csv and results.png are in {plain(sweep.out)}")
    for name, error in sweep.failures.items():
        report(error, f"{name} failed")
    return 1 if sweep.failures else 0
