"""A slow, obvious `Auto`, written from the sections "Auto" and "The guard" of the manual.

One-letter names are the manual's.
"""

from bisect import insort
from dataclasses import dataclass
from itertools import pairwise
from math import exp, sqrt

import numpy as np

GAINS = np.array([1e-4, *np.geomspace(0.003, 0.5, 4)])


def dec(x):
    return (1 + x / 64) ** -64


def up(x, variance):
    return max(x, -2 * sqrt(variance))


def clip(x, low, high):
    return min(max(x, low), high)


def without_spike(r, ordered):
    """`ordered` holds all rewards, `r` included, in ascending order."""
    if len(ordered) < 10 or ordered[1] == ordered[-2]:
        return r
    low, high = ordered[1], ordered[-2]
    span = high - low
    if r - high > 4 * span:
        return high + span / 2
    return low - span / 2 if low - r > 4 * span else r


@dataclass
class Guess:
    w: float = 0.0
    c: float = 0.0
    y: float = 0.0
    m: float = 0.0
    v: float = 1.0


def merging_cost(one, two):
    v = one.v + two.v
    return min(one.w, two.w) * ((one.m - two.m) ** 2 / v + ((one.v - two.v) / v) ** 2)


class Arm:
    def __init__(self):
        self.guesses = [Guess(w=1.0), Guess(), Guess(), Guess()]
        self.n = self.last_round = self.alarms_met = 0
        self.alarmed = False
        self.e = self.p = self.f = 0.0
        self.s = self.P = self.F = 1.0
        self.reward = self.step = self.b = self.H = 0.0
        self.sums = np.zeros(5)

    @property
    def oldest(self):
        return self.guesses[0]

    def learn_noise(self, r, b, mu, span):
        step = r - self.reward
        if self.n > 1:
            before = (self.reward - mu or -step) if self.n == 2 else self.step
            x = 2 / (1 / abs(step) + 1 / abs(before)) if step * before < 0 else 0.0
            weight, sign = dec(40 * b * self.b), np.sign(before)
            square, self.H = weight * x**2, self.H / (1 + b / 10)
            if x and (sign < 0 or x > 2 * span) and square > self.H:
                square, x, self.H = self.H, sqrt(self.H), square
            terms = [weight, weight * x, square, sign * square, sign * square * x]
            self.sums = self.sums / (1 + b / 10) + terms
        self.reward, self.step, self.b = r, step, b

    def learn_guesses(self, r):
        fits = [((r - g.m) ** 2 / (g.v + self.s), g.v) for g in self.guesses]
        least = min(z for z, _ in fits)
        factors = [dec((z - least) / 2) / sqrt(v + self.s) for z, v in fits]
        for g, factor in zip(self.guesses, factors, strict=True):
            g.w *= max(factor, exp(-3) * max(factors))
            g.c += 1
            g.y += (r - g.y) / g.c
            gain = g.v / (g.v + self.s)
            g.m += gain * (r - g.m)
            g.v = gain * self.s

    def merge(self):
        """Return whether the merger confirms a change."""
        i = np.argmin([merging_cost(*pair) for pair in pairwise(self.guesses)])
        older, newer = self.guesses[i : i + 2]
        changed = i == 0 and newer.w > 5 * older.w and newer.c < self.n - 4
        kept = newer if newer.w > older.w else older
        self.guesses[i : i + 2] = [Guess(older.w + newer.w, kept.c, kept.y)]
        total = sum(g.w for g in self.guesses)
        for g in self.guesses:
            g.w /= total
        return bool(changed)


class Beliefs:
    def __init__(self, arms, tracking, rewards):
        self.arms = [Arm() for _ in range(arms)]
        self.prior_changes, self.patience, self.checking = (
            (6, 1, 0.6) if tracking else (0.7, 1.5, 0.75)
        )
        self.rewards = rewards
        self.t = self.last_review = self.next_review = self.E = self.C = self.A = 0
        self.mu = self.best = self.h = self.J = 0.0
        self.tau = self.V = self.k = 1.0

    def refresh(self, arm):
        N, X2 = arm.sums[0], arm.sums[2] + arm.H
        gap = max(self.best - arm.oldest.y, 0) if arm.n else 0
        noise = max((X2 + self.k * self.V) / (N + self.k), X2 / (N + 1))
        arm.s = noise + 2 / 3 * self.J * gap + 1e-6 * self.tau
        first = max(self.tau, max(self.best - self.mu, 0) ** 2 / 4)
        for g in arm.guesses:
            mean, variance = (self.mu, first) if g.c >= arm.n else (arm.f, arm.F)
            g.v = 1 / (1 / variance + g.c / arm.s)
            g.m = mean + g.v * g.c / arm.s * (g.y - mean)
        arm.e = sum(g.w * g.m for g in arm.guesses)

    def learn(self, index, r, span):
        arm, K = self.arms[index], len(self.arms)
        self.t += 1
        d, arm.last_round = self.t - arm.last_round, self.t
        self.E += min(d, 100 * K)
        b = self.h * d if arm.n else 0.0
        arm.n += 1
        arm.learn_noise(r, b, self.mu, span)
        q = 0.3 * self.C * arm.F * d / (self.E * arm.s)
        for g in arm.guesses:
            g.c /= 1 + g.c * q
        contagion = 5 * (self.A - arm.alarms_met) / (10 + self.A)
        arm.guesses.append(Guess(w=b + contagion, m=arm.f, v=arm.F))
        arm.learn_guesses(r)
        self.C += arm.merge()
        self.refresh(arm)
        if arm.oldest.w < 0.2 and arm.oldest.c > 8 and not arm.alarmed:
            self.A += 1
            arm.alarmed = True
        elif arm.oldest.w >= 0.8:
            arm.alarmed = False
        arm.alarms_met = self.A
        if self.t >= self.next_review:
            self.review()

    def review(self):
        t, K, C = self.t, len(self.arms), self.C
        U = np.var(self.rewards) + (1e-12 * np.mean(self.rewards)) ** 2 + 1e-200
        self.review_noise(U)
        self.review_prior(U)
        self.h = (self.prior_changes + C + 6 * C / (C + 3)) / (self.E + 1000 * K)
        for arm in self.arms:
            self.review_fresh_prior(arm)
            self.refresh(arm)
        self.last_review, self.next_review = t, t + min(t / 16, 4 * K + 16)

    def review_noise(self, U):
        N, X1, X2, S2, S3 = sum(arm.sums / (arm.sums[0] + 300) for arm in self.arms)
        u = 1 / (300 * (1 + sum(arm.sums[0] for arm in self.arms)) ** 2)
        self.V = (X2 + u * U) / (N + u)
        self.J = max(min(S3 / X2, 3 * S2 / X1), 0) if X2 else 0.0
        self.k = 10 + self.J**2 / self.V

    def review_prior(self, U):
        t, K = self.t, len(self.arms)
        pulled = [arm for arm in self.arms if arm.n]
        L = len(pulled)
        o = np.array([up(arm.e - self.mu, self.tau) for arm in pulled])
        c, v, s = np.transpose([(arm.oldest.c, arm.oldest.v, arm.s) for arm in pulled])
        least = self.V / (1 + 2 * t / K)
        T = max(sum(o**2 + v) - sum(o) ** 2 / L, 0) / max(L - 1, 1) + least
        if t < 2 * K:
            self.mu, self.tau = np.mean(self.rewards), U
        else:
            a = clip(20 * K / t, 0.01, 1) if 1e-6 < T / self.tau < 1e6 else 1
            self.mu += a * sum(o) / max(sum(c * v / s), L / 4)
            self.tau = max(self.tau + a * (T - self.tau), least)
        self.best = max(arm.e for arm in self.arms)

    def review_fresh_prior(self, arm):
        t, K = self.t, len(self.arms)
        B = 2.5 * self.tau + 0.05 * self.V / sqrt(t)
        if arm.n <= 1:
            arm.p, arm.P = self.mu, B
        else:
            a = (t - self.last_review) / t
            x = up(arm.e - arm.p, arm.F) if t > 20 * K else arm.e - arm.p
            arm.p += a * x
            arm.P += a * (2 * (1 - a) * max(x, 0) ** 2 + arm.oldest.v - arm.P)
        way = self.C / (self.C + self.patience * K)
        arm.f, arm.F = self.mu + way * (arm.p - self.mu), B + way * (arm.P - B)

    def lag(self, arm):
        return max(other.e for other in self.arms) - arm.e

    def weight(self, arm):
        top = max(other.e for other in self.arms)
        if arm.e == top or not arm.n:
            return 1.0
        doubt = 0.0
        for g in arm.guesses:
            z = max(top - g.m, 0) / sqrt(g.v)
            doubt += g.w * dec(z * (2.5 + z / 2))
        z = (top - arm.f) / sqrt(arm.F)
        G = 0.4 - z if z < 0 else 0.4 * dec(z * (1.2 + 0.3 * z))
        d = self.t + 1 - arm.last_round
        check = self.checking * self.h * d * G / max((top - arm.e) / sqrt(arm.F), 0.1)
        return min(doubt + check, 1.0)

    def chances(self):
        weights = np.array([self.weight(arm) + 1e-9 for arm in self.arms])
        return weights / weights.sum()


class AutoTwin:
    def __init__(self, arms, tracking=False):
        self.ordered, self.rewards = [], []
        self.plain, self.levelled = (Beliefs(arms, tracking, self.rewards) for _ in range(2))
        self.levels, self.errors = np.zeros(5), np.zeros(5)
        self.met = np.zeros(arms)
        self.evidence = 1.0

    def learn(self, arm, reward):
        insort(self.ordered, reward)
        self.rewards.append(without_spike(reward, self.ordered))
        sets = self.plain, self.levelled
        first, second = (beliefs.arms[arm] for beliefs in sets)
        best = np.argmin(self.errors)
        d = self.plain.t + 1 - first.last_round
        behind = all(beliefs.lag(beliefs.arms[arm]) > 0 for beliefs in sets)
        e, residual, noise = first.e, reward - second.e, first.s + second.s
        span = np.ptp([without_spike(self.ordered[end], self.ordered) for end in (0, -1)])
        self.plain.learn(arm, reward, span)
        self.levelled.learn(arm, reward - self.levels[clip(best + 1, 2, 4)], span)
        if first.n < 4:
            return
        M, x = self.levels[best] - self.met[arm], reward - e
        self.met[arm] += M * clip((first.e - e) / x, 0, 1) if x else 0
        if d > 2 and behind:
            Q = noise + sum(s.arms[arm].oldest.v + s.arms[arm].b * s.tau for s in sets)
            self.evidence = clip(self.evidence + clip(2 * (x - 0.3 * M) * M / Q, -3, 3), -20, 20)
        self.errors = self.errors * (1 - 1e-4) + (residual - self.levels) ** 2
        self.levels += np.maximum(GAINS, 1 / self.plain.t) * (residual - self.levels)

    def shared(self):
        if np.argmin(self.errors) == 0 or self.evidence < -4.6:
            return 0.0
        return 1.0 if self.evidence > 4.6 else 1 / (1 + exp(-self.evidence))

    def chances(self):
        shared = self.shared()
        return (1 - shared) * self.plain.chances() + shared * self.levelled.chances()


class GuardTwin:
    """The chances `reserved` for arms that are owed pulls, with no declared range."""

    def __init__(self, arms):
        self.rewards = [[] for _ in range(arms)]
        self.reserved = np.zeros(arms)
        self.next_plan = 0

    def learn(self, arm, reward):
        self.rewards[arm].append(reward)
        learnt = sum(map(len, self.rewards))
        if learnt >= self.next_plan:
            self.plan(learnt + 1)
            self.next_plan = learnt + (learnt + 1) / 40

    def plan(self, t):
        K = len(self.rewards)
        means = {arm: np.mean(rewards) for arm, rewards in enumerate(self.rewards) if rewards}
        gaps = {arm: max(means.values()) - mean for arm, mean in means.items()}
        far = 2 * np.mean(list(gaps.values()))
        for arm, rewards in enumerate(self.rewards):
            owed = 1.5 * (sqrt(t / K + 200) - sqrt(200))
            if np.count_nonzero(np.diff([0, *rewards])) < 6:
                owed *= 4
            elif gaps[arm] > far:
                owed *= far / gaps[arm]
            self.reserved[arm] = clip(10 * (int(owed) - len(rewards)) / t, 0, 1 / K)
        if self.reserved.sum() > 1 - 1 / K:
            self.reserved *= (1 - 1 / K) / self.reserved.sum()
