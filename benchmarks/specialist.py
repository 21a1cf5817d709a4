"""Discounted Gaussian Thompson sampling and UCB, told the rewards' deviation: a rival to tune."""

import itertools
import math

import numba
import numpy as np

#: Whether it samples, its memory in rounds, and its width in deviations.
SETTINGS = list(
    itertools.product((True, False), (300, 3000, 30_000, math.inf), (0.1, 0.3, 0.6, 1, 2))
)


@numba.njit
def _play(rewards, batch, deviation, samples, memory, width, rng):
    rounds, arms = rewards.shape
    counts, means, kept = np.zeros(arms), np.zeros(arms), 1 - 1 / memory
    played = np.zeros(rounds, np.int64)
    for t in range(rounds):
        best = -math.inf
        level = math.sqrt(2 * math.log(2 + min(t, memory)))
        for arm in range(arms):
            luck = rng.standard_normal()
            bonus = width * deviation * (luck if samples else level + 1e-9 * luck)
            score = (
                means[arm] + bonus / math.sqrt(counts[arm]) if counts[arm] else 1e300 * (9 + luck)
            )
            if score > best:
                best, played[t] = score, arm
        if (t + 1) % batch == 0:
            for s in range(t + 1 - batch, t + 1):
                for arm in range(arms):
                    counts[arm] = max(counts[arm] * kept, 1e-100) if counts[arm] else 0.0
                counts[played[s]] += 1
                means[played[s]] += (rewards[s, played[s]] - means[played[s]]) / counts[played[s]]
    return played


def play(case, setting, seed):
    noise = (case.rewards - case.means).std()
    samples, memory, width = setting
    return _play(
        case.rewards,
        case.batch,
        noise,
        samples,
        float(memory),
        float(width),
        np.random.default_rng(seed),
    )
