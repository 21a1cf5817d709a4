"""Learning how fast some weights change, by watching whether a shorter memory would predict better.

Each weight has two shadows: copies of its evidence that fade at a slow and at a quick pace. If the
weight is followed rightly, the shift from it to a shadow says nothing of the next error.
"""

from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.numerics.jit import kernel, subroutine
from regretless.numerics.vectors import decay, fill, larger


class _Constants(NamedTuple):
    slow: float = 1000.0  # The shadows' memories, in rounds.
    quick: float = 50.0
    memory: float = 2000.0  # That of the tests. A change within it of the last will recur.
    calm: float = 3.0  # Deviations against both shadows that show too much forgetting.
    fading: float = 10.0  # The rate fades over so many times the wait since the last change.
    boost: float = 3.0  # A shadow shows only part of a change.
    most: float = 4.0  # The variance of the largest, in units of a large effect.


_CHOSEN = _Constants()
_CLOCK, _RATE, _TIME, _CHANGED, _WEIGHT, _TESTS = range(6)
_LATEST, _EVIDENCE, _EXPECTED, _SQUARES, _EACH = range(5)
#: A drift's record is so many numbers, and a weight's shadows so many.
FIELDS, SHADOWS = _TESTS + 2 * _EACH, 4
#: The deviations for a shadow that show a change.
ALARM = 4.0


@kernel
def clock(drift: Floats, now: float) -> float:
    """Return the variance that change has added to each weight so far."""
    return float(drift[_CLOCK] + drift[_RATE] * (now - drift[_TIME]))


@kernel
def reach(drift: Floats) -> float:
    """Return the variance that steady change alone would give the weights."""
    return float(drift[_RATE] * 0.5 * _CHOSEN.slow)


@kernel
def watch(
    drift: Floats,
    shadows: Floats,
    wait: float,
    prior: tuple[float, float, float],
    error: tuple[float, float],
    evidence: tuple[float, float],
) -> None:
    """Score a weight's shadows on an error, and then give them the round's evidence.

    `prior` is a precision, that times a mean, and the weight's own mean under them. `error` is the
    log likelihood's gradient and curvature in the weight. `evidence` is a precision, and that
    times a mean. `wait` is the rounds since the weight was last used.
    """
    drift[_WEIGHT] += error[1]
    for shadow in range(2):
        kept = decay(wait * (1.0 / _CHOSEN.quick if shadow else 1.0 / _CHOSEN.slow))
        mass, total = kept * shadows[2 * shadow], kept * shadows[2 * shadow + 1]
        shift, test = (total + prior[1]) / (mass + prior[0]) - prior[2], _TESTS + shadow * _EACH
        drift[test + _LATEST] += error[0] * shift
        drift[test + _EXPECTED] += error[1] * shift * shift
        shadows[2 * shadow], shadows[2 * shadow + 1] = mass + evidence[0], total + evidence[1]


@subroutine
def advance(drift: Floats, now: float, least: float, unit: float, alarm: float) -> float:
    """Judge the rounds before this one. Return the variance of any change.

    One after a long calm is at `least` so much. Those that come close together raise the rate at
    which the clock runs between them.
    """
    c, wait, since, jump = _CHOSEN, now - drift[_TIME], now - drift[_CHANGED], 0.0
    if wait == 0.0:
        return 0.0
    kept, calm = decay(wait * (1.0 / c.memory)), True
    drift[_CLOCK], drift[_TIME] = clock(drift, now), now
    if drift[_RATE]:
        drift[_RATE] *= decay(wait / (c.fading * since + c.memory))
    drift[_WEIGHT] *= kept
    for shadow in range(2):
        test = drift[_TESTS + shadow * _EACH :]
        evidence = kept * test[_EVIDENCE] + test[_LATEST]
        test[_SQUARES] = kept * kept * test[_SQUARES] + test[_LATEST] ** 2
        test[_EVIDENCE], test[_EXPECTED], test[_LATEST] = evidence, kept**2 * test[_EXPECTED], 0.0
        signed, variance = evidence * abs(evidence), 0.5 * (test[_SQUARES] + test[_EXPECTED])
        calm &= signed < -c.calm * c.calm * variance
        if signed > alarm * alarm * variance and not jump:
            jump = min(c.boost * evidence / (drift[_WEIGHT] + 1e-300), c.most * unit)
            memory = min(c.quick if shadow else c.slow, since)
            drift[_RATE] += jump / (memory + since * since / c.memory)
    if jump:
        jump = larger(jump, least * since**2 / (since**2 + (2.0 * c.memory) ** 2))
        drift[_CLOCK], drift[_CHANGED] = drift[_CLOCK] + jump, now
    elif calm:
        drift[_RATE] *= 0.5
    if jump or calm:
        fill(drift[_WEIGHT:], 0.0)
    return jump
