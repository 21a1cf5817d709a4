"""Find each patient's dose. Usage: python dosing.py [PLOT.png]"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import regretless as rl

rng = np.random.default_rng(0)


def benefit(level):
    """Efficacy less toxicity at a dose in mg/kg. The agent never sees this formula."""
    return level**2 / (level**2 + 1) - 1 / (1 + np.exp(-(level - 3) / 0.4))


agent = rl.Agent(rl.SquareCB(), rl.Interval(0, 300), seed=0)
weights, doses = rng.uniform(45, 115, 3000), []
for weight in weights:
    decision = agent.decide({"weight": weight})
    agent.learn(decision, benefit(decision.action / weight) + rng.normal(0, 0.1))
    doses.append(decision.action)

best = max(np.linspace(0, 5, 501), key=benefit)
per_kilogram = np.median(doses[-500:] / weights[-500:])
print(f"The agent settled on about {per_kilogram:.1f} mg/kg; the best is {best:.1f}.")

plt.colorbar(plt.scatter(weights, doses, s=6, c=range(len(doses))), label="patient")
plt.plot([45, 115], [45 * best, 115 * best], color="red", label="best dose")
plt.gca().set(xlabel="weight (kg)", ylabel="dose (mg)")
plt.legend()
plt.savefig(sys.argv[1] if sys.argv[1:] else "dosing.png")
