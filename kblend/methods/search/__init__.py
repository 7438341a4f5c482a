"""The Optuna search: a study on all rows, repeated inside each fold."""

import hashlib
import os
import secrets
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

with (
    warnings.catch_warnings()
):  # importing Optuna in a notebook without widgets warns of a bar that is never used
    warnings.filterwarnings("ignore", "IProgress not found")
    import optuna

from kblend.errors import KblendError, unknown
from kblend.methods.base import Candidate, Fitted, JointCandidate, Plan
from kblend.methods.search.samplers import DEFAULT, make_sampler
from kblend.methods.search.space import Freedom
from kblend.methods.search.storage import StoredStudy
from kblend.methods.search.trials import Search, Settings, direction_of, start_of
from kblend.parallel import lanes, on_cluster, run, threaded, workers
from kblend.problem import Problem, Rows
from kblend.progress import progress
from kblend.saved import decode, encode
from kblend.task import Array

TRIALS = 200
OBJECTIVES = ("pooled", "folds")
_SYNC_SECONDS = 0.5
_THREADED_VALUES = (
    40_000  # below this, Optuna's own Python code takes most of a trial, and threads only queue
)


def search_plan(
    problem: Problem,
    *,
    trials: int = TRIALS,
    sampler: Any = DEFAULT,
    fuser: str | None = None,
    power: float | None = None,
    subset: bool = False,
    negative: bool = False,
    max_models: int | None = None,
    objective: str = "pooled",
    storage: str | os.PathLike[str] | None = None,
    study: str | None = None,
    keep_search: bool = False,
) -> Plan:
    if trials < 1:
        raise KblendError(f"--trials is {trials}. Give 1 or more.")
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    if study is not None and storage is None:
        raise KblendError("--study names a study inside --storage. Add --storage FILE, or drop --study.")
    make_sampler(sampler, 0)  # refuses an unknown one before any work is done
    freedom = Freedom.of(problem, fuser, power, subset, negative, max_models)
    location = None if storage is None else os.fspath(storage)
    runner = Runner(Settings(freedom, sampler, objective == "folds"), trials, location, study or "kblend")
    start, searched = (
        Candidate("start", partial(_start, freedom=freedom)),
        JointCandidate("optuna", runner.fit_all),
    )

    def notes(shares: Array) -> list[str]:
        said = runner.notes()
        if said and not shares[-1]:
            said.append(
                "The search did not beat its start beyond noise on held-out rows, so the result is the "
                "start. --keep-search submits the best trial anyway."
            )
        return said

    return Plan([searched] if keep_search else [start, searched], notes=notes, study=lambda: runner.study)


def sampled_search(problem: Problem, most_rows: int) -> Plan:
    """The default search as one of `auto`'s candidates, on a sample of a large pool's rows."""
    freedom = Freedom.of(problem, None, None, False, False, None)
    runner = Runner(Settings(freedom, DEFAULT, False, most_rows), TRIALS, None, "kblend")
    return Plan(
        [JointCandidate("optuna", runner.fit_all)], notes=lambda _: runner.notes(), study=lambda: runner.study
    )


def _start(rows: Rows, freedom: Freedom) -> Fitted:
    return start_of(rows, freedom)[1]


class Runner:
    """Advances all the studies in step, so that whenever it stops, the folds have searched as far."""

    def __init__(self, settings: Settings, trials: int, location: str | None, name: str) -> None:
        self.settings, self.trials, self.location, self.name = settings, trials, location, name
        self.study: optuna.Study | None = None
        self.stopped_by = ""

    def notes(self) -> list[str]:
        if self.study is None:
            return []
        return [f"The study holds {len(self.study.get_trials(deepcopy=False)):,} trials{self.stopped_by}."]

    def fit_all(
        self, problem: Problem, held_out: Sequence[int | None], deadline: float | None
    ) -> list[Fitted]:
        folds = [fold for fold in held_out if fold is not None]
        with _quiet():
            final, stored = self._final(self.settings.rows(problem, None))
            here = (
                []
                if on_cluster()
                else [Search(self.settings.rows(problem, fold), self.settings) for fold in folds]
            )
            began = time.monotonic()
            # Scoring the results takes time too, and a cluster repeats the search afterwards.
            share = 0.9 if here else 0.9 / (1 + -(-len(folds) // lanes()))
            stop = None if deadline is None else began + share * (deadline - began)
            reached = self._advance(final, here, stored, stop)
            self.study = final.study if stored is None else stored.study
            if here:
                return threaded(Search.result, [final, *here])
            return [
                final.result(),
                *run(_whole_search, problem, [(fold, self.settings, reached) for fold in folds]),
            ]

    def _final(self, rows: Rows) -> tuple[Search, StoredStudy | None]:
        if self.location is None:
            return Search(rows, self.settings), None
        space = encode(start_of(rows, self.settings.freedom)[0])
        stored = StoredStudy(
            self.location, self.name, direction_of(rows), _identity(rows.problem, self.settings), space
        )
        # Whoever joins or resumes a study draws a seed, or it would replay the trials that are there.
        final = Search(
            rows, self.settings, decode(stored.space), None if stored.created else secrets.randbits(31)
        )
        stored.exchange(final.study)
        return final, stored

    def _advance(
        self, final: Search, folds: list[Search], stored: StoredStudy | None, stop: float | None
    ) -> int:
        """Run the trials, and return how many the final study has."""
        problem, synced = final.rows.problem, time.monotonic()
        wide = len(final.rows) * problem.columns >= _THREADED_VALUES
        with (
            _noting_interrupt() as interrupted,
            progress("Searching", max(self.trials, final.count)) as advance,
        ):
            while due := [search for search in (final, *folds) if search.count < self._goal(search, final)]:
                if interrupted.is_set() or (stop is not None and time.monotonic() > stop and final.count):
                    self.stopped_by = (
                        f", and was stopped by {'Ctrl-C' if interrupted.is_set() else 'the time limit'}"
                    )
                    break
                with workers(None if wide else 1):
                    threaded(Search.step, due)
                if stored is not None and time.monotonic() > synced + _SYNC_SECONDS:
                    stored.exchange(final.study)
                    synced = time.monotonic()
                advance(lambda: f"best {problem.metric.name} {final.best_score() or np.nan:.6g}")
            if stored is not None:
                stored.exchange(final.study)
        return final.count

    def _goal(self, search: Search, final: Search) -> int:
        return self.trials if search is final else max(self.trials, final.count)


def _whole_search(problem: Problem, job: tuple[int, Settings, int]) -> Fitted:
    fold, settings, trials = job
    with _quiet():
        search = Search(settings.rows(problem, fold), settings)
        for _ in range(trials):
            search.step()
        return search.result()


def _identity(problem: Problem, settings: Settings) -> dict[str, str]:
    """What must be the same for stored trials to hold."""

    def digest(*arrays: Array | None) -> str:
        hashed = hashlib.sha256()
        for array in arrays:
            hashed.update(b"-" if array is None else np.ascontiguousarray(array).data)
        return hashed.hexdigest()

    assert problem.source.order is not None
    back, metric = np.argsort(problem.source.order), problem.metric
    folds = np.searchsorted(problem.edges, back, "right") if settings.by_fold else None
    return {
        "models": repr(problem.names),
        "predictions": digest(*problem.source.values),
        "labels": digest(problem.y[back], None if problem.weights is None else problem.weights[back]),
        "metric settings": f"{metric.name} {metric.takes} {metric.higher_is_better}",
        "search options": f"{encode(settings.freedom)} {digest(folds)}",
    }


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _noting_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that running trials can finish. A second stops the run."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: Any) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    before = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
