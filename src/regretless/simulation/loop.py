"""The one loop that plays every policy on every problem."""

from collections.abc import Callable
from typing import NamedTuple

from regretless.base.arrays import Bools, Floats, Ints
from regretless.numerics.jit import kernel, kernels, long_entry, quick_entry, unsigned
from regretless.numerics.pin import is_compiled, is_pinned, pin
from regretless.numerics.random import ALLOWED, POLICY, PROBLEM, Key, split, stream
from regretless.numerics.state import Scalars
from regretless.numerics.vectors import copy
from regretless.policies.state import State
from regretless.problems.problem import World
from regretless.simulation.gates import Gate
from regretless.simulation.mail import Mail
from regretless.spaces.space import Turn

PAUSED, STUCK, DUE, OUT_OF_RANGE = range(4)


class Progress(Scalars):
    """Counts of rounds and lessons, the ring's `head` and `tail`, and sums of `reward` and `gap`.

    The policy's calls for a refit are ignored until `install` lessons have been learnt.
    """

    run: int = 0
    played: int = 0
    released: int = 0
    learnt: int = 0
    install: int = 0
    head: int = 0
    tail: int = 0
    checkpoint: int = 0
    reward: float = 0.0
    gap: float = 0.0
    latest: float = 0.0


@kernels
class Run(NamedTuple):
    """The simulator's own record of a run, and the ring of tickets that await their rewards.

    A row of `curves` is the regret and the tracking regret at a checkpoint, and a row of `pulls`
    counts the arms played since the one before.
    """

    v: Progress
    key: Key
    checkpoints: Ints
    curves: Floats
    pulls: Ints
    arms: Ints
    probabilities: Floats
    rewards: Floats
    contexts: Floats
    points: Floats
    notes: Floats
    allowed: Bools
    mail: Mail
    gate: Gate
    low: float
    high: float


@kernel
def _turn(run: Run, key: Key, number: int, slot: int, age: int) -> Turn:
    context, allowed, restricted = run.contexts[slot], run.allowed[slot], run.gate.restricts()
    point, notes = run.points[slot], run.notes[slot]
    key, replaces = split(key, number), run.mail.default
    return Turn(key, context, allowed, restricted, point, notes, age, replaces, number)


@long_entry
def play(state: State, world: World, run: Run, stop: int) -> int:
    """Play until round `stop`, or until something needs Python."""
    v = run.v
    policy_key, problem_key = stream(run.key, v.run, POLICY), stream(run.key, v.run, PROBLEM)
    gate_key = stream(run.key, v.run, ALLOWED)
    t, released, learnt, head, tail = v.played, v.released, v.learnt, v.head, v.tail
    checkpoint, rewards, gaps = v.checkpoint, v.reward, v.gap
    status = PAUSED
    while status == PAUSED:
        if learnt < released:
            number, slot, reward, age = run.mail.lesson(learnt, tail, run.rewards)
            arm, probability = run.arms[slot], run.probabilities[slot]
        elif t < stop:
            number, slot, age, luck = t, head, 0, split(problem_key, t)
            copy(run.contexts[head], world.begin(t, luck))
            run.gate.draw(t, split(gate_key, t), run.allowed[head])
            turn = _turn(run, policy_key, t, head, 0)
            arm, probability = state.choose(turn)
            if arm < 0:
                status = STUCK
                break
            reward, gap = world.pull(arm, turn.point, luck)
            if not run.low <= reward <= run.high:
                v.latest = reward
                status = OUT_OF_RANGE
                break
            rewards += reward
            gaps += gap - run.gate.out_of_reach(world, turn.allowed, turn.point, luck)
            t += 1
            if arm < run.pulls.shape[1]:
                run.pulls[checkpoint, arm] += 1
            if t == run.checkpoints[checkpoint]:
                # No fixed action can be played in every round, if some are barred.
                hindsight = 0.0 if run.gate.restricts() else world.hindsight(t)
                run.curves[checkpoint, 0] = gaps - hindsight
                run.curves[checkpoint, 1] = gaps
                checkpoint += 1
            if len(run.arms) > 1:  # The reward must wait its turn.
                run.arms[head], run.probabilities[head], run.rewards[head] = (
                    arm,
                    probability,
                    reward,
                )
                released = run.mail.post(t, head, released, run.rewards)
                head = head + 1 if head + 1 < len(run.arms) else 0
                continue
        else:
            break
        if state.learn(_turn(run, policy_key, number, slot, age), arm, probability, reward):
            status = DUE if learnt + 1 >= v.install else PAUSED
        learnt += 1
        tail = tail + 1 if tail + 1 < len(run.arms) else 0
    v.played, v.released, v.learnt, v.head, v.tail = t, released, learnt, head, tail
    v.checkpoint, v.reward, v.gap = checkpoint, rewards, gaps
    return status


@quick_entry
def _choose(state: State, turn: Turn) -> tuple[int, float]:
    return state.choose(turn)


@quick_entry
def _learn(state: State, turn: Turn, arm: int, probability: float, reward: float) -> bool:
    return state.learn(turn, arm, probability, reward)


class _Compiled(NamedTuple):
    """Keeps a policy compiled when a plain-Python problem forces the loop into Python."""

    state: State
    pinned: State

    def choose(self, turn: Turn) -> tuple[int, float]:
        return _choose(self.pinned, turn._replace(key=unsigned(turn.key)))

    def spread(self, turn: Turn, out: Floats) -> bool:
        return self.state.spread(turn, out)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        return _learn(self.pinned, turn._replace(key=unsigned(turn.key)), arm, probability, reward)


def player(state: State, world: World, run: Run) -> Callable[[World, int], int]:
    """Return the fastest form of `play` that can take this state and such a world."""
    pinned = pin(state)
    if is_compiled(state) and is_compiled(world):
        record = pin(run)
        return lambda world, stop: play(pinned, world, record, stop)
    state = _Compiled(state, pinned) if is_pinned(pinned) else state
    interpreted = getattr(play, "py_func", play)
    return lambda world, stop: interpreted(state, world, run, stop)
