"""Measure regretless beside its peers: python -m benchmarks DATA_FOLDER [SUITE[.PART] ...]"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

SUITES = (
    "core",
    "everyday",
    "structured",
    "adversarial",
    "contextual",
    "visitors",
    "continuous",
    "durable",
    "scale",
)


def main(data, *wanted):
    if len(wanted) == 1 and "." in wanted[0] and "REGRETLESS_BENCHMARK" in os.environ:
        suite, part = wanted[0].split(".")
        getattr(importlib.import_module(f"benchmarks.{suite}"), part)(Path(data).resolve())
        return
    # Both sides get one BLAS thread, with the kernels that suit this processor.
    env = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    env |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "REGRETLESS_BENCHMARK"), "1")
    for name in wanted or SUITES:
        suite, _, part = name.partition(".")
        parts = importlib.import_module(f"benchmarks.{suite}").PARTS
        for each in [part] if part else [function.__name__ for function in parts]:
            print(f"\n### {suite}.{each}", flush=True)
            subprocess.run(
                [sys.executable, "-m", "benchmarks", data, f"{suite}.{each}"], env=env, check=True
            )


if len(sys.argv) < 2:
    sys.exit(f"{__doc__}\nSuites: {', '.join(SUITES)}")
main(*sys.argv[1:])
