"""Results as the one object that `--json` prints."""

import json
from dataclasses import asdict, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from kblend.summary import Summary

if TYPE_CHECKING:
    from kblend.inspection import Inspection


def json_text(result: "Summary | Inspection", **extra: Any) -> str:
    content: dict[str, Any] = {
        "method": None,
        "cv_score": None,
        "fit_score": None,
        "candidates": [],
        "output": None,
    }
    content |= {field.name: getattr(result, field.name) for field in fields(result) if field.name != "pool"}
    if isinstance(result, Summary):
        content["verdict"] = result.verdict
    return json.dumps(content | extra, indent=1, default=_plain, allow_nan=False)


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value.tolist()
