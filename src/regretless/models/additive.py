"""A sum of effects: of the context on all actions, and of each of its terms on each action's."""

import math
from typing import NamedTuple

import numpy as np

from regretless.base import limits
from regretless.base.arrays import Floats, Ints
from regretless.features.encoder import FLAG
from regretless.features.offer import Offer, describe_all, start_offer
from regretless.features.terms import (
    TERMS_A_NUMBER,
    Sketches,
    Terms,
    category_code,
    start_sketches,
    start_terms,
)
from regretless.features.tokens import VALUE_BITS, key_token
from regretless.models import drift
from regretless.models.effects import (
    BREADTH,
    CLOCK,
    CROSS,
    KNOWN,
    MAIN,
    MASS,
    SEEN,
    SUM,
    USES,
    Effects,
    start_effects,
)
from regretless.models.filtering import Running, learn, remember
from regretless.models.from_errors import OffersErrors
from regretless.models.link import LOGIT, Link, start_link
from regretless.models.model import Counts, Request, gives_errors, predicts
from regretless.numerics.hooks import adopts
from regretless.numerics.jit import kernel, kernels, subroutine, unsigned
from regretless.numerics.pin import pin
from regretless.numerics.scale import Scale
from regretless.numerics.state import Scratch, Unsaved, zeros
from regretless.numerics.table import paired, prepare_growth
from regretless.numerics.vectors import fill, larger
from regretless.spaces.arms import Arms, Finite, Vectors
from regretless.spaces.menu import Menu, arm_menu
from regretless.spaces.space import Task, Turn, plain_turn

#: The most sites that a model keeps.
MOST_SITES = 2**20
# Up to here a table grows for any values, and beyond only for those that recur.
_FREE_SITES = 2**16
_MOST_BARRED = 32
_BANDS, _BAND = 4, 10.0
_VALUES, _WHOLE_SET = 2.0**VALUE_BITS, float(key_token("\0allowed"))
# The squares of smaller rewards would vanish.
_TINY = 1e-100
# This much of an estimate beyond the rewards is kept, and with it the order of the actions.
_BEYOND = 0.01


@kernels
class SumOfEffects(NamedTuple):
    """The score is a sum over the pairs of a term of the context and a term of the action.

    The context's first term is a constant, and the action's is its name. The first `barred` arms
    are terms too when they are not allowed, and so is that whole set, so that arms are compared on
    like rounds. `tide` is the drift of a level that all share. If it `grows`, it may ask for room.
    """

    effects: Effects
    link: Link
    sketches: Sketches
    offer: Offer
    tide: Floats
    v: Running
    scale: Unsaved[Scale]
    menu: Menu
    terms: Terms
    slopes: Scratch
    priors: Scratch
    pairs: Unsaved[Ints]
    work: Scratch
    means: Scratch
    scores: Scratch
    plain: Scratch
    widths: Scratch
    barred: int
    grows: bool

    def read(self, turn: Turn) -> None:
        _read(self, turn)

    def estimate(self, turn: Turn) -> Floats:
        _read(self, turn)
        _predict(self)
        scores: Floats = self.scores
        for arm in range(len(scores)):
            self.plain[arm] = mean = self.link.mean(self.means[arm])
            # Keys that go together can each claim a whole error, and overshoot every reward.
            scores[arm] = self.scale.confine(mean)
            scores[arm] += _BEYOND * (mean - scores[arm])
        if self.link.v.outcomes < 2 and self.link.v.kind == LOGIT:  # No scale is known yet.
            fill(scores, self.scale.usual())
        return scores

    def errors(self, turn: Turn) -> Floats:
        """An error is that of the action's own weights, and of its features beside the leader's."""
        offer, widths, scores, best = self.offer, self.widths, self.plain, 0
        doubts, leader, sizes = self.slopes[1], self.slopes[3], offer.terms.sizes
        for arm in range(len(widths)):
            ahead = scores[arm] > scores[best] or not turn.allows(best)
            best = arm if ahead else best
        fill(leader[: offer.distinct.v.used], 0.0)
        common = 0.0
        for term in range(offer.first(best) + 1, offer.ends[best]):
            leader[offer.which[term]] = sizes[term]
            common += sizes[term] ** 2 * doubts[offer.which[term]]
        for arm in range(len(widths)):
            first, variance = offer.first(arm), common
            for term in range(first + 1, offer.ends[arm]):
                row = offer.which[term]
                variance += sizes[term] * (sizes[term] - 2.0 * leader[row]) * doubts[row]
            variance = larger(variance, 0.0) + doubts[offer.which[first]]
            # So many errors behind in the score are as many in the reward.
            behind = abs(self.means[best] - self.means[arm])
            slope = abs(scores[best] - scores[arm]) / (behind + 1e-300)
            if behind < 1e-3 or not slope:
                slope = abs(self.link.v.span) * self.link.shape(self.means[arm])[1]
            widths[arm] = slope * math.sqrt(variance)
        return widths

    def noisiness(self, arm: int) -> float:
        """Return an action's noise over the pooled one, after `estimate`."""
        precision = self.slopes[2, self.offer.which[self.offer.first(arm)]]
        return 1.0 / math.sqrt(precision * (self.effects.v.noise or 1.0))

    def noise(self) -> float:
        count, prior = min(self.scale.v.count, 1e4), self.scale.deviation() ** 2
        return math.sqrt((self.v.misses * count + 4.0 * prior) / (count + 4.0))

    def update(self, turn: Turn, arm: int, reward: float) -> bool:
        if turn.age:
            self.scale.retract(turn.replaces)
        reward = self.scale.observe(reward if abs(reward) > _TINY else 0.0)
        self.v.restricted |= turn.restricted and self.barred > 0
        learn(self, turn, arm, reward)
        sites, groups = self.effects.sites, self.effects.groups
        room = len(sites.rows)
        useful = room < _FREE_SITES or 16 * self.effects.v.repeated > room
        full = (useful and 2 * sites.v.used > room) or 2 * groups.v.used > len(groups.rows)
        self.v.crowded = self.grows and full and room < MOST_SITES
        return self.v.crowded > 0

    # The rest runs in Python.

    def counts(self) -> Counts:
        return Counts()

    def adopt(self, old: "SumOfEffects") -> None:
        self.v.crowded &= len(self.effects.sites.rows) == len(old.effects.sites.rows)

    def pulls(self, arm: int) -> float:
        """Return how often an action of this name has been learnt from."""
        sites, name = self.effects.sites, self.offer.cells[self.offer.starts[arm], 0]
        row = sites.find(category_code(name, self.offer.terms.purpose))
        return 0.0 if row < 0 else float(sites.rows[row, USES])

    def remember(self, arms: Ints, pulls: Floats, means: Floats, noise: float) -> None:
        """Start from rounds that had no context, once `scale` holds them."""
        self.link.resume()
        self.effects.v.now, self.v.misses = self.scale.v.count, noise * noise
        blank = np.full(len(self.sketches.knots), np.nan)
        turn = plain_turn(unsigned(0), blank, np.zeros(0, bool), False, blank[:0], blank[:0])
        remember(pin(self), turn, arms, pulls, means, noise)


predicts.add(SumOfEffects)
gives_errors.add(SumOfEffects)
adopts.add(SumOfEffects)


@kernel
def _add_tokens(model: SumOfEffects, tokens: Floats) -> None:
    """Words and tags have a prior for each band of frequency: the commonest seldom say much."""
    terms, effects, bands, last = model.terms, model.effects, model.work, len(tokens) - 1
    for at in range(len(tokens)):
        key, bands[at, 0] = int(tokens[at]) >> VALUE_BITS, 0.0
        if (at and key == int(tokens[at - 1]) >> VALUE_BITS) or (
            at < last and key == int(tokens[at + 1]) >> VALUE_BITS
        ):
            terms.add_category(tokens[at])
            terms.v.count -= 1
            row = effects.sites.find(terms.codes[terms.v.count])
            uses = 1.0 + (effects.sites.rows[row, USES] if row >= 0 else 0.0)
            while bands[at, 0] < _BANDS - 1 and uses * _BAND <= effects.v.now + 1.0:
                bands[at, 0], uses = bands[at, 0] + 1.0, uses * _BAND
    for band in range(_BANDS):
        for at in range(len(tokens)):
            if bands[at, 0] == band:
                terms.add_category(tokens[at])
                terms.keys[terms.v.count - 1] = paired(terms.keys[terms.v.count - 1], band)


@subroutine
def _read(model: SumOfEffects, turn: Turn) -> None:
    terms, knots, context, offer = model.terms, model.sketches.knots, turn.context, model.offer
    terms.v.count = 0
    terms.add_constant()
    for column in range(len(knots)):
        if abs(context[column]) < FLAG:
            terms.add_number(column, knots[column], context[column])
    tokens = context[len(knots) :]
    _add_tokens(model, tokens[1:][: int(tokens[0]) if len(tokens) and tokens[0] > 0.0 else 0])
    whole = 0.0
    for arm in range(model.barred if turn.restricted else 0):
        if not turn.allowed[arm]:
            terms.add_category(offer.cells[offer.starts[arm], 0])
            whole += offer.cells[offer.starts[arm], 0] % _VALUES
    if model.v.restricted:
        terms.add_category(_WHOLE_SET + whole % _VALUES)
    offer.refresh()


@subroutine
def _predict(model: SumOfEffects) -> None:
    """Sum each distinct term of the actions over the context, then each action over its terms."""
    effects, terms, offer, priors = model.effects, model.terms, model.offer, model.priors
    sites, distinct, count = effects.sites, offer.distinct.rows, offer.distinct.v.used
    slopes, doubts, precisions = model.slopes[0], model.slopes[1], model.slopes[2]
    for j in range(count):
        owner = sites.find(int(distinct[j, 0])) if effects.v.noise and not distinct[j, 1] else -1
        slopes[j], doubts[j], precisions[j] = 0.0, 0.0, effects.precision(owner)
    common, centre, last, novelty = model.v.level, model.link.usual(), -1, 1.0
    for i in range(terms.v.count):
        code, x = terms.codes[i], terms.sizes[i]
        if terms.keys[i] != last:
            last = terms.keys[i]
            for key in range(offer.keys.v.used):
                group = effects.groups.find(paired(last, int(offer.keys.rows[key, 0])))
                priors[0, key], priors[1, key] = effects.prior(group, CROSS if i else MAIN)
                breadth = (
                    effects.groups.rows[group, BREADTH] * effects.v.unit if group >= 0 else 0.0
                )
                priors[2, key] = larger(priors[0, key], breadth)
            # What is learnt of a new value is worth only as much as values recur.
            group, novelty = effects.groups.find(last), 1.0
            if group >= 0:
                row = effects.groups.rows[group]
                novelty = (row[KNOWN] + 1.0) / (row[SEEN] + 1.0)
        parent, mean = sites.find(code), 0.0 if i else centre
        if parent >= 0:
            mean = effects.shared(parent, centre)[0]
        common += x * mean
        for j in range(count):
            key = int(distinct[j, 1])
            prior, row = priors[0, key], -1
            if parent >= 0:
                row = sites.find(paired(code, int(distinct[j, 0])))
            if row < 0:
                doubts[j] += x * x * priors[2, key] * (novelty if parent < 0 else 1.0)
                continue
            site = sites.rows[row]
            mass = precisions[j] * site[MASS]
            aged = 1.0 + mass * larger(priors[1, key] - site[CLOCK], 0.0)
            share = prior / (aged + mass * prior)
            slopes[j] += x * share * (precisions[j] * site[SUM] - (0.0 if key else mass * mean))
            doubts[j] += x * x * priors[2, key] * aged / (aged + mass * priors[2, key])
    term = 0
    for arm in range(len(model.means)):
        score = common
        while term < offer.ends[arm]:
            score += offer.terms.sizes[term] * slopes[offer.which[term]]
            term += 1
        model.means[arm] = score


def start_sum(task: Task, offer: Offer) -> SumOfEffects:
    arms = len(offer.ends)
    barred = min(arms, _MOST_BARRED) if isinstance(task.space, Arms) else 0
    terms = 1 + TERMS_A_NUMBER * task.features + task.tokens + barred + 1
    widest = 1 + TERMS_A_NUMBER * int(np.diff(offer.starts).max() - 1)
    pairs, scale = min(terms * widest, MOST_SITES), task.scale()
    kinds = 1 + barred + task.vocabulary + task.features + 24 * min(task.features, 128)
    room = task.room or min(max(kinds * (2 + arms + 2 * widest), 1024), MOST_SITES)
    if task.room:
        prepare_growth()
    return SumOfEffects(
        start_effects(room),
        start_link(scale),
        start_sketches(task.features),
        offer,
        zeros(drift.FIELDS + drift.SHADOWS),
        Running(),
        scale,
        arm_menu(arms),
        start_terms(terms, 0),
        slopes=zeros(4, len(offer.which)),
        priors=zeros(3, len(offer.which)),
        pairs=zeros(pairs, dtype=np.int64),
        work=zeros(pairs, 4),
        means=zeros(arms),
        scores=zeros(arms),
        plain=zeros(arms),
        widths=zeros(arms),
        barred=barred,
        grows=task.room > 0,
    )


class Additive(OffersErrors):
    """A sum of sparse effects, under a link that suits the rewards.

    What the context does to all actions is learnt once. How much each key matters to the choice,
    and how fast that changes, is learnt too. It reads any number of categories and words, and
    knows an action by its name and its features.
    """

    def estimates(self, task: Task, request: Request) -> SumOfEffects:
        space = task.space
        if not isinstance(space, Finite):
            raise ValueError(f"Additive works on a list of actions, not on {type(space).__name__}")
        numbers = limits.FEATURES if isinstance(space, Vectors) else 0
        return start_sum(task, start_offer(describe_all(space), numbers))
