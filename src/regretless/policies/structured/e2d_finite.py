"""E2D on a finite class."""

import math
from typing import NamedTuple

from regretless.base.arrays import Floats
from regretless.models.finite import Posterior
from regretless.models.independent import ArmMeans, start_means
from regretless.numerics.game import Game, growing_gamma, start_game
from regretless.numerics.hooks import reports, rescues
from regretless.numerics.jit import kernels, subroutine
from regretless.numerics.state import Scalars, Scratch, Unsaved, zeros
from regretless.numerics.vectors import add_scaled, copy, dot, draw, fill, highest, larger, multiply
from regretless.policies.state import PENDING, modelled
from regretless.policies.structured.gap_weighting import GapWeighting, optimistic_weighting
from regretless.policies.structured.misfit import distrust, probe_share
from regretless.spaces.space import Task, Turn

_ROUNDS_A_CHECK = 16


def start_finite(
    model: Posterior, task: Task, gamma: float | None, theory: bool, gap: float | None
) -> "FiniteE2D":
    arms, means = model.table.shape[1], start_means(task, 1.0, model.menu)
    return FiniteE2D(
        model,
        start_game(model.table, model.transposed),
        start_game(model.table, model.transposed),
        optimistic_weighting(means),
        v=_Account(),
        moments=zeros(3, arms),
        weights=zeros(arms),
        gamma=gamma or 0.0,
        theory=theory,
        absolute=gap or 1e-6 * model.span(),
        relative=0.0 if gap or theory else 0.01,
    )


class _Account(Scalars):
    posed: int = 0
    spent: float = 0.0
    dec_term: float = 0.0
    distrust: float = 0.0


@subroutine
def _fall_back(fallback: GapWeighting[ArmMeans], turn: Turn, out: Floats) -> None:
    """It is rarely needed, and would slow the usual path if it were inlined there."""
    fallback.spread(turn, out)


@kernels
class FiniteE2D(NamedTuple):
    """`game` is solved after each reward, from its last solution.

    `subgame` serves calls that allow only some arms. `fallback` is E2D for the class of all
    reward vectors, and gets the rounds in which the table is distrusted. `moments` sums p, p f and
    p f^2 for the estimate f, from which the estimation error follows for any truth.
    """

    model: Posterior
    game: Game
    subgame: Unsaved[Game]
    fallback: GapWeighting[ArmMeans]
    v: _Account
    moments: Floats
    weights: Scratch
    gamma: float
    theory: bool
    absolute: float
    relative: float

    def pose(self, turn: Turn) -> bool:
        model, game = self.model, self.game
        copy(game.estimate, model.estimate(turn))
        budget = 2.0 * model.v.variance * math.log(len(model.errors) + 1.0)
        game.v.gamma = self.gamma or max(
            game.v.gamma, growing_gamma(self.v.spent, budget, model.span())
        )
        if not self.theory:
            game.v.rivals = 0
            for row in model.alive[: model.v.alive]:
                if model.within_confidence(row):
                    game.rivals[game.v.rivals] = row
                    game.v.rivals += 1
            game.lean(model.alive[: model.v.alive], model.weights)
        self.v.posed = 1
        return game.solve(self.absolute, self.relative)

    def share(self) -> float:
        """Return the fallback's share of this round."""
        return 0.0 if self.theory else max(self.v.distrust, probe_share(self.model.scale.v.count))

    def spread(self, turn: Turn, out: Floats) -> bool:
        game, subgame = self.game, self.subgame
        if not self.v.posed and not self.pose(turn):
            return False
        if turn.restricted:
            subgame.v.gamma, subgame.v.rivals = game.v.gamma, game.v.rivals
            copy(subgame.rivals, game.rivals)
            copy(subgame.estimate, game.estimate)
            copy(subgame.offsets, game.offsets)
            turn.bar(subgame.estimate)
            for row in game.rivals[: game.v.rivals]:
                copy(out, game.table[row])
                subgame.best[row] = highest(turn.bar(out))
            if not subgame.solve_afresh(self.absolute, self.relative):
                return False
        share = self.share()
        if self.v.distrust > 0.0:
            _fall_back(self.fallback, turn, out)
            multiply(out, share)
        else:
            fill(out, 0.0)
            turn.mix_uniform(share, out)
        add_scaled(out, 1.0 - share, subgame.p if turn.restricted else game.p)
        return True

    def choose(self, turn: Turn) -> tuple[int, float]:
        if not self.spread(turn, self.weights):
            return PENDING, 0.0
        arm, probability = draw(self.weights, turn.key)
        return arm, self.model.menu.serve(turn, arm, probability)

    def learn(self, turn: Turn, arm: int, probability: float, reward: float) -> bool:
        model, v = self.model, self.v
        if not v.posed:
            self.pose(turn)
        self.account()
        model.update(turn, arm, reward)
        self.fallback.learn(turn, arm, probability, reward)
        if int(model.scale.v.count) % _ROUNDS_A_CHECK == 1:
            for i in range(model.v.alive):
                if model.errors[model.alive[i]] == model.v.least:
                    fitted, span = model.table[model.alive[i]], model.span()
                    v.distrust = distrust(self.fallback.model, fitted, self.noise(), span)
                    break
        return not self.pose(turn)

    def noise(self) -> float:
        """Return the noise's variance as seen within arms, which a wrong class cannot inflate."""
        arms = self.fallback.model
        squares, freedom = 4.0 * self.model.v.variance, 4.0
        for arm in range(len(arms.pulls)):
            squares += arms.squares[arm]
            freedom += larger(arms.pulls[arm] - 1.0, 0.0)
        return float(squares / freedom)

    def account(self) -> None:
        """Add this round to the regret bound, which must hold for every plausible model."""
        model, game, share = self.model, self.game, self.share()
        worst = game.v.upper - dot(game.p, game.offsets)
        self.v.spent += game.paid()
        self.v.dec_term += (1.0 - share) * worst + share * model.scale.width()
        for arm in game.columns[: game.v.columns]:
            offset = game.estimate[arm] - model.scale.v.low
            for power in range(3):
                self.moments[power, arm] += (1.0 - share) * game.p[arm] * offset**power

    def rescue(self) -> None:
        self.subgame.rescue()

    def report(self, truth: Floats | None) -> dict[str, float]:
        """Return the regret bound's terms. Without the truth, the best fit stands in for it."""
        if truth is None or truth.shape != self.weights.shape:
            truth = self.model.table[self.model.errors.argmin()]
        offset = truth - self.model.scale.v.low
        error = (self.moments[2] - 2 * offset * self.moments[1] + offset**2 * self.moments[0]).sum()
        return {
            "dec_term": float(self.v.dec_term),
            "estimation_term": float(self.game.v.gamma * max(error, 0.0)),
            "gamma": float(self.game.v.gamma),
        }


modelled.add(FiniteE2D)
rescues.add(FiniteE2D)
reports.add(FiniteE2D)
