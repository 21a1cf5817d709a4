"""A worker gives numbers only if it runs the client's code, and a study keeps no others."""

import shutil
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import regretless as rl
from regretless.numerics import fingerprint

JOB = rl.problems.Bernoulli([0.5, 0.2]), {"p": rl.UCB()}, 50, 3


@pytest.fixture
def study(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text(
        'horizon = 50\nruns = 1\nproblems = ["bernoulli([0.5, 0.2])"]\npolicies = ["ucb"]'
    )
    return path


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package, which new workers import in place of this process's."""
    copy = shutil.copytree(Path(rl.__file__).parent, tmp_path / "src" / "regretless")
    monkeypatch.syspath_prepend(copy.parent)
    return copy


def worker(setup=""):
    return ProcessPoolExecutor(1, get_context("spawn"), exec, (setup,))


def refuses(study, executor, message):
    with pytest.raises(ValueError, match=message):
        rl.run_study(study, executor=executor)
    assert not list(study.parent.rglob("*.cell"))


def append_to(source):
    source.write_text(source.read_text() + "# Edited.\n")


def test_a_worker_with_other_sources_is_refused(study, package):
    append_to(package / "simulation" / "loop.py")
    with worker() as other:
        refuses(study, other, "a worker runs other code")


def test_a_worker_with_another_library_is_refused(study):
    with worker("import numpy; numpy.__version__ += '.post1'") as other:
        refuses(study, other, "it has [^;]*numpy [0-9.]+post1")


def test_a_worker_that_lacks_the_check_is_refused(study, package):
    (package / "simulation" / "cluster.py").unlink()
    (package / "simulation" / "__init__.py").write_text("")
    (package / "simulation" / "block.py").write_text("")  # Nor can it unpickle a plan.
    with worker() as other:
        refuses(study, other, "an older regretless")


def test_a_copy_is_accepted_until_it_is_edited(study, package):
    local = rl.simulate(*JOB)
    with worker() as pool:
        assert np.array_equal(rl.simulate(*JOB, executor=pool).curves["p"], local.curves["p"])
        append_to(package / "simulation" / "loop.py")
        refuses(study, pool, "cannot tell which code a worker runs")


def test_unknown_sources_run_only_here_and_neither_reuse_nor_keep_cells(study, monkeypatch):
    assert [rl.run_study(study).reused for _ in range(2)] == [0, 1]
    monkeypatch.setattr(fingerprint, "holds", lambda: False)
    assert rl.run_study(study).reused == 0
    shutil.rmtree(study.with_suffix(".cells"))
    with ThreadPoolExecutor(1) as threads:
        rl.run_study(study, executor=threads)
    refuses(study, Executor(), "cannot tell which code this process runs")


def test_a_dask_client_is_an_executor():
    from distributed import Client

    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **options) as client:
        remote = rl.simulate(*JOB, executor=client)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] >= 3
    assert np.array_equal(remote.curves["p"], rl.simulate(*JOB).curves["p"])


@pytest.mark.parametrize("executor", [4, 0, "tcp://127.0.0.1:8786", ProcessPoolExecutor])
def test_anything_else_is_no_executor(executor):
    with pytest.raises(TypeError, match="Executor or a Dask Client"):
        rl.simulate(*JOB, executor=executor)
