"""Slow, obvious versions of the policies, written from their papers. Losses are in [0, 1].

Each is a generator: it yields a distribution, and is sent the arm played and its loss.
"""

import math

import numpy as np
from scipy import integrate, optimize, stats

ARMS = 4


def among_best(scores):
    best = np.isclose(scores, scores.max(), rtol=1e-9, atol=0)
    return best / best.sum()


def igw(estimates, gamma):
    gaps = 4 * gamma * (estimates.max() - estimates)
    lam = optimize.brentq(lambda lam: (1 / (lam + gaps)).sum() - 1, 0.999, len(gaps) + 1)
    return 1 / (lam + gaps)


def from_counts(rule):
    pulls, wins = np.zeros(ARMS), np.zeros(ARMS)
    while True:
        with np.errstate(all="ignore"):
            chances = rule(pulls, wins, pulls.sum())
        arm, loss = yield chances
        pulls[arm] += 1
        wins[arm] += 1 - loss


def ucb(n, wins, t):
    return among_best(np.where(n > 0, wins / n + np.sqrt(2 * math.log(max(t, 2)) / n), 1e9))


def kl_ucb(n, wins, t):
    def bound(mean, level):
        def excess(q):
            return stats.entropy([mean, 1 - mean], [q, 1 - q]) - level

        return optimize.brentq(excess, mean, 1 - 1e-15, xtol=1e-15)

    level = math.log(max(t, 2))
    return among_best(
        np.array([bound(w / k, level / k) if k else 9 for w, k in zip(wins, n, strict=True)])
    )


def epsilon_greedy(n, wins, t):
    share = min(1, (ARMS * math.log(t + 2) / (t + 1)) ** (1 / 3))
    return share / ARMS + (1 - share) * among_best(np.where(n > 0, wins / n, 2))


def square_cb(n, wins, t):
    return igw(np.where(n > 0, wins / n, 2), 7.0)


def winning_chances(laws, low, high):
    grid = np.linspace(low, high, 4001)
    below = np.array([law.cdf(grid) for law in laws])
    return np.array(
        [
            integrate.simpson(law.pdf(grid) * np.delete(below, arm, axis=0).prod(axis=0), x=grid)
            for arm, law in enumerate(laws)
        ]
    )


def thompson(n, wins, t):
    return winning_chances(
        [stats.beta(1 + w, 1 + k - w) for w, k in zip(wins, n, strict=True)], 0, 1
    )


def discounted_ucb(discount=0.9, c=0.3):
    n, total = np.zeros(ARMS), np.zeros(ARMS)
    while True:
        with np.errstate(all="ignore"):
            index = 1 - total / n + c * np.sqrt(math.log(1 + max(n.sum(), 1)) / n)
        arm, loss = yield among_best(np.where(n > 0, index, 1e9))
        n, total = discount * n, discount * total
        n[arm] += 1
        total[arm] += loss


def minimise(objective):
    """Minimise over the simplex with a general optimiser."""

    def softmax(z):
        weights = np.exp(np.append(z, 0) - np.append(z, 0).real.max())
        return weights / weights.sum()

    def gradient(z):  # By complex steps, which are exact.
        return np.array(
            [objective(softmax(z + 1e-20j * axis)).imag / 1e-20 for axis in np.eye(len(z))]
        )

    found = optimize.minimize(
        lambda z: objective(softmax(z)), np.zeros(ARMS - 1), jac=gradient, tol=1e-9
    )
    return softmax(found.x)


def barrier_divergence(u, y, rates):
    return ((u / y - 1 - np.log(u / y)) / rates).sum()


def step(y, vector, rates, entropy=0):
    return minimise(
        lambda w: (
            w @ vector
            + barrier_divergence(w, y, rates)
            + entropy * (w * np.log(w / y) / rates).sum()
        )
    )


def exp3(rate):
    totals = np.zeros(ARMS)
    while True:
        w = minimise(lambda w: w @ totals + (w * np.log(w)).sum() / rate)
        arm, loss = yield w
        totals[arm] += loss / w[arm]


def tsallis_inf():
    totals = np.zeros(ARMS)
    for t in range(1, 10**6):
        rate = 4 / math.sqrt(t)
        w = minimise(lambda w, rate=rate: w @ totals - 4 * np.sqrt(w).sum() / rate)
        arm, loss = yield w
        baseline = 0.5 * (w >= rate**2)
        totals += baseline
        totals[arm] += (loss - baseline[arm]) / w[arm]


def broad_omd(kind, rate, horizon):
    """Rows 2, 3 and 4 of Wei and Luo's table, at a given rate."""
    y, m, rates = np.full(ARMS, 1 / ARMS), np.zeros(ARMS), np.full(ARMS, rate)
    limits, mix = np.full(ARMS, 2.0 * ARMS), (kind == "best-path") / horizon
    while True:
        w = step(y, m, rates)
        p = (1 - mix) * w + mix / ARMS
        arm, loss = yield p
        estimate = m.copy()
        estimate[arm] += (loss - m[arm]) / p[arm]
        correction = 6 * rates * w * (estimate - m) ** 2 * (kind == "best-path")
        y = step(y, estimate + correction, rates)
        if kind != "small-loss":
            m[arm] = loss
        if kind == "best-path":
            raised = 1 / p > limits
            limits[raised], rates[raised] = (
                2 / p[raised],
                rates[raised] * math.exp(1 / math.log(horizon)),
            )


def recency_omd(rate):
    x = w = np.full(ARMS, 1 / ARMS)
    previous = 0.0
    while True:
        arm, loss = yield w
        x = step(x, np.eye(ARMS)[arm] * (loss - previous) / w[arm], rate)
        bias = 8 * rate * (1 - loss) / (1 + 8 * rate * (1 - loss))
        w, previous = (1 - bias) * x + bias * np.eye(ARMS)[arm], loss


def minority_omd(rate, threshold):
    x = y = w = np.full(ARMS, 1 / ARMS)
    m, last, minority = np.zeros(ARMS), np.zeros(ARMS), np.ones(ARMS, bool)
    while True:
        arm, loss = yield w
        estimate = m + np.eye(ARMS)[arm] * (loss - m[arm]) / w[arm]
        last[arm] = loss
        if minority[arm]:
            anchor, anchor_loss = arm, loss
        minority = x < threshold
        m = np.where(minority, anchor_loss, last)
        y = step(y, estimate, rate, ARMS)
        x = step(y, m, rate, ARMS)
        bias = 8 * rate * (1 - anchor_loss) / (1 + 8 * rate * (1 - anchor_loss))
        w = x - bias * x * minority
        w[anchor] += bias * x[minority].sum()


def adaptive():
    totals, energy, pulls, m = np.zeros(ARMS), np.zeros(ARMS), np.zeros(ARMS), np.full(ARMS, 0.5)
    challenger, credit = None, 0.0
    while True:
        w = minimise(lambda w: w @ (totals + m) - np.log(w) @ np.sqrt(7 + energy) / 2)
        p = w if challenger is None else 0.75 * w + 0.25 * np.eye(ARMS)[challenger]
        arm, loss = yield p
        error = loss - m[arm]
        surprised = pulls[arm] >= 4 and error < -2.1 * math.sqrt(energy[arm] / max(pulls[arm], 1))
        if challenger is None and w[arm] < 0.25 and surprised:
            challenger, credit = arm, 0.0
        if arm == challenger:
            credit = min(credit + w @ m - loss, 2.5)
            challenger = arm if credit > 0 and w[arm] < 0.25 else None
        totals += m + np.eye(ARMS)[arm] * error / p[arm]
        energy += error**2 * (np.eye(ARMS)[arm] - w) ** 2
        pulls[arm] += 1
        m[arm] += error * max(1 / pulls[arm], 0.08)
