import os

# Workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import json
import sys
import time

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


class Output:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, in an empty folder."""
    from regretless.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["regretless", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Output(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(params=["memory", "store"])
def make(request, tmp_path):
    import regretless as rl

    where = {"store": tmp_path / "a.db", "durable": False} if request.param == "store" else {}
    return lambda policy=None, actions="ab", **options: rl.Agent(
        policy or rl.UCB(), list(actions), **where, **options
    )


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now
