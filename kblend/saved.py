"""Fitted parts as JSON. Loading builds only registered dataclasses, and runs none of the file's content."""

import base64
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from kblend.errors import KblendError
from kblend.task import Task

Part = TypeVar("Part")
_PARTS: dict[str, Any] = {"Task": Task}
_READABLE_SIZE = 2000


@dataclass_transform(frozen_default=True, eq_default=False)
def part(cls: type[Part]) -> type[Part]:
    """Make `cls` a frozen dataclass that can be saved. Its name and its fields' names are the file format."""
    _PARTS[cls.__name__] = dataclass(frozen=True, eq=False)(cls)
    return cls


def encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.astype(value.dtype.newbyteorder("<"))
        head = {"dtype": value.dtype.str, "shape": list(value.shape)}
        if value.size <= _READABLE_SIZE and np.isfinite(value).all():
            return head | {"values": value.ravel().tolist()}
        return head | {"base64": base64.b64encode(value.tobytes()).decode()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if _PARTS.get(type(value).__name__) is not type(value):
        raise KblendError(
            "A blend that holds your own estimator cannot be saved, because that would take a pickle. "
            "It still predicts and writes; use a built-in meta-model for a blend that can be replayed."
        )
    return {"part": type(value).__name__} | {f.name: encode(getattr(value, f.name)) for f in fields(value)}


def can_save(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(can_save(item) for item in value)
    if not is_dataclass(value):
        return True
    return type(value).__name__ in _PARTS and all(can_save(getattr(value, f.name)) for f in fields(value))


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(decode(item) for item in value)
    if not isinstance(value, dict):
        return value
    if "part" in value:
        return _PARTS[value["part"]](**{name: decode(item) for name, item in value.items() if name != "part"})
    dtype = np.dtype(value["dtype"])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array of {dtype}")
    if "values" in value:
        return np.array(value["values"], dtype).reshape(value["shape"])
    return np.frombuffer(base64.b64decode(value["base64"]), dtype).reshape(value["shape"]).copy()
