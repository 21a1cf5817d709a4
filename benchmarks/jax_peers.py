"""UCB1, Exp3 and BROAD-OMD as one would write them in JAX: `vmap` over runs of a `scan`."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def _draw(weights, u):
    cumulative = jnp.cumsum(weights)
    return jnp.minimum(jnp.sum(cumulative < u * cumulative[-1]), len(weights) - 1)


def _ucb(means):
    def step(state, inputs):
        pulls, totals = state
        t, u = inputs
        index = totals / pulls + jnp.sqrt(2 * jnp.log(t + 2.0) / pulls)
        arm = jnp.argmax(jnp.where(pulls > 0, index, jnp.inf))
        return (pulls.at[arm].add(1.0), totals.at[arm].add(u[1] < means[arm])), arm

    return (jnp.zeros(len(means)), jnp.zeros(len(means))), step


def _exp3(means):
    arms = len(means)

    def step(losses, inputs):
        t, u = inputs
        weights = jax.nn.softmax(-jnp.sqrt(jnp.log(arms) / (arms * (t + 1.0))) * losses)
        arm = _draw(weights, u[0])
        return losses.at[arm].add((u[1] >= means[arm]) / weights[arm]), arm

    return jnp.zeros(arms), step


def _broad(means):
    arms = len(means)

    def step(state, inputs):
        dual, prediction, energy = state
        t, u = inputs
        inverse = 1 / jnp.minimum(2 / 3, jnp.sqrt(arms * jnp.log(t + 2.0) / (1 + energy)))
        costs = dual + prediction
        costs -= costs.min()
        shift = inverse
        # A fixed count of Newton steps suits vmap better than a loop to convergence.
        for _ in range(3):
            weights = inverse / (costs + shift)
            mass = weights.sum()
            shift += mass * (mass - 1) * inverse / (weights @ weights)
        weights = inverse / (costs + shift)
        weights /= weights.sum()
        arm = _draw(weights, u[0])
        loss = 1.0 * (u[1] >= means[arm])
        error = loss - prediction[arm]
        dual = (dual + prediction).at[arm].add(error / weights[arm])
        return (dual, prediction.at[arm].set(loss), energy + error**2), arm

    return (jnp.zeros(arms), jnp.full(arms, 0.5), 0.0), step


def simulator(name, means, horizon, runs):
    """Return a compiled function that gives each run's regret."""
    means = jnp.asarray(means)
    first, step = {"UCB": _ucb, "Exp3": _exp3, "BroadOMD": _broad}[name](means)

    def run(key):
        def advance(carry, inputs):
            state, arm = step(carry[0], inputs)
            return (state, carry[1] + means.max() - means[arm]), None

        inputs = jnp.arange(horizon), jax.random.uniform(key, (horizon, 2))
        return jax.lax.scan(advance, (first, 0.0), inputs)[0][1]

    keys = jax.random.split(jax.random.key(0), runs)
    compiled = jax.jit(jax.vmap(run)).lower(keys).compile()
    return lambda: compiled(keys).block_until_ready()
