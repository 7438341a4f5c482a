"""Blend saved model predictions into a contest submission."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kblend.blend import Blend as Blend
    from kblend.errors import KblendError as KblendError
    from kblend.files import load as load
    from kblend.inspection import inspect as inspect
    from kblend.methods.fixed import fuse as fuse
    from kblend.pipeline import combine as combine
    from kblend.pipeline import search as search
    from kblend.pipeline import stack as stack
    from kblend.pool import Pool as Pool
    from kblend.training.estimators import BlendClassifier as BlendClassifier
    from kblend.training.estimators import BlendRegressor as BlendRegressor
    from kblend.training.run import train as train
    from kblend.training.saving import save_predictions as save_predictions

__version__ = "0.1.0"

# Names load on first use, so that `import kblend` and `kblend --help` import no heavy library.
_HOMES = {
    "KblendError": "errors",
    "Pool": "pool",
    "Blend": "blend",
    "combine": "pipeline",
    "search": "pipeline",
    "stack": "pipeline",
    "fuse": "methods.fixed",
    "inspect": "inspection",
    "load": "files",
    "save_predictions": "training.saving",
    "train": "training.run",
    "BlendClassifier": "training.estimators",
    "BlendRegressor": "training.estimators",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kblend' has no attribute {name!r}")
    return getattr(import_module(f"kblend.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
