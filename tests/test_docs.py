"""The manual's Python runs, its TOML and commands parse, and its links lead somewhere."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
import torch

from benchmarks import baselines
from tests.tools import ROOT
from training.arena.settings import ArenaSettings
from training.benchmark.command import BenchmarkSettings
from training.benchmark.protocol import SUITES
from training.cli.command import parse_flags
from training.exploit.command import ExploitSettings
from training.regret import RegretSettings
from training.runs.config import read_settings
from training.runs.new_runs import new_config
from training.solve import SolveSettings
from training.sweep.plan import SweepSettings, plan
from training.trainers import TRAINERS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SETTINGS = {name: trainer.load().Settings for name, trainer in TRAINERS.items()} | {
    "arena": ArenaSettings,
    "benchmark": BenchmarkSettings,
    "exploit": ExploitSettings,
    "regret": RegretSettings,
    "solve": SolveSettings,
    "sweep": SweepSettings,
}


def _blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if _blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, one_fly):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    namespace = {"__name__": "example"}
    for block in _blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block)
            runpy.run_path(named[1])
        elif "CUDAGraph" not in block or torch.cuda.is_available():
            exec(compile(block, page.name, "exec"), namespace)


def test_the_commands_flags_exist():
    lines = [line for page in PAGES for block in _blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[2:]
        for line in lines
        if line.startswith("python -m training.")
    ]
    known = [
        (SETTINGS.get(module.partition(".")[2]), words)
        for module, *words in commands
        if "--help" not in words and "race.py:Race" not in words  # Its page writes that file.
    ]
    flags = [cls(**parse_flags(cls, "", words)) for cls, words in known if cls]
    assert (
        len(
            [
                each.make_suite() if isinstance(each, BenchmarkSettings) else each.make_game()
                for each in flags
            ]
        )
        > 10
    )


def test_the_configuration_files_are_valid(tmp_path):
    run, sweep = _blocks(ROOT / "docs/training.md", "toml")
    assert (
        new_config(TRAINERS["ppo"], read_settings(TRAINERS["ppo"], tomllib.loads(run), tmp_path))
        .make_game()
        .options["deck"]["swatter"]
        == 5
    )
    (tmp_path / "sweep.toml").write_text(sweep)
    assert len(plan({"config": tmp_path / "sweep.toml"})[1]) == 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], f"{file}#{anchor}"


def test_the_benchmarks_tables_show_what_is_shipped():
    readme, page = (
        (ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/benchmark.md")
    )
    assert baselines.readme_table() in readme
    for suite in SUITES.values():
        assert all(table in page for table in baselines.manual_tables(suite))
        for name, task in suite.tasks.items():
            line = re.search(rf"^\| `{name}` \|.*", page, re.MULTILINE)[0]
            cells = line.replace(",", "").split(" | ")
            assert [float(cell) for cell in cells[3:5]] == [task.start, task.ceiling]
            assert cells[5] == f"{task.games or 'exact'} |"
