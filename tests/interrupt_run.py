"""Interrupt an agent's calls at random moments, and compare it with one that was left in peace.

Usage: python interrupt_run.py FOLDER INTERRUPTS [timer|calls]

"timer" raises from a real signal. "calls" raises at the n-th Python or C call, so it reaches
moments too short for a timer to hit.
"""

import faulthandler
import gc
import signal
import sqlite3
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from samples.write import Averages

import regretless as rl
from regretless.live import chooser, replica, setup

POLICIES = {
    "linear": lambda: rl.SquareCB(rl.Linear()),
    "adaptive": rl.Adaptive,
    "own": Averages,
    "auto": rl.Auto,
}
PROBE = {"x": 0.3, "kind": "k1"}


def by_timer(call, size):
    """Run a call, interrupted after so many tenths of a microsecond. Return how long it took."""
    armed = False

    def stop(number, frame):
        if armed:
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, stop)
    began = time.perf_counter()
    try:
        armed = True
        signal.setitimer(signal.ITIMER_REAL, size / 1e7)
        call()
    finally:
        armed = False  # A signal that another thread took may be handled late.
        signal.setitimer(signal.ITIMER_REAL, 0)
    return (time.perf_counter() - began) * 1e7


def by_calls(call, size):
    count = 0

    def watch(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_return")
        if count == size:
            sys.setprofile(None)
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        call()
    finally:
        sys.setprofile(None)
    return count


def next_call(rng, agent, fixed):
    """Return a name, and a function from an agent to a call that is ready to make."""
    contexts = [{"x": rng.normal(), "kind": f"k{rng.geometric(0.2)}"} for _ in range(3)]
    rewards, waiting, luck = rng.random(3).tolist(), len(agent.open_decisions()), rng.random()
    if luck < 0.04 and not fixed:
        if "d" in agent.actions:
            return "remove", lambda a: lambda: a.remove_action("d")
        return "add", lambda a: lambda: a.add_action("d")
    if luck < 0.07:
        table = {"action": list("abc"), "reward": rewards, "x": rng.normal(size=3)}
        log = rl.read_log(table, context=["x"])
        return "warm", lambda a: lambda: a.warm_start(log)
    if luck < 0.2 and waiting >= 3:
        return "learn_many", lambda a: partial(a.learn_many, a.open_decisions()[:3], rewards)
    if luck < 0.3:
        return "decide_many", lambda a: lambda: a.decide_many(contexts)
    if luck < 0.7 and waiting:
        return "learn", lambda a: partial(a.learn, a.open_decisions()[-1].id, rewards[0])
    return "decide", lambda a: lambda: a.decide(contexts[0])


def seen(agent):
    opened = [(d.action, d.probability) for d in agent.open_decisions()]
    return agent.diagnostics(), opened, agent.probabilities(PROBE), agent.estimates(PROBE)


def is_free(agent, store):
    """Another thread, and another connection, can go ahead."""
    thread = threading.Thread(target=lambda: agent.actions, daemon=True)
    thread.start()
    thread.join(30)
    if store:
        rl.Agent.open(store, agent.policy)._ledger.log.database.write(
            lambda cursor: cursor.execute("BEGIN IMMEDIATE")
        )
    return not thread.is_alive()


def trial(name, store, seed, interrupt, lengths):
    """Play one agent through its first refits. Return how many calls ended before and after."""
    rng, policy, counts = np.random.default_rng(seed), POLICIES[name](), np.zeros(2, int)
    options = {"seed": seed, "durable": False}
    agent = rl.Agent(policy, list("abc"), store=store, **options)
    twin = rl.Agent(policy, list("abc"), **options)
    for step in range(150):
        kind, prepare = next_call(rng, twin, name == "own")
        call, before, usual = prepare(agent), seen(twin), lengths.setdefault((name, kind), [])
        try:
            if len(usual) < 3 or rng.random() < 0.2:
                usual.append(interrupt(call, 10**9))
            else:  # Somewhere within the length of an earlier call of this kind.
                interrupt(call, 1 + int(rng.choice(usual[-50:]) * rng.random()))
        except KeyboardInterrupt:
            assert step % 8 or is_free(agent, store)
            undone = seen(agent) == before
            counts[int(not undone)] += 1
            if undone:
                continue
        prepare(twin)()
        assert seen(agent) == seen(twin), (name, seed, step, kind)
    agent.close()
    if store:
        assert seen(rl.Agent.open(store, policy)) == seen(twin)
        assert sqlite3.connect(store).execute("PRAGMA integrity_check").fetchone() == ("ok",)
    return counts


def main(folder, wanted, how):
    replica.REPLAY_SECONDS = 0.002  # So that interrupts land in snapshots too.
    setup._FIRST_ROOM, chooser._ROOM_A_COLUMN = 64, 1  # And while tables grow.
    sys.unraisablehook = lambda lost: None  # Python drops one that lands in a finaliser.
    for name in POLICIES:  # Compiling is not what is tried here.
        trial(name, None, 0, lambda call, size: bool(call()), {})
    for where in ("memory", "store"):
        counts, lengths, seed = np.zeros(2, int), {}, 0
        while counts.sum() < wanted:
            faulthandler.dump_traceback_later(120, exit=True)
            store = folder / f"{how}{seed}.db" if where == "store" else None
            name = list(POLICIES)[seed % len(POLICIES)]
            counts += trial(name, store, seed, by_timer if how == "timer" else by_calls, lengths)
            seed += 1
            gc.collect()
        assert counts.min() > 0
        print(f"{where}: {counts.sum():,} interrupts, {counts[0]:,} before and {counts[1]:,} after")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), (sys.argv[3:] or ["timer"])[0])
