"""The compile cache follows all that a kernel is made from, survives damage, and stays small."""

import itertools
import os
import sys
import time
import types

import numpy as np
import pytest

from envs import UsageError
from envs.engine import cache, digests, kernels
from envs.engine.digests import digest

_numbers = itertools.count()
HEAD = "import collections, enum, numba, numpy as np\nfrom envs import rule\n"


@kernels.rule
def ask(part):
    return part.answer()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that imports `source` afresh, with `given` coming from outside the file."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def run(source, given=None, module=None):
        if module is None:
            monkeypatch.setattr("envs.engine.digests._first_seen", {})  # As in a new process.
            module = types.ModuleType("part")
        module.given = given
        (file := tmp_path / "part.py").write_text(HEAD + source)
        exec(compile(HEAD + source, file, "exec"), vars(module))
        monkeypatch.setitem(sys.modules, "part", module)
        return module

    return run


@pytest.mark.parametrize(
    "source",
    [
        "X = np.int64(given)",
        "X = np.float32(given)",
        "X = np.bool_(given == 1)",
        "X = str(given)",
        "X = None if given == 1 else 2",
        "X = np.zeros(4, np.int8).reshape(given, -1)",
        "X = np.zeros(4, ['i1', 'u1'][given - 1])",
        "X = (np.where(np.arange(5000) == 2500, given, 0),)",
        "X = [np.int8, np.int16][given - 1]",
        "X = [min, max][given - 1]",
        "X = enum.IntEnum('X', {'A': given})",
        "X = collections.namedtuple('X', ['a b', 'b a'][given - 1])(1, 2)",
        "X = type(np)('neighbour'); X.attribute = given",
        "lower = given\ndef X(): return lower",
        "def X(default=given): return default",
        "X = (lambda enclosed: lambda: enclosed)(given)",
        "lower = given\nX = numba.njit(lambda: lower)",
        "lower = given\ndef X(): pass\nnumba.extending.overload(X)(lambda: lambda: lower)",
        "X = [lambda: 1, lambda: 2][given - 1]",
    ],
)
def test_the_digest_follows_whatever_a_rule_reads(load, source):
    source += "\n@rule\ndef answer():\n    return X.attribute\n"
    first, again, other = (digest(ask, (load(source, given),)) for given in (1, 1, 2))
    assert first == again != other
    assert first.cacheable


def test_the_digest_ignores_a_scripts_other_variables(load):
    source = "seed = count = given\n@rule\ndef answer():\n    return np.ones(1).count\n"
    assert digest(ask, (load(source, 1),)) == digest(ask, (load(source, 2),))


def test_rules_that_are_defined_again_are_played_and_stay_out_of_the_cache(load, tmp_path):
    source = "@rule\ndef answer():\n    return {}\n"
    module = load(source.format(-1))
    assert kernels.bind(ask, (module,))() == -1
    files = set(tmp_path.rglob("*.nbi"))
    assert kernels.bind(ask, (load(source.format(-2), module=module),))() == -2
    assert set(tmp_path.rglob("*.nbi")) == files != set()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))]
)
def test_a_damaged_file_is_compiled_again_and_mended(load, tmp_path, suffix, damage):
    number = next(_numbers)
    module = load("@rule\ndef answer():\n    return given\n", number)

    def is_loaded():
        compiled = kernels._compile.__wrapped__(ask, (module,), "", digest(ask, (module,)))
        assert compiled() == number
        return bool(compiled.stats.cache_hits)

    assert not is_loaded()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert not is_loaded()
    os.utime(index := next(tmp_path.rglob("*.nbi")), (0, 0))
    assert is_loaded()
    assert index.stat().st_mtime > 0  # In use, so not to be pruned.


def test_a_full_disk_stops_nothing(load, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert (
        kernels.bind(ask, (load("@rule\ndef answer():\n    return given\n", np.int8(77)),))() == 77
    )


def test_compiling_prunes_old_and_surplus_kernels_and_nothing_else(load, tmp_path):
    source = "@rule\ndef answer():\n    return given\n"
    kernels.bind(ask, (load(source, 1000),))()
    folder = next(tmp_path.rglob("*.nbi")).parent

    def files(name, days):
        made = {folder / f"{name}-9.py311.{end}" for end in ("nbi", "1.nbc", "1.nbc.tmp.0a")}
        for file in made:
            file.touch()
            os.utime(file, (time.time() - days * 86400,) * 2)
        return made

    versions = [files(f"kernels.game_step_{age}", age) for age in range(cache.KEPT_VERSIONS + 3)]
    kept = set().union(
        *versions[: cache.KEPT_VERSIONS], files("kernels.rare_a", 29), files("theirs.f_a", 99)
    )
    gone = set().union(*versions[cache.KEPT_VERSIONS :], files("kernels.unused_a", 31))
    kernels.bind(ask, (load(source, 1001),))()
    assert {file for file in kept | gone if file.exists()} == kept
    assert len(list(folder.glob("kernels.part_*.nbi"))) == 2


JITCLASS = """
@numba.experimental.jitclass([])
class Box:
    def __init__(self): pass
    def value(self): return given
@rule
def answer(): return Box().value()
"""
BY_STRING = """
neighbour = type(np)('neighbour')
neighbour.helper = rule(lambda: given)
@rule
def answer(): return getattr(neighbour, 'helper')()
"""


@pytest.mark.parametrize("source", [JITCLASS, BY_STRING], ids=["jitclass", "getattr"])
def test_what_the_digest_cannot_follow_is_not_cached(load, source):
    assert not digest(ask, (load(source, 1),)).cacheable


def test_the_digest_follows_a_method_that_the_user_has_taught_numba(load, monkeypatch):
    registry = digests.builtin_registry
    source = """
lower = given
@numba.extending.overload_method(numba.types.Array, "flyflea_test")
def implementation(array): return lambda array: lower
@rule
def answer(): return np.ones(1).flyflea_test()
"""
    texts = []
    for given in (1, 1, 2):
        with monkeypatch.context() as patch:
            for name in ("functions", "attributes", "globals"):
                patch.setattr(registry, name, list(getattr(registry, name)))
            texts.append(digest(ask, (load(source, given),)).text)
    assert texts[0] == texts[1] != texts[2]


def test_a_rule_is_refused_once_a_helper_or_a_constant_has_changed_beneath_it(load):
    helper = "@rule\ndef helper():\n    return LIMIT[0]\n"
    source = f"LIMIT = np.ones(1)\n{helper}@rule\ndef answer():\n    return helper()\n"
    for change, name in [(helper, "helper"), ("LIMIT[0] = 2", "LIMIT")]:
        module = load(source)
        digest(ask, (module,))
        with pytest.raises(UsageError, match=f"the global {name}, which has changed"):
            digest(ask, (load(change, module=module),))
        digest(ask, (load(source, module=module),))
