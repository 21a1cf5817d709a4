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


def tracking():
    """On rewards that take more than two values. It follows the description in the manual."""
    means, doubts, ages, pulls = (np.zeros(ARMS) for _ in range(4))
    windows = [[[0.0, []], [0.0, []]] for _ in range(ARMS)]
    seen, played, products, gap, alarms, suspect = [], [], [], 0.0, 0.0, None
    measured = 0
    while True:
        t = len(seen)
        noise = min(sum(products), 2 * sum(sorted(products)[:-1]))
        variance = noise / max(len(products), 1) + (0.022 * gap) ** 2 + 1e-280
        hazard = gap**2 / (gap**2 + 3.6 * variance) * (alarms + 0.005) / (t + 100)
        behind = np.maximum(np.where(pulls > 0, means, -1e150).max() - means, 1e-140)
        with np.errstate(all="ignore"):
            promise = 0.15 + np.minimum(ARMS * pulls / (t + 1), 1)
            due = (
                0.0013
                * hazard
                * gap
                * promise
                * (ages + 1) ** 2
                * (1 / behind + 1 / (1.3 * gap + 1e-140))
            )
            w = np.exp(-(behind**2) / (0.82 * variance * (doubts + 1e-9)))
        w += np.minimum(np.minimum(due, ages + 1) ** 2 / (ages + 1), 1)
        w = np.where(pulls < 3, 1, 1e-3 * w / ARMS) if (pulls < 3).any() else w
        measuring = len(set(played[-3:])) + (t < 3) > 1 and len(products) < 20 + 0.02 * t
        if played and (measuring or suspect is not None):
            w[played[-1]] += 20 * w.sum()
        arm, loss = yield w / w.sum()
        reward = -loss
        doubts += 2.0 * gap**2 / (gap**2 + 3.6 * variance) * (alarms + 0.005) / (t + 101)
        ages += 1
        ages[arm] = 0
        pulls[arm] += 1
        restart = None
        if pulls[arm] <= 3:
            means[arm] += (reward - means[arm]) / pulls[arm]
            doubts[arm] = 1 / pulls[arm]
        else:
            deviation = math.sqrt(variance * (1 + doubts[arm]))
            z = (reward - means[arm]) / deviation
            confirmed, suspect = suspect == (arm, z > 0), None
            if abs(z) > 7 and len(products) >= 10:
                if confirmed or (z < 0 and means[arm] < means.max()):
                    restart = reward, 1.0
                else:
                    suspect, z = (arm, z > 0), np.clip(z, -8, 8)
                    reward = means[arm] + z * deviation
            if restart is None:
                doubts[arm] /= 1 + doubts[arm]
                means[arm] += doubts[arm] * (reward - means[arm])
                for window, sign in zip(windows[arm], (-1, 1), strict=True):
                    window[0] = max(window[0] + min(sign * z, 8) - 0.145, 0)
                    window[1] = [*window[1], reward] if window[0] else []
                    if window[0] > 29 and restart is None:
                        restart = np.mean(window[1]), 1 / len(window[1])
        if restart is not None:
            alarms += 1 if means[arm] == means.max() else 2.2
            doubts += 0.03
            (means[arm], doubts[arm]), windows[arm] = restart, [[0.0, []], [0.0, []]]
        seen.append(reward)
        played.append(arm)
        if t >= 2 and len(set(played[-3:])) == 1:
            products.append(np.abs(np.diff(seen[-3:])).prod())
        if t + 1 < 100 or (t + 1) % (ARMS + 16) == 0:
            gaps, measured = np.sort(means[pulls > 0].max() - means[pulls > 0]), measured + 1
            gap += (gaps[len(gaps) // 2] - gap) * max(0.5 / math.sqrt(measured), 0.002)
