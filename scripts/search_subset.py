"""Search which models to use, refitting a linear stack on each subset.

python scripts/search_subset.py 'oof/*.csv'
"""

import sys

import kblend

pool = kblend.load(sys.argv[1:] or "oof/*.csv")
blend = kblend.search(pool, subset=True, max_models=3, trials=60)
print(blend)
print("Kept", ", ".join(name for name, weight in blend.weights.items() if weight))
print("Wrote", blend.write("subset_submission.csv"))
