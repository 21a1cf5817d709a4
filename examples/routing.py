"""Find the quickest route, seeing only each whole trip's delay.

Usage: python routing.py [PLOT.png [network.json]]

The optional file is node-link JSON whose edges have a `dist`. Without it, the network is a grid.
"""

import sys

import regretless as rl

if sys.argv[2:]:
    problem = rl.problems.Routing(sys.argv[2], length="dist")
else:
    problem = rl.problems.Routing(6)

policies = {"thompson": rl.Thompson(), "ucb": rl.UCB(), "square-cb": rl.SquareCB()}
result = rl.simulate(problem, policies, horizon=2000, runs=10)
print(result.summary())
result.plot(sys.argv[1] if sys.argv[1:] else "routing.png")
