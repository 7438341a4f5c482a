"""Compare kblend with its peers on test rows of public tables.

    pip install '.[peers]'
    python scripts/compare.py CACHE_FOLDER [--method NAME] [--unadjusted]

Lift is the percentage by which a blend cuts the test error of the model that was best on OOF rows. The base
models' predictions and the peers' results are kept in the cache folder; kblend always runs afresh.
"""

import argparse
import json
import warnings
from pathlib import Path

import pandas as pd
from benchmarks.timing import header, row
from comparison.contests import SCORE_METRICS, SIZES, Contest, contests
from comparison.peers import PEERS
from comparison.tables import TABLES, predictions

import kblend


def lifts(contest: Contest, cache: Path, method: str, adjusted: bool) -> dict[str, float]:
    path = cache / f"{contest.table} {contest.size} {contest.metric}.json".replace("/", "-")
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            submissions = {name: peer(contest) for name, peer in PEERS.items()}
        path.write_text(
            json.dumps({k: contest.error(contest.y_test, v) for k, v in submissions.items() if v is not None})
        )
    blend = kblend.combine(contest.pool(), contest.metric, method, batch=adjusted)
    assert blend.cv_score is not None
    errors = json.loads(path.read_text()) | {"kblend": contest.error(contest.y_test, blend.predict())}
    claimed = 100 * (1 - contest.as_error(blend.cv_score) / min(contest.oof_errors))
    return {name: contest.lift(error) for name, error in errors.items()} | {"claimed by `cv_score`": claimed}


def show(results: pd.DataFrame) -> None:
    groups = {}
    for size in SIZES:
        own = results[results["size"] == size]
        groups |= {f"{size}: all": own, "scores" + " " * len(groups): own[own["metric"].isin(SCORE_METRICS)]}
    header("mean lift, %", *(title.strip() for title in groups))
    for name in *PEERS, "kblend", "claimed by `cv_score`":
        row([name, *(f"{group[name].mean():.2f}" for group in groups.values())])
    row(["kblend's worst", *(f"{group['kblend'].min():.2f}" for group in groups.values())])
    row(["contests", *map(len, groups.values())])
    print()
    full = results[results["size"] == next(iter(SIZES))]
    header("peer", "contests", "its lift, %", "kblend's on the same", "kblend wins or ties")
    for name in PEERS:
        both = full.dropna(subset=name)
        row(
            [
                name,
                len(both),
                both[name].mean(),
                both["kblend"].mean(),
                f"{(both['kblend'] >= both[name]).mean():.0%}",
            ]
        )
    print()
    header("largest deficits", "kblend", "best peer", "its lift")
    results = results.assign(best=results[list(PEERS)].max(axis=1), peer=results[list(PEERS)].idxmax(axis=1))
    for _, each in results.loc[(results["kblend"] - results["best"]).nsmallest(8).index].iterrows():
        row(
            [f"{each['table']}, {each['size']}, {each['metric']}", each["kblend"], each["peer"], each["best"]]
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cache", type=Path)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--unadjusted", action="store_true", help="do not adjust for means of fold models")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    results = [
        {"table": table, "size": contest.size, "metric": contest.metric}
        | lifts(contest, arguments.cache, arguments.method, not arguments.unadjusted)
        for table in TABLES
        for contest in contests(table, predictions(table, arguments.cache))
    ]
    show(pd.DataFrame(results))


if __name__ == "__main__":
    main()
