"""Fork while a thread uses an agent in memory, through its refits.

Usage: python fork_run.py FORKS
"""

import os
import signal
import sys
import threading

import numpy as np

import regretless as rl


def play(agent, rounds):
    decisions = []
    for x in np.linspace(-1, 1, rounds):
        decisions.append(agent.decide([x]))
        agent.learn(decisions[-1], x)
    return decisions


def main(forks):
    busy, stopping = rl.Agent(rl.SquareCB(rl.Linear(half_life=100)), 3), threading.Event()
    idle = {seed: rl.Agent(rl.Uniform(), 1000, seed=seed) for seed in (None, 0)}
    for agent in (busy, *idle.values()):
        play(agent, 20)

    def work():
        while not stopping.is_set():
            play(busy, 100)

    thread, (source, sink) = threading.Thread(target=work), os.pipe()
    thread.start()
    try:
        for _ in range(forks):
            if (pid := os.fork()) == 0:
                signal.alarm(30)
                play(busy, 1200)
                draws = [hash(tuple(d.action for d in play(agent, 5))) for agent in idle.values()]
                os.write(sink, f"{draws[0]} {draws[1]}\n".encode())
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0, "a child hung or failed"
    finally:
        stopping.set()
    unseeded, seeded = zip(*map(bytes.split, os.read(source, 10**6).splitlines()), strict=True)
    assert (len(set(unseeded)), len(set(seeded))) == (forks, 1)
    print(f"{forks} forks")


if __name__ == "__main__":
    main(int(sys.argv[1]))
