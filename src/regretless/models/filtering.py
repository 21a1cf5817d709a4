"""How a sum of effects learns from a reward: by assumed density filtering."""

from typing import TYPE_CHECKING, NamedTuple

from regretless.base.arrays import Floats, Ints
from regretless.features.encoder import FLAG
from regretless.models import drift
from regretless.models.effects import (
    CROSS,
    DRIFT,
    GROUP,
    KNOWN,
    MAIN,
    MASS,
    OWNER,
    PARENT,
    SEEN,
    SHADOWS,
    SHARED,
    SUM,
    TIME,
    USES,
    VARIANCE,
    Effects,
    make_room,
)
from regretless.models.link import LOG, LOGIT, Link
from regretless.numerics.jit import entry, subroutine
from regretless.numerics.state import Scalars
from regretless.numerics.table import paired
from regretless.numerics.vectors import fill, larger
from regretless.spaces.space import Turn

if TYPE_CHECKING:
    from regretless.models.additive import SumOfEffects


class _Constants(NamedTuple):
    pooling: float = 2.0  # The pooled noise is worth so many rewards, and one rare one.
    matters: float = 0.1  # The variance of a key that matters.
    floor: float = 0.06  # The least under which a change is looked for.
    steady: float = 0.01  # The variance from steady change beyond which more of it
    again: float = 2.5  # needs only so many deviations to be believed.
    review: float = 400.0  # The most rounds between reviews of the priors, if sites are few.


_CHOSEN = _Constants()
_NEWTON_STEPS = 6


class Running(Scalars):
    """A `level` that all actions share, with its variance and its clock of change.

    `squares` and `count` give the pooled dispersion, and `misses` the squared error in rewards.
    `guess` is what the last reward was predicted to be.
    """

    level: float = 0.0
    doubt: float = 0.0
    clock: float = 0.0
    squares: float = 0.0
    count: float = 0.0
    misses: float = 0.0
    guess: float = 0.0
    restricted: int = 0
    crowded: int = 0


@subroutine
def _touch(effects: Effects, code: int) -> int:
    row = effects.sites.add(code)
    if row >= 0:
        effects.sites.rows[row, USES] += 1.0
        effects.sites.rows[row, TIME] = effects.v.now
    return row


@subroutine
def _gather(model: "SumOfEffects", arm: int, owner: int) -> tuple[float, float, int]:
    """Return the score's mean and variance, and how many sites it has. Each is left in `pairs`,
    with its size, mean and variance in `work`.
    """
    effects, terms, own, now = model.effects, model.terms, model.offer.terms, model.effects.v.now
    sites, groups, first = effects.sites, effects.groups, model.offer.first(arm)
    score, variance, count, centre = model.v.level, model.v.doubt, 0, model.link.usual()
    for i in range(terms.v.count):
        parent = _touch(effects, terms.codes[i])
        above = effects.group(terms.keys[i], SHARED) if i else -1
        if parent < 0 or (i and above < 0):
            continue
        sites.rows[parent, GROUP] = above + 1
        if i:
            groups.rows[above, SEEN] += 1.0
            groups.rows[above, KNOWN] += sites.rows[parent, USES] > 1.0
        for j in range(first, model.offer.ends[arm]):
            group = effects.group(paired(terms.keys[i], own.keys[j]), CROSS if i else MAIN)
            row = sites.add(paired(terms.codes[i], own.codes[j])) if group >= 0 else -1
            if row < 0 or count == len(model.pairs):
                continue
            site, record, named = sites.rows[row], groups.rows[group], j == first
            # A key that matters is the likelier to change, and by as much as it matters.
            alarm = drift.ALARM + 0.5 - min(record[VARIANCE] / _CHOSEN.matters, 1.0)
            unit = effects.v.unit
            if drift.reach(record[DRIFT:]) > _CHOSEN.steady * unit:
                alarm = _CHOSEN.again
            jump = drift.advance(record[DRIFT:], now, unit * record[VARIANCE], unit, alarm)
            record[VARIANCE] = larger(record[VARIANCE], jump / unit)
            site[GROUP], site[PARENT], site[OWNER] = (
                group + 1,
                named * (parent + 1),
                named * (owner + 1),
            )
            prior, clock = effects.prior(group, CROSS)
            precision = effects.precision(int(site[OWNER]) - 1)
            effects.age(site, clock, precision)
            effects.send(site, prior, precision)
            mean, doubt = effects.shared(parent, centre) if named else (0.0, 0.0)
            kept = 1.0 / (1.0 + precision * site[MASS] * prior)
            x, work = terms.sizes[i] * own.sizes[j], model.work[count]
            work[0], work[1] = x, (mean + precision * site[SUM] * prior) * kept
            work[2], work[3] = (prior + kept * doubt) * kept, mean
            score, variance = score + x * work[1], variance + x * x * work[2]
            model.pairs[count], count = row, count + 1
    return score, variance, count


@subroutine
def learn(model: "SumOfEffects", turn: Turn, arm: int, reward: float) -> None:
    effects, link, v, sites = model.effects, model.link, model.v, model.effects.sites
    old, corrects = turn.replaces, turn.age > 0
    if link.observe(reward):
        effects.clear()
        fill(model.tide, 0.0)
        v.level = v.doubt = v.clock = v.squares = v.count = 0.0
    if corrects:
        link.v.zeros -= old == 0.0
    else:
        _observe(model, turn.context, arm)
    model.read(turn)
    if len(sites.rows) - sites.v.used < len(sites.rows) // 8:
        make_room(effects)
    effects.v.unit, now = link.unit(), effects.v.now
    owner = _touch(effects, model.offer.terms.codes[model.offer.first(arm)])
    _follow_tide(model)
    score, variance, count = _gather(model, arm, owner)
    v.guess, target = link.mean(score), link.share(reward)
    f, slope, information = link.shape(link.tamed(score))
    gradient, before = (target - f) / slope * information, 0.0
    if corrects:
        before = (link.share(old) - f) / slope * information
    else:
        v.misses += ((reward - v.guess) ** 2 - v.misses) / min(now, 1e4)
    # The part of an error that the weights' doubt explains is no noise.
    explained = 1.0 + effects.precision(owner) * information * variance * (now > 2.0)
    squares = (gradient * gradient - before * before) / explained**2
    _add_noise(model, owner, squares, information * (not corrects) / explained)
    precision = effects.precision(owner)
    if corrects:
        noise, error = 1.0 / (precision * information), (target - link.share(old)) / slope
    else:
        noise, error = _linearise(link, score, variance, target, precision)
    _absorb(model, count, noise, variance, error, corrects)
    work = larger(64.0, model.terms.v.count * model.offer.distinct.v.used / 8.0)
    rounds = min(1.0 + now / 16.0, _CHOSEN.review)
    effects.sweep(1 + int(min(sites.v.used / rounds, work)), link.usual())


@entry
def remember(
    model: "SumOfEffects", turn: Turn, arms: Ints, pulls: Floats, means: Floats, deviation: float
) -> None:
    effects, link = model.effects, model.link
    effects.v.unit = link.unit()
    _, slope, information = link.shape(link.usual())
    squares = (deviation / (link.v.span * slope) * information) ** 2
    _add_noise(model, -1, model.scale.v.count * squares, model.scale.v.count * information)
    model.read(turn)
    for arm in arms:
        owner = _touch(effects, model.offer.terms.codes[model.offer.first(arm)])
        score, variance, count = _gather(model, arm, owner)
        precision = pulls[arm] * effects.precision(owner)
        noise, error = _linearise(link, score, variance, link.share(means[arm]), precision)
        _absorb(model, count, noise, variance, error, False)


@subroutine
def _absorb(
    model: "SumOfEffects", count: int, noise: float, variance: float, error: float, corrects: bool
) -> None:
    """Give the sites just gathered their parts of a normal observation."""
    effects, v, sites, now = model.effects, model.v, model.effects.sites, model.effects.v.now
    spread = noise + variance
    for pair in range(count):
        site, work = sites.rows[model.pairs[pair]], model.work[pair]
        x, mean, doubt = work[0], work[1], work[2]
        group = int(site[GROUP]) - 1
        precision = effects.precision(int(site[OWNER]) - 1)
        gain = x / (larger(spread - x * x * doubt, noise) * precision)
        step, weight = x * error / spread, x * x / spread * (not corrects)
        prior = effects.prior(group, CROSS)[0]
        added = gain * x * (not corrects), gain * (error + x * mean * (not corrects))
        # A key that has not mattered so far must still be able to show a change.
        least = 1.0 / (precision * larger(prior, _CHOSEN.floor * effects.v.unit))
        centre = least * work[3]
        belief = least, centre, (site[SUM] + centre) / (site[MASS] + least)
        record, wait = effects.groups.rows[group][DRIFT:], now - site[TIME]
        drift.watch(record, site[SHADOWS:], wait, belief, (step, weight), added)
        effects.pass_up(site, -1.0)
        site[MASS], site[SUM] = site[MASS] + added[0], site[SUM] + added[1]
        effects.send(site, prior, precision)
        site[TIME], site[USES] = now, site[USES] + 1.0
    step, weight = error / spread, (not corrects) / spread
    least, shadows = 1.0 / effects.v.unit, model.tide[drift.FIELDS :]
    added = weight, step + weight * v.level
    drift.watch(
        model.tide[: drift.FIELDS],
        shadows,
        1.0,
        (least, least * v.level, v.level),
        (step, weight),
        added,
    )
    for i in range(len(shadows)):
        shadows[i] *= 1.0 - min(2.0 * weight * v.doubt, 1.0)
    v.level, v.doubt = v.level + v.doubt * step, v.doubt * (1.0 - weight * v.doubt)


@subroutine
def _observe(model: "SumOfEffects", context: Floats, arm: int) -> None:
    sketches, crowd = model.sketches, 0.0
    model.effects.v.now += 1.0
    for column in range(len(sketches.knots)):
        crowd += abs(context[column]) < FLAG and sketches.is_new(column)
    for column in range(len(sketches.knots)):
        if abs(context[column]) < FLAG:
            sketches.observe(column, context[column], crowd)
    model.offer.observe(arm)


@subroutine
def _follow_tide(model: "SumOfEffects") -> None:
    effects, v = model.effects, model.v
    drift.advance(model.tide[: drift.FIELDS], effects.v.now, 0.0, effects.v.unit, drift.ALARM - 0.5)
    clock = drift.clock(model.tide, effects.v.now)
    v.doubt, v.clock = v.doubt + larger(clock - v.clock, 0.0), clock


@subroutine
def _add_noise(model: "SumOfEffects", owner: int, squares: float, count: float) -> None:
    """Sums weigh later rounds more, since early errors are mostly the model's."""
    effects, v, link = model.effects, model.v, model.link
    kept = 1.0 - 0.5 / (effects.v.now + 1.0)
    v.squares, v.count = larger(kept * v.squares + squares, 0.0), kept * v.count + count
    if owner >= 0:
        row = effects.sites.rows[owner]
        kept = 1.0 - 0.5 / row[USES]
        row[SUM], row[MASS] = larger(kept * row[SUM] + squares, 0.0), kept * row[MASS] + count
    if link.v.kind != LOGIT:
        weight = link.v.weight
        effects.v.noise = (v.squares + weight * weight * effects.v.unit) / (v.count + weight)
        effects.v.pooling = _CHOSEN.pooling * weight + (link.v.kind == LOG) * effects.v.noise


@subroutine
def _linearise(
    link: Link, score: float, variance: float, target: float, precision: float
) -> tuple[float, float]:
    """Return the noise and the error of a normal observation that has the posterior's mode."""
    z, information = score, 1.0
    for _ in range(_NEWTON_STEPS):
        f, slope, information = link.shape(z)
        information *= precision
        error = (target - f) / slope
        bend = larger(1.0, 1.0 + error) if link.v.kind == LOG else 1.0
        step = (variance * information * error - z + score) / (1.0 + variance * information * bend)
        z += step if link.v.kind > LOG else min(max(step, -1.5), 1.5)
        if abs(step) < 1e-3:
            break
    return 1.0 / information, (z - score) * (1.0 + 1.0 / (information * (variance + 1e-300)))
