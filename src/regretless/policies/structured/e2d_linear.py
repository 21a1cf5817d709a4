"""E2D on linear classes: the game on posterior draws, and the log-determinant design."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats, Ints
from regretless.models.joint import JointRegression
from regretless.models.model import Estimates, Rivals
from regretless.numerics.design import affine_basis, log_det_design
from regretless.numerics.game import Game, growing_gamma, start_game
from regretless.numerics.hooks import rearranges, rescues
from regretless.numerics.jit import kernels
from regretless.numerics.state import Fixed, PerArm, Scalars, Scratch, Unsaved, full, zeros
from regretless.numerics.vectors import copy, draw, fill, highest, multiply, total
from regretless.policies.state import PENDING, modelled
from regretless.spaces.space import Turn


def start_sampled(model: Rivals, gamma: float | None, gap: float | None) -> "SampledGame":
    rows, columns = model.rivals.shape
    game = start_game(model.rivals, zeros(columns, rows))
    return SampledGame(model, _Account(), game, full(rows, 1 / rows), gamma or 0.0, gap or 0.0)


class _Account(Scalars):
    spent: float = 0.0


@kernels
class SampledGame(NamedTuple):
    """The adversary picks among the posterior mean and fresh draws. The ticket notes the value."""

    model: Rivals
    v: _Account
    game: Unsaved[Game]
    even: Fixed
    gamma: float
    gap: float

    def solve(self, turn: Turn) -> bool:
        model, game = self.model, self.game
        rivals = model.draw_rivals(turn, len(self.even), True)
        copy(game.estimate, turn.bar(rivals[0]))
        for row in range(len(rivals)):
            game.best[row] = highest(turn.bar(rivals[row]))
            for column in range(len(game.estimate)):
                game.transposed[column, row] = rivals[row, column]
        noise, dimension = model.noise(), model.dimension()
        budget = noise * noise * dimension**2 / 10.0 * math.log(model.scale.v.count + 2.0)
        span = 4.0 * max(model.scale.deviation(), noise)
        game.v.gamma = self.gamma or growing_gamma(self.v.spent, budget, span)
        game.lean(game.rivals, self.even)
        return game.solve_afresh(self.gap or 1e-4 * noise, 0.0 if self.gap else 0.01)

    def choose(self, turn: Turn) -> tuple[int, float]:
        if not self.solve(turn):
            return PENDING, 0.0
        turn.notes[0] = self.game.paid()
        arm, probability = draw(self.game.p, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def spread(self, turn: Turn, out: Floats) -> bool:
        solved = self.solve(turn)
        copy(out, self.game.p)
        return solved

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        if turn.notes[0] > 0.0:
            self.v.spent += turn.notes[0]
        return self.model.update(turn, arm, reward)

    def rescue(self) -> None:
        self.game.rescue()


modelled.add(SampledGame)
rescues.add(SampledGame)


def start_design(model: JointRegression, gamma: float) -> "LogDetDesign":
    z = affine_basis(model.features)
    arms, rank = z.shape
    scratch = zeros(arms), zeros(rank, rank), zeros(arms), zeros(rank)
    return LogDetDesign(model, full(arms, 1 / arms), z, *scratch, gamma)


@kernels
class LogDetDesign(NamedTuple):
    """`design` is the latest solution, from which the next starts."""

    model: Estimates
    design: PerArm
    z: Fixed
    p: Scratch
    inverse: Scratch
    norms: Scratch
    work: Scratch
    gamma: float

    def spread(self, turn: Turn, out: Floats) -> bool:
        copy(out, self.design)
        if turn.restricted:
            fill(out, 0.0)
            turn.mix_uniform(1.0, out)
        estimates = turn.bar(self.model.estimate(turn))
        slack = 0.05 * len(self.work)
        log_det_design(
            self.z, estimates, self.gamma, slack, out, self.inverse, self.norms, self.work
        )
        multiply(out, 1.0 / total(out))
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        self.spread(turn, self.p)
        arm, probability = draw(self.p, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        due = self.model.update(turn, arm, reward)
        self.spread(turn.among(turn.allowed, False), self.design)
        return due

    def rearrange(self, kept: Ints) -> None:
        self.design[:] = 1 / len(kept)


modelled.add(LogDetDesign)
rearranges.add(LogDetDesign)
