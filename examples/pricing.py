"""Price a product in a new store, from other stores' demand curves.

Usage: python pricing.py [PLOT.png [cheese.csv]]

The optional file needs the columns RETAILER, PRICE and VOLUME, as in the cheese data of the R
package bayesm (Boatwright, McCulloch and Rossi, 1999). Without it, the stores are made up.
"""

import sys

import numpy as np
import polars as pl

import regretless as rl

COST, LOW, HIGH = 1.5, 1.5, 6.0

if sys.argv[2:]:
    # Each store's elasticity is the slope of log volume on log price.
    price, volume = pl.col("PRICE").log(), pl.col("VOLUME").log()
    stores = pl.read_csv(sys.argv[2]).group_by("RETAILER", maintain_order=True)
    elasticities = -stores.agg(slope=pl.cov(price, volume) / price.var())["slope"].to_numpy()
else:
    elasticities = np.random.default_rng(0).uniform(1.2, 4.5, 80)

prices = LOW + (HIGH - LOW) * (np.arange(60) + 0.5) / 60
profits = (prices - COST) * (prices / 3) ** -elasticities[:, None].clip(1)

shape = rl.Linear(basis=lambda u: [u, np.log(0.05 + u), np.sqrt(u)])
policies = {
    "knows the curves": rl.E2D(rl.FiniteClass(profits)),
    "knows their shape": rl.Thompson(shape),
    "knows nothing": rl.SquareCB(),
    "64 unrelated prices": rl.Thompson(rl.Independent()),
}
problem = rl.problems.Pricing(sigma=0.5, curves=profits, prices=(LOW, HIGH))
result = rl.simulate(problem, policies, horizon=2000, runs=20)
print(result.summary())
result.plot(sys.argv[1] if sys.argv[1:] else "pricing.png")
