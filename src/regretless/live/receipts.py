"""Which rows of old logs an agent has learnt from, so that none is learnt twice or scored."""

import numpy as np

from regretless.base.arrays import Bools
from regretless.base.packing import Content
from regretless.formats.log import Log

# The length of the runs of rows by which a log with no ids is recognised.
_RUN = 128


def receipt(log: Log, used: Bools) -> Content:
    """Return what it takes to recognise these rows again."""
    length, ids = min(_RUN, len(log)), {}
    marks = log.fingerprints(length)
    if log.origins is not None and log.ids is not None:
        ids = {name: log.ids[used & (log.origins == name)] for name in set(log.origins.tolist())}
    return {"rows": len(log), "marks": np.append(marks[:-1:length], marks[-1]), "ids": ids}


def known_by_id(log: Log, receipts: list[Content]) -> Bools:
    known = np.zeros(len(log), bool)
    if log.origins is not None and log.ids is not None:
        for name, ids in (item for each in receipts for item in each["ids"].items()):
            known |= (log.origins == name) & np.isin(log.ids, ids)
    return known


def known_by_content(log: Log, receipts: list[Content]) -> Bools:
    """A run that occurs just once places its whole log. Rows are never singled out for what they
    hold, which would bias an estimate."""
    known = np.zeros(len(log), bool)
    for each in receipts:
        rows, length = each["rows"], min(_RUN, each["rows"])
        if length > len(log) or (each["ids"] and log.ids is not None):
            continue
        runs, places, counts = np.unique(log.fingerprints(length), True, return_counts=True)
        _, found, marks = np.intersect1d(runs[counts == 1], each["marks"], return_indices=True)
        for start in set(places[counts == 1][found] - np.minimum(marks * length, rows - length)):
            known[max(start, 0) : start + rows] = True
    return known
