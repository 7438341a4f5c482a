"""Search weights for a metric of your own. Copy this file and change `doubt_cost`.

python scripts/search_custom_metric.py 'oof/*.csv'
"""

import sys

import numpy as np

import kblend
from kblend.task import Array


def doubt_cost(y: Array, probabilities: Array) -> float:
    """A row costs 1 if we pass on it, 10 if we answer wrongly, and nothing if we answer rightly."""
    answers = probabilities.max(axis=1) >= 0.9
    wrong = probabilities.argmax(axis=1) != y
    return float(np.where(answers, 10 * wrong, 1).mean())


pool = kblend.load(sys.argv[1:] or "oof/*.csv")
blend = kblend.search(pool, doubt_cost, direction="minimize", trials=100)
print(blend)
print("Wrote", blend.write("custom_submission.csv"))
