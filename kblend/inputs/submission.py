"""A pool's test side: its values, its features and the layout of its submission."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kblend.errors import KblendError, some
from kblend.inputs.features import test_features
from kblend.inputs.ids import sample_ids
from kblend.inputs.layout import Layout, Shape, spelling
from kblend.inputs.meaning import Meaning
from kblend.inputs.options import Log, Options
from kblend.inputs.predictions import Part
from kblend.inputs.repairs import Repair, is_log_of
from kblend.inputs.submission_rows import TestRows, usual_range
from kblend.inputs.table import Table
from kblend.pool import Pool
from kblend.task import Array


@dataclass
class TestSide:
    pool: Pool
    meaning: Meaning
    options: Options
    reading: dict[str, Any]  # gains what a saved blend needs to read new test tables alike
    log: Log
    repair: Callable[[Part, Array], Repair]
    dtype: Any
    order: TestRows | None = None

    def fill(self, tests: Mapping[str, Part], spellings: list[list[str]]) -> None:
        """Read the blended models' test values, and lay out the submission."""
        pool, sample, headed = self.pool, self.options.sample, self.pool.layout.shape.headed
        parts = [tests[name] for name in pool.names if name in tests]
        if not parts:
            pool.test = None
            if sample is not None:
                ids = sample_ids(sample, self.options)
                pool.layout = Layout(Shape.of_sample(sample, ids, self.meaning, spellings, headed))
            return
        self.order = order = TestRows.of(parts, sample, self.options)
        pool.test = self._read(parts)
        pool.test_ids, pool.test_id_ranks = order.rows.ids, order.id_ranks
        ids = [] if order.rows.ids is None or (sample and not order.from_sample) else order.rows.ids.columns
        spellings = [spelling([parts[0].table[name] for name in parts[0].columns]), *spellings]
        if sample is not None:
            shape = Shape.of_sample(sample, ids, self.meaning, spellings, headed)
            self._check_scale(sample, shape.columns[0], pool.test[0, :2000, :1].astype(float))
        else:
            shape = Shape.of_tests(parts, order.table, ids, spellings, headed)
        pool.layout = Layout(shape, order.rows.ids if ids else None)
        if (features := self.options.test_features) is not None:
            pool.test_features = test_features(features, order.rows, self.reading["features"], self.options)
            self.reading["test_features"] = features.path
        self.reading |= {
            "order": order.table.path,
            "from_sample": order.from_sample,
            "dtype": str(self.dtype),
        }
        source = f"by {some(ids)}, in the order of {order.table.label}" if ids else "no ids"
        self.log.understood.append(f"test: {order.rows.size:,} rows, {source}")
        if not ids and order.table.path is not None and sample is None:
            self.log.warn(
                "no_ids", "The test files have no ids, so the submission has none. Pass --sample for them."
            )

    def apart(self, left_out: Sequence[Part], fixed: Sequence[Part]) -> dict[str, Array]:
        """The test values of the models that are not fitted."""
        if self.order is None:
            if fixed:
                raise KblendError(
                    f"{fixed[0].source} can only join models that have test predictions. Give them with "
                    "--test."
                )
            return {}
        values = {part.name: self._read([part])[0] for part in fixed}
        for part in left_out:
            try:
                values[part.name] = self._read([part])[0]
            except KblendError as error:
                message = f"{part.name} is left out, and its test file is faulty too: {error}"
                self.log.note("unread_test", message, [part.name])
        return values

    def _read(self, parts: Sequence[Part]) -> Array:
        assert self.order is not None
        values = self.order.read(parts, self.meaning, self.dtype)
        for part, own in zip(parts, values, strict=True):
            repair = self.repair(part, own)
            repair.apply(own)
            if repair.link:
                self.order.check_finite(part, own)
            self.reading["models"][part.name] = {
                "path": part.table.path,
                "columns": part.columns,
                "wide": part.wide,
                "range": usual_range(own),
                "repair": asdict(repair),
            }
        return values

    def _check_scale(self, sample: Table, column: str, ours: Array) -> None:
        """With the labels on a log scale too, only the sample shows that raw values are wanted."""
        wanted = sample[column].finite[:, None]
        if self.meaning.task.kind not in ("regression", "scores") or not len(wanted) or wanted.min() <= 0:
            return
        usual = np.median(wanted)
        logged = is_log_of(ours, wanted) or ours.min() < np.log1p(usual) < ours.max()
        if logged and usual > 20 * abs(np.median(ours)):
            self.log.warn(
                "scale",
                f"The predictions are around {np.median(ours):.4g}, but the values in {sample.label} around "
                f"{usual:.6g}. If the predictions are logs, pass --scale log1p.",
            )
