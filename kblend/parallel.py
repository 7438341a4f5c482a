"""Where work runs: in this process, on several cores, or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from kblend.errors import KblendError

Item = TypeVar("Item")
Result = TypeVar("Result")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


def cores() -> int:
    """How many cores the running call may use: `jobs`, else OMP_NUM_THREADS, else all."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return _jobs.get() or (int(limit) if limit.isdigit() and int(limit) else allowed)


def on_cluster() -> bool:
    return _cluster.get() is not None


def lanes() -> int:
    """How many tasks `run` works on at once."""
    client = _cluster.get()
    return cores() if client is None else max(1, sum(client.nthreads().values()))


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Within the block, `run` and `threaded` use `jobs` cores, and `run` uses the cluster at `scheduler`."""
    if jobs is not None and jobs < 1 and jobs != -1:
        raise KblendError(f"--jobs is {jobs}. Give a number of cores from 1 up, or -1 for all.")
    with ExitStack() as stack:
        if jobs is not None:
            stack.callback(_jobs.reset, _jobs.set(None if jobs == -1 else jobs))
        if scheduler is not None:
            stack.callback(_cluster.reset, _cluster.set(stack.enter_context(_connect(scheduler))))
        yield


@contextmanager
def one_blas_thread(solving: bool = False) -> Iterator[None]:
    """Our own threads share the work. One BLAS thread each gives the same bytes on any number of cores."""
    if solving:
        import_module("scipy.linalg")  # loaded first, so that its own BLAS is limited too
    with _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, so the search for libraries is repeated once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise KblendError("--scheduler needs Dask. Install it with: pip install distributed") from error
    try:
        return Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise KblendError(
            f"No Dask scheduler answers at {scheduler}. Start one, or drop --scheduler."
        ) from error


def threaded(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over items on this machine's threads. For NumPy and polars work, which releases the GIL."""
    items = list(items)
    if min(cores(), len(items)) <= 1:
        return [function(item) for item in items]
    executor = ThreadPoolExecutor(cores(), initializer=_jobs.set, initargs=(1,))
    try:
        return list(executor.map(function, items))
    finally:
        executor.shutdown(cancel_futures=True)


def together(*tasks: Callable[[], Any]) -> list[Any]:
    """The results of unlike tasks, run on this machine's threads."""
    return threaded(lambda task: task(), tasks)


def run(function: Callable[[Any, Item], Result], shared: Any, items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(shared, item)` for each item in order, through joblib. A cluster gets `shared` once."""
    import joblib

    client = _cluster.get()
    if client is None:
        with one_blas_thread():
            jobs = min(cores(), len(items))
            parallel = joblib.Parallel(jobs, prefer="threads", return_as="generator")
            yield from parallel(joblib.delayed(_alone)(function, shared, item) for item in items)
        return
    with joblib.parallel_config(backend="dask", client=client, scatter=[shared]):
        yield from joblib.Parallel(-1)(joblib.delayed(_on_worker)(function, shared, item) for item in items)


def _alone(function: Callable[[Any, Item], Result], shared: Any, item: Item) -> Result:
    with workers(jobs=1):
        return function(shared, item)


def _on_worker(function: Callable[[Any, Item], Result], shared: Any, item: Item) -> Result:
    with one_blas_thread(solving=True):
        return _alone(function, shared, item)
