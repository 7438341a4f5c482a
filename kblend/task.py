"""What is predicted, and what the columns of a prediction mean."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Label = str | int | float | bool
Form = Literal["scores", "labels", "numbers", "lists"]  # what a submission holds
Kind = Literal["binary", "multilabel", "multiclass", "regression", "scores", "labels", "lists"]


@dataclass(frozen=True)
class Task:
    """The meaning of the last axis of predictions, (models, rows, columns), and of `y`, (rows, targets).

    With labels:
      binary      one column that scores classes[1]; y is 0 or 1
      multilabel  a binary column for each target
      multiclass  a column for each class, with rows that sum to 1; y is one column of positions in `classes`
      regression  a column for each target; graded labels are regression too
    Without labels:
      scores      numbers, column for column as in the files
      labels      text or booleans, as positions in `classes`, a column for each target
      lists       top-K lists, as positions in `classes`, best first, padded with -1
    """

    kind: Kind
    targets: tuple[str, ...] = ("target",)
    classes: tuple[Label, ...] = ()

    def as_columns(self, y: Array) -> Array:
        """Labels in the shape of predictions: for multiclass, True in the column of each row's class."""
        return y == np.arange(len(self.classes)) if self.kind == "multiclass" else y

    def labels_at(self, positions: Array) -> Array:
        """The classes at these positions. A position of -1, which pads a short list, gives None."""
        classes = [*self.classes, *([None] if (positions < 0).any() else [])]
        mixed = len({isinstance(label, str) for label in classes}) > 1
        return np.array(classes, object if mixed else None)[positions.astype(np.intp)]
