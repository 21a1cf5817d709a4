"""The largest inputs accepted. Each is checked before anything of that size is allocated."""

ARMS = 1_000_000
FEATURES = 4_000
MODELS = 1_000_000
COLUMNS = 20_000
TABLE_CELLS = 200_000_000
FILE_BYTES = 2 * 2**30
STATE_BYTES = 8 * 2**30
HORIZON = 10**12
RUNS = 1_000_000
DELAY = 1_000_000
DIMENSION = 1_000
EDGES = 10_000
NESTING = 16
TEXT = 1_000_000
SPEC_LENGTH = 100_000
STUDY_CELLS = 100_000
OPEN_DECISIONS = 1_000_000
# Squares and sums of squares of such values still fit a float.
MAGNITUDE = 1e100


def check(amount: float, limit: float, what: str) -> None:
    """Refuse an amount above its limit."""
    if amount > limit:
        raise ValueError(f"too many {what}: {amount:,.0f}, and the limit is {limit:,.0f}")
