"""Compiled code is loaded only if it is whole, private, and built from the sources that run."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import regretless as rl
from regretless.numerics import cache, fingerprint, jit

pytestmark = pytest.mark.skipif(not jit.ENABLED, reason="nothing is compiled")
posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and rights")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def loaded(value=3, module="regretless.numerics.jit"):
    """Call a new entry, as a new process would, and return whether it came from disk."""

    def double(x):
        return 2 * x

    double.__module__ = module
    entry = jit.entry(double)
    assert entry(value) == 2 * value
    return bool(entry.stats.cache_hits)


@pytest.fixture
def file():
    assert (loaded(), loaded()) == (False, True)
    (only,) = cache.folder().iterdir()
    return only


@pytest.fixture
def unpickled(file, monkeypatch):
    calls, loads = [], pickle.loads
    monkeypatch.setattr(pickle, "loads", lambda data: calls.append(data) or loads(data))
    return calls


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:1024] + bytes(512) + data[1536:],
        lambda data: data[: len(data) // 2],
        lambda data: b"",
    ],
    ids=["zeroed", "truncated", "empty"],
)
def test_damage_costs_one_compilation(file, unpickled, damage):
    file.write_bytes(damage(file.read_bytes()))
    assert (loaded(), unpickled) == (False, [])
    assert loaded()
    assert unpickled


def test_another_entrys_file_is_not_loaded(file):
    loaded(0.5)
    (other,) = set(cache.folder().iterdir()) - {file}
    file.write_bytes(other.read_bytes())
    assert (loaded(), loaded()) == (False, True)


def test_a_users_own_kernels_are_not_cached(root):
    loaded(module="regretless_plugin")
    assert not root.exists()


@posix
def test_what_is_written_is_private_whatever_the_umask():
    previous = os.umask(0)
    try:
        loaded()
    finally:
        os.umask(previous)
    paths = cache.folder(), *cache.folder().iterdir()
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600]


@posix
@pytest.mark.parametrize("part", ["file", "folder"])
@pytest.mark.parametrize("fault", ["group", "world", "owner"])
def test_what_others_can_write_is_not_unpickled(file, unpickled, part, fault):
    path = file if part == "file" else file.parent
    if fault != "owner":
        path.chmod(0o720 if fault == "group" else 0o702)
    elif os.geteuid() == 0:
        os.chown(path, 1, -1)
    else:
        pytest.skip("only root can give a file away")
    assert (loaded(), unpickled) == (False, [])
    assert loaded() == (part == "file")


def test_only_our_old_folders_are_removed(root, tmp_path):
    def make(path, days):
        path.mkdir(0o700, parents=True)
        (path / "file").touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
        return path

    recent = make(root / f"regretless-{'a' * 20}-0", 29)
    make(root / f"regretless-{'b' * 20}-0", 31)
    make(root / f"{'c' * 20}-cpython-311-numba-0.68.1", 31)
    foreign = [make(root / name, 99) for name in ("regretless-notes", f"umap_{'d' * 40}", "e" * 20)]
    link = root / f"regretless-{'f' * 20}-0"
    link.symlink_to(make(tmp_path / "elsewhere", 99))
    loaded()
    kept = {cache.folder(), link, *foreign}
    assert set(root.iterdir()) == {recent, *kept}
    assert (link / "file").exists()

    newer = [make(root / f"regretless-{days:020}-0", days) for days in range(1, 10)]
    loaded(0.5)
    assert set(root.iterdir()) == {*newer[:7], *kept}


def test_loading_counts_as_use(file):
    os.utime(file.parent, (0, 0))
    assert loaded()
    assert file.parent.stat().st_mtime > 0


def test_a_process_outlives_its_folder(file, root):
    shutil.rmtree(root)
    assert (loaded(), loaded()) == (False, True)


def test_a_cache_that_cannot_be_made_is_done_without(root):
    root.touch()
    assert (loaded(), loaded()) == (False, False)


@pytest.mark.parametrize("name", ["numpy", "scipy", "numba", "llvmlite"])
def test_the_fingerprint_has_the_libraries(name):
    assert f"{name} {sys.modules[name].__version__}" in fingerprint.FINGERPRINT


def test_another_fingerprint_loads_nothing(file, monkeypatch):
    monkeypatch.setattr(fingerprint, "FINGERPRINT", "another")
    shutil.copytree(file.parent, cache.folder())
    assert not loaded()


TINY = "from regretless.numerics.jit import entry\n@entry\ndef answer():\n    return 1\n"
IMPORT = "from regretless.numerics.tiny import answer"


@pytest.fixture
def tiny(tmp_path):
    """Copy the compiler into a package of its own, and return the source of its one entry."""
    package = tmp_path / "src" / "regretless"
    for part in ("base", "numerics"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(rl.__file__).parent / part, package / part, ignore=ignore)
    (package / "__init__.py").touch()
    (package / "numerics" / "tiny.py").write_text(TINY)
    return package / "numerics" / "tiny.py"


def run(path, *steps):
    """Return the entry's answer in a new process, and whether it came from disk."""
    script = "\n".join([*steps, "print(answer(), len(answer.stats.cache_hits))"])
    env = os.environ | {"PYTHONPATH": str(path)}
    output = subprocess.check_output([sys.executable, "-B", "-c", script], env=env)
    return tuple(map(int, output.split()))


def edit(tiny, answer):
    return f"import pathlib; pathlib.Path({str(tiny)!r}).write_text({TINY.replace('1', answer)!r})"


def test_code_is_not_saved_under_sources_that_came_after_its_import(tiny):
    assert run(tiny.parents[2], IMPORT, edit(tiny, "2")) == (1, 0)
    assert run(tiny.parents[2], IMPORT) == (2, 0)


def test_code_imported_after_an_edit_is_neither_loaded_nor_saved(tiny):
    path, early = tiny.parents[2], "import regretless.numerics.jit"
    assert run(path, IMPORT) == (1, 0)
    assert run(path, early, edit(tiny, "2"), IMPORT, edit(tiny, "1")) == (2, 0)
    assert run(path, IMPORT) == (1, 1)


def test_a_zip_is_cached_by_its_content(tiny, tmp_path):
    def pack():
        return shutil.make_archive(tmp_path / "package", "zip", tiny.parents[2])

    assert [run(pack(), IMPORT) for _ in range(2)] == [(1, 0), (1, 1)]
    tiny.write_text(TINY.replace("1", "2"))
    assert run(pack(), IMPORT) == (2, 0)


@pytest.mark.parametrize("lost", ["*.py", "tiny.py"])
def test_nothing_is_cached_without_the_sources(tiny, root, lost):
    path = tiny.parents[2]
    subprocess.run([sys.executable, "-m", "compileall", "-qb", path], check=True)
    for source in list(path.rglob(lost)):
        source.unlink()
    assert run(path, IMPORT) == (1, 0)
    assert not root.exists()
