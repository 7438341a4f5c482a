"""The result of `combine`: it predicts, writes the submission, and saves itself."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kblend import store
from kblend.atomic import replacing
from kblend.errors import KblendError
from kblend.parallel import one_blas_thread
from kblend.pool import Finding, Pool, messages
from kblend.recipe import Recipe
from kblend.saved import can_save, decode, encode
from kblend.store import PathLike
from kblend.summary import Summary
from kblend.task import Array

if TYPE_CHECKING:
    from kblend.assessment import Evidence


@dataclass(frozen=True)
class Applied:
    """A blend's scores on some test rows."""

    scores: Array
    layout: Any
    findings: tuple[Finding, ...] = ()
    sources: Any = None


@dataclass(eq=False, repr=False)
class Blend:
    """A fitted blend.

    Its methods work on the pool's own test rows, or on `test`: paths, a dict of arrays or a wide frame,
    matched to the models by name.
    """

    recipe: Recipe
    summary: Summary
    pool: Pool | None = None  # a loaded blend has none
    evidence: "Evidence | None" = None
    study: Any = None  # the Optuna study, if there was a search
    _origin: tuple[Path, dict[str, Any]] | None = None  # the file that it was loaded from, and its layout
    _own_scores: Array | None = field(default=None, init=False)
    _written: str | None = field(default=None, init=False)

    @property
    def weights(self) -> dict[str, float]:
        return {model.name: model.weight for model in self.summary.models}

    @property
    def cv_score(self) -> float | None:
        """The score on rows that the weights, the choice of method and the decision rule never saw."""
        return self.summary.cv_score

    @property
    def fit_score(self) -> float | None:
        """The score on the rows that the blend was fitted to."""
        return self.summary.fit_score

    def predict(self, test: Any = None, *, test_features: Any = None) -> Array:
        """The test rows as they would be submitted: labels for a label metric, else scores."""
        return self.recipe.as_submitted(self.apply(test, test_features=test_features).scores.copy())

    def scores(self, test: Any = None, *, test_features: Any = None) -> Array:
        """Probabilities or numbers, before any threshold, calibration or clipping."""
        scores = self.apply(test, test_features=test_features).scores.copy()
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def apply(
        self, test: Any = None, *, sample: PathLike | None = None, test_features: Any = None
    ) -> Applied:
        """The scores, with what was found in the test predictions and the layout to write them in."""
        recipe, pool = self.recipe, self.pool
        if test is not None:
            from kblend.files import load_test

            folder = Path.cwd() if self._origin is None else self._origin[0].parent
            new = load_test(
                test, saved=self._layout(folder), relative_to=folder, task=recipe.reads, names=recipe.needed,
                sample=sample, test_features=test_features,
            )  # fmt: skip
            scores = self._scores(*recipe.spread(new.values), new.features, new.id_ranks)
            return Applied(scores, new.layout, tuple(new.findings), new.sources)
        if sample is not None or test_features is not None:
            raise KblendError(
                "sample and test_features go with new test predictions. Give those too, as test."
            )
        if pool is None or pool.test is None:
            raise KblendError("This blend holds no test predictions. Pass them, as in predict('test/*.csv').")
        if self._own_scores is None:
            tests = {model.name: model.test for model in pool.models if model.test is not None}
            public = [tests[name] for name in recipe.public]
            self._own_scores = self._scores(pool.test, public, pool.test_features, pool.test_id_ranks)
        return Applied(self._own_scores, pool.layout)

    def summary_of(self, applied: Applied) -> Summary:
        """The summary, with the files and findings of new test predictions in place of the first run's."""
        sources = dict(zip(self.recipe.needed, applied.sources, strict=True))
        models = tuple(replace(model, test=sources.get(model.name)) for model in self.summary.models)
        notes, warnings = messages(applied.findings, "note"), messages(applied.findings, "warning")
        return replace(self.summary, models=models, notes=notes, warnings=warnings)

    def write(
        self,
        path: PathLike | None = None,
        test: Any = None,
        *,
        sample: PathLike | None = None,
        test_features: Any = None,
    ) -> Path:
        """Write the submission, and the blend beside it as .blend.json. Both are written, or neither."""
        recipe = self.recipe
        applied = (
            test
            if isinstance(test, Applied)
            else self.apply(test, sample=sample, test_features=test_features)
        )
        target = store.submission_path(path, [*applied.layout.inputs, *self.inputs])
        beside = store.sidecar(target).resolve()
        if self._origin is not None and self._origin[0] == beside:
            layout = self._origin[1]  # the loaded file keeps its blend, and only notes the new submission
        else:
            layout = applied.layout.to_json(beside.parent)
        applied.layout.check(recipe.form, recipe.writes)
        with replacing(beside) as saved, replacing(target) as submission:
            applied.layout.write(submission, recipe.rule.apply(applied.scores), recipe.form, recipe.writes)
            self._written = store.digest(submission)
            store.write(saved, self._content(layout, encode(recipe) if can_save(recipe) else None))
        return target

    def save(self, path: PathLike) -> Path:
        """Save the blend as JSON, for `Blend.load` and `kblend apply`."""
        store.refuse_inputs([path], self.inputs)
        content = self._content(self._layout(Path(path).resolve().parent), encode(self.recipe))
        with replacing(path) as scratch:
            store.write(scratch, content)
        return Path(path)

    @classmethod
    def load(cls, path: PathLike) -> "Blend":
        """A saved blend. It needs no OOF files, only the test predictions to apply it to."""
        for module in "fixed", "fold_means", "stacking":  # they register every part that a blend can hold
            import_module(f"kblend.methods.{module}")
        content = store.read(path)
        if content.get("recipe", "") is None:
            raise KblendError(
                f"{path} cannot be replayed: it used your own estimator, which only a pickle could "
                "hold. Fit it again, or use a built-in meta-model."
            )
        try:
            blend = cls(decode(content["recipe"]), decode(content["summary"]))
            blend._origin, blend._written = (
                (Path(path).resolve(), content["layout"]),
                content["submission_sha256"],
            )
        except (KeyError, TypeError, ValueError) as error:
            raise KblendError(f"{path} is damaged ({error}). Run combine again to save it anew.") from error
        return blend

    def save_predictions(
        self, name: str = "blend", directory: PathLike = ".", overwrite: bool = False
    ) -> tuple[Path, ...]:
        """Write the held-out and test scores as one more model's OOF and test pair, for a second level."""
        from kblend.training.saving import save_predictions

        if self.evidence is None or self.pool is None or self.pool.y is None:
            raise KblendError("Only a blend that was just fitted to labels has held-out predictions to save.")
        if name in self.weights:
            raise KblendError(
                f"{name} is one of the blend's own models, whose files stay. Choose another name."
            )
        if self.recipe.public:
            raise KblendError(
                "A blend with a test-only model has no matching OOF predictions. Drop its weight."
            )
        pool, problem, task = self.pool, self.evidence.problem, self.evidence.problem.task
        assert problem.source.order is not None
        oof, folds = np.full((len(problem.y), problem.columns), np.nan), np.empty(len(problem.y), int)
        oof[problem.scored().of(problem.source.order)] = self.evidence.scores
        folds[problem.source.order] = np.repeat(np.arange(len(problem.edges) - 1), np.diff(problem.edges))
        return save_predictions(
            name, oof, None if pool.test is None else self.scores(),
            y=pool.task.labels_at(self.pool.y) if pool.task.classes else pool.y, folds=folds,
            ids=pool.ids, test_ids=pool.test_ids, classes=task.classes if task.kind == "multiclass" else None,
            target=task.targets, directory=directory, overwrite=overwrite,
        )  # fmt: skip

    def table(self, kind: str = "models", library: str = "pandas") -> Any:
        """The models or the candidates, as a pandas or polars frame."""
        from kblend.report.frames import frame

        return frame(self, kind, library)

    def plot(self, kind: str = "weights") -> Any:
        """One of the report's plots, as a Matplotlib figure."""
        from kblend.report.plots import figure

        return figure(self, kind)

    def report(self, path: PathLike) -> Path:
        """Write one HTML page that opens offline."""
        from kblend.report.html import write_report

        return write_report(self, store.report_path(path, self.inputs))

    def _repr_html_(self) -> str:
        from kblend.report.html import notebook_html

        return notebook_html(self)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that the blend was made from."""
        return () if self.pool is None else self.pool.layout.inputs

    def __repr__(self) -> str:
        from kblend.report.terminal import blend_text

        return blend_text(self.summary)

    def _scores(
        self, values: Array, public: list[Array], features: Array | None, id_ranks: Array | None
    ) -> Array:
        if self.recipe.fitted.uses_features and features is None:
            raise KblendError(
                "This blend uses the rows' features. Give the test rows' too, with --test-features."
            )
        if self.summary.rows == 0:  # fusers need no BLAS, and finding its library takes time
            return self.recipe.scores(values, public, features, id_ranks)
        with one_blas_thread():
            return self.recipe.scores(values, public, features, id_ranks)

    def _layout(self, folder: Path) -> dict[str, Any]:
        if self.pool is not None:
            return self.pool.layout.to_json(folder)
        assert self._origin is not None
        return self._origin[1]

    def _content(self, layout: dict[str, Any], recipe: Any) -> dict[str, Any]:
        return {
            "submission_sha256": self._written,
            "summary": encode(self.summary),
            "layout": layout,
            "recipe": recipe,
        }
