"""The words that people put in the names of files and columns, and the ways that they spell labels."""

import re
from functools import lru_cache

OOF = frozenset({"oof", "oofs"})
VALIDATION = frozenset({"val", "valid", "validation", "holdout", "train"})
TEST = frozenset({"test", "tests", "submission", "submissions", "sub", "subs", "subm", "submit", "tst"})
PREDICTION = frozenset(
    {"pred", "preds", "predict", "predicted", "prediction", "predictions", "yhat", "logit", "logits"}
    | {"prob", "probs", "proba", "probas", "probability", "probabilities"}
)
_MARKERS = OOF | TEST | PREDICTION
_TRUTH = frozenset({"true", "truth", "actual", "actuals", "gt", "observed"})
_LABEL = frozenset({"target", "targets", "label", "labels", "y", "class", "ytrue", "groundtruth"})
_LABEL_EXTRAS = frozenset({"ground", "train", "val", "valid", "oof", "log", "log1p", "raw", "value"})
_ASIDE = frozenset({"error", "err", "residual", "residuals", "resid", "loss", "correct", "diff", "std"})
_BOOLEANS = {"true": "1", "false": "0"}


def _markers_apart(name: str) -> str:
    """'lgbm_testpreds' gives 'lgbm_test_preds'."""
    name = re.sub(r"(?i)out.of.folds?", "oof", name)
    return re.sub(r"(?i)(?<![a-z])(oof|test|train|val)(?=pred|prob)", r"\1_", name)


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """'PassengerId' gives ('passenger', 'id')."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return tuple(re.findall(r"[^\W_]+", _markers_apart(spaced)))


def plain(name: str) -> str:
    """A name without its case and punctuation, for comparing."""
    return "".join(words(name)) or name


def unmarked(name: str) -> str:
    """A model's name from a file's or a column's: 'oof_preds_lgbm' gives 'lgbm'. It can be empty."""
    pieces = re.split(r"([_\-. ]+)", _markers_apart(name))
    found = {piece.lower() for piece in pieces}
    # One side's markers only: in oof_lgb_sub and test_train_aug the rest belongs to the name.
    if "test" in found:
        markers = _MARKERS - {"sub", "subs"}
    elif found & OOF and pieces[0].lower() not in TEST:
        markers = OOF | PREDICTION | VALIDATION
    else:
        markers = _MARKERS if found & TEST else _MARKERS | VALIDATION
    markers -= {"logit"}  # more often a model than a marker
    pairs = zip(["", *pieces[1::2]], pieces[::2], strict=True)
    return "".join(gap + piece for gap, piece in pairs if piece.lower() not in markers).strip("_-. ")


def names_id(name: str) -> bool:
    found = words(name)
    return bool(found) and (found[-1] in ("id", "ids", "uid", "uuid") or found[0] == "id")


def names_index(name: str) -> bool:
    """Whether this is what pandas calls an index that it saves or reads back."""
    return bool(
        re.fullmatch(r"(?i)|unnamed: \d+(\.\d+)?|index|level_0|__index_level_0__|row|(row_|orig_)?idx", name)
    )


def names_fold(name: str) -> bool:
    pattern = r"(outer|cv|val|valid|oof|train)?k?folds?(id|ids|idx|index|no|num|number|assignments?)?"
    return bool(re.fullmatch(pattern, plain(name)))


def names_repeat(name: str) -> bool:
    """Whether a column tells apart several predictions of one row."""
    return bool(re.fullmatch(r"(seed|repeat|rep|repetition|model)(id|no|num|name)?", plain(name)))


def names_label(name: str) -> bool:
    found = set(words(name))
    known = _TRUTH | _LABEL
    return bool(found & known) and found <= known | _LABEL_EXTRAS and name.lower() != "true"


def names_prediction(name: str) -> bool:
    return bool({word.rstrip("0123456789") for word in words(name)} & (PREDICTION | OOF | {"hat"}))


def names_aside(name: str) -> bool:
    """Whether a column is by its name a by-product, such as a residual, that gives the label away."""
    found = set(words(name))
    return bool(found & _ASIDE) and found <= _ASIDE | _MARKERS | {"abs", "sq", "squared", "is", "log"}


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts c2 before c10."""
    return [(int(p), "") if p.isdecimal() else (-1, p) for p in re.split(r"(\d+)", name.lower())]


def token(label: object) -> str:
    """One spelling for a label however it was saved: True, 'TRUE', 1 and '1.0' all give '1'."""
    text = str(label).strip().lower()
    return _BOOLEANS.get(text) or re.sub(r"^(-?\d+)\.0*$", r"\1", text)


def is_boolean(label: object) -> bool:
    return str(label).lower() in _BOOLEANS
