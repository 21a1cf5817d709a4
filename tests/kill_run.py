"""Kill four processes that share a store, at random moments, and check what they acknowledged.

Usage: python kill_run.py FOLDER KILLS
"""

import os
import random
import signal
import sqlite3
import sys
import time
from pathlib import Path

import regretless as rl
from regretless.live import replica


def work(agent, receipts):
    with open(receipts, "ab", buffering=0) as file:
        while True:
            decision = agent.decide()
            file.write(f"decided {decision.id} {decision.action}\n".encode())
            agent.learn(decision, decision.id % 7)
            file.write(f"learnt {decision.id} {decision.id % 7}\n".encode())


def main(folder, kills):
    replica.REPLAY_SECONDS = 0.002  # So that kills land in snapshots too.
    agent, receipts = rl.Agent(rl.UCB(), 3, store=folder / "shared.db"), folder / "receipts"
    agent.learn(agent.decide(), 0)

    def start():
        if (pid := os.fork()) == 0:
            try:
                work(agent, receipts)
            finally:
                os._exit(1)
        return pid

    def kill(pid):
        os.kill(pid, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(pid, 0)[1]), "a worker failed by itself"

    rng, workers = random.Random(0), [start() for _ in range(4)]
    for _ in range(kills):
        time.sleep(rng.uniform(0, 0.06))
        kill(workers.pop(rng.randrange(4)))
        workers.append(start())
    for pid in workers:
        kill(pid)

    connection = sqlite3.connect(folder / "shared.db")
    assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    stored = {
        "decided": dict(connection.execute("SELECT id, action FROM decisions")),
        "learnt": dict(connection.execute("SELECT decision, reward FROM events")),
    }
    lines = [line.split() for line in receipts.read_text().splitlines()]
    assert len({(kind, id) for kind, id, _ in lines}) == len(lines) > kills
    assert all(float(stored[kind][int(id)]) == float(value) for kind, id, value in lines)
    model = rl.Agent.open(folder / "shared.db").learner.chooser.runner.model
    assert model.pulls.sum() == len(stored["learnt"])
    assert model.totals.sum() == sum(stored["learnt"].values())
    print(f"{kills} kills, {len(lines):,} acknowledged calls: none lost or counted twice")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
