"""Ranks with ties shared. SciPy has them too, but takes longer to import than a small fuse takes to run."""

import numpy as np

from kblend.task import Array


def average_ranks(values: Array) -> Array:
    """The rank of each value, from 0; ties get the mean of their ranks."""
    order = np.argsort(values)
    edges = np.append(run_starts(values[order]), len(values))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))
    return ranks


def run_starts(ordered: Array) -> Array:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
