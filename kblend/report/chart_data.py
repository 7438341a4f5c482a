"""What the plots and tables read from a blend or an inspection, alike for both."""

from weakref import WeakKeyDictionary

from kblend.ablation import Ablation, Variant, ablate
from kblend.blend import Blend
from kblend.inspection import Inspection, likeness
from kblend.parallel import one_blas_thread
from kblend.report.formats import ranked
from kblend.summary import LEAST_WEIGHT, ModelRow, Summary
from kblend.task import Array

Result = Blend | Inspection

_ablations: WeakKeyDictionary[Blend, Ablation] = WeakKeyDictionary()


def facts(result: Result) -> Summary | Inspection:
    return result.summary if isinstance(result, Blend) else result


def by_score(result: Result) -> list[ModelRow]:
    return ranked(facts(result).models, facts(result).higher_is_better)


def is_used(model: ModelRow) -> bool:
    return abs(model.weight) >= LEAST_WEIGHT


def leading(models: list[ModelRow], most: int) -> list[ModelRow]:
    """The first of these models and those that weigh most, in the same order."""
    heaviest = sorted(models[1:], key=lambda model: -abs(model.weight) * is_used(model))
    chosen = {model.name for model in [models[0], *heaviest[: most - 1]]}
    return [model for model in models if model.name in chosen]


def by_loss(inspection: Inspection) -> dict[str, Variant]:
    """The blend without each model, the most missed first."""
    assert inspection.ablation is not None
    return dict(sorted(inspection.ablation.without.items(), key=lambda item: -(item[1].loss or 0)))


def correlation(result: Result) -> Array:
    if isinstance(result, Inspection):
        return result.correlation
    assert result.pool is not None
    with one_blas_thread():
        return likeness(result.pool)


def has_sizes(result: Result) -> bool:
    if isinstance(result, Inspection):
        return result.ablation is not None and len(result.names) > 1
    return result.evidence is not None and result.evidence.problem.models > 1


def sizes(result: Result) -> Ablation:
    """Linear blends of more and more models. For a blend they are fitted on first use, and then kept."""
    if isinstance(result, Inspection):
        assert result.ablation is not None
        return result.ablation
    assert result.evidence is not None
    if result not in _ablations:
        problem = result.evidence.problem
        with one_blas_thread():
            _ablations[result] = ablate(problem, each_model=False)
        problem.release()
    return _ablations[result]
