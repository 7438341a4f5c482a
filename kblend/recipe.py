"""Everything that turns the models' test predictions into submitted values."""

import numpy as np

from kblend.batches import Batch, Source
from kblend.decisions.rules import Rule
from kblend.errors import KblendError, some
from kblend.methods.base import Fitted
from kblend.methods.fusers import Average
from kblend.parallel import threaded
from kblend.saved import part
from kblend.task import Array, Form, Task


@part
class Recipe:
    names: tuple[str, ...]  # the models that `fitted` takes, in its order
    reads: Task  # what the models' predictions mean
    writes: Task  # the same, with the classes that submitted labels point into
    form: Form
    fitted: Fitted
    rule: Rule
    grades: Array | None = None  # the models give one of these labels, which is recast as a column for each
    public: tuple[str, ...] = ()  # test-only models
    public_mix: Average | None = None  # over the blend, then the test-only models

    @property
    def needed(self) -> tuple[str, ...]:
        """The models whose predictions change the result."""
        return (*(self.names[at] for at in np.flatnonzero(self.fitted.uses(len(self.names)))), *self.public)

    def spread(self, needed: Array) -> tuple[Array, list[Array]]:
        """From values for `needed`, those for `names` and for `public`. An unused model gets a stand-in."""
        place = {name: at for at, name in enumerate(self.needed)}
        own = len(needed) - len(self.public)
        values = (
            needed[:own] if own == len(self.names) else needed[[place.get(name, 0) for name in self.names]]
        )
        return values, list(needed[own:])

    def recast(self, values: Array) -> Array:
        return values if self.grades is None else as_classes(values, self.grades)

    def scores(
        self, values: Array, public: list[Array], features: Array | None, id_ranks: Array | None
    ) -> Array:
        """The blend before its decision rule."""
        self.fitted.check(values, self.names)
        source = Source(self.recast(values), features, id_ranks=id_ranks)
        spans = [batch.rows for batch in source.batches()]
        scores = np.vstack(threaded(lambda rows: self.fitted.predict(Batch(source, rows)), spans))
        if self.public_mix is not None:
            scores = self.public_mix.fuse(np.stack([scores, *(self.recast(m[None])[0] for m in public)]))
        if not np.isfinite(scores).all():
            rows = np.flatnonzero(~np.isfinite(scores).all(1)) + 1
            raise KblendError(
                f"The blend overflows in test rows {some(rows)}. Check those rows' predictions."
            )
        return scores

    def as_submitted(self, scores: Array) -> Array:
        """What a submission holds for these scores, with labels as themselves and one column as a vector."""
        values = self.rule.apply(scores)
        if self.form in ("labels", "lists"):
            values = self.writes.labels_at(values)
        return values[:, 0] if values.shape[1] == 1 and self.form != "lists" else values


def as_classes(values: Array, grades: Array) -> Array:
    """(models, rows, 1) hard labels as a column for each class."""
    columns = (values == grades).astype(np.float32)
    if not columns.any(2).all():
        strays = np.setdiff1d(values, grades)
        raise KblendError(
            f"The OOF predictions are labels, but the test predictions hold {some(strays)}, which no row is "
            "labelled as. Save both in the same form."
        )
    return columns
