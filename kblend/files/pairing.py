"""Which files are OOF and which are test, what their models are called, and which belong together."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from kblend.errors import KblendError, some
from kblend.files.paths import entries, is_own_output, listing
from kblend.files.read import stem
from kblend.inputs.words import (
    OOF,
    PREDICTION,
    TEST,
    VALIDATION,
    names_fold,
    names_label,
    plain,
    unmarked,
    words,
)

# "validation" and "prediction" are weak: val_x.csv is likely OOF, and pred_x.csv likely test, beside the
# other side.
Side = Literal["oof", "test", "validation", "prediction", "unmarked"]


def _folder(path: Path) -> Path:
    return Path(os.path.abspath(path)).parent


def side(path: Path) -> Side:
    found = words(stem(path))
    if OOF.intersection(found):
        return "test" if "test" in found or found[0] in TEST else "oof"
    if TEST.intersection(found):
        return "test"
    for folder in (_folder(path), _folder(path).parent):
        if _is_marker(folder.name) and not TEST.isdisjoint(words(folder.name)) and folder == _folder(path):
            return "test"
        if _is_marker(folder.name) and not OOF.isdisjoint(words(folder.name)):
            return "oof"
    marks = {*found, *(words(_folder(path).name) if _is_marker(_folder(path).name) else ())}
    return "validation" if marks & VALIDATION else "prediction" if marks & PREDICTION else "unmarked"


def _is_marker(name: str) -> bool:
    """Whether a folder's name says only which side it holds."""
    return set(words(name)) <= OOF | TEST | PREDICTION | VALIDATION | {"files", "csv", "npy"}


def stray(path: Path) -> Literal["labels", "folds", "sample", "data"] | None:
    """What a file is by its name, if it is no model's predictions."""
    name = stem(path)
    found, rest = set(words(name)), unmarked(name)
    if plain(name) in ("submissionformat", "samplesubmission", "sample") or (
        plain(rest) in ("sample", "example") and found & TEST and "test" not in found
    ):
        return "sample"
    if found & PREDICTION:
        return None
    if names_fold(rest) or plain(name) in ("trainfolds", "foldids"):
        return "folds"
    if (
        rest.lower() == "y" and name[0].lower() != "y"
    ):  # a model named y has a test file, and labels have none
        return None if found & TEST or len(list(path.parent.glob("*_y.*"))) > 1 else "labels"
    if names_label(rest) or plain(name) == "trainingsetlabels":
        return "data" if found & TEST else "labels"
    is_data = plain(name) in ("train", "test") and path.with_name(path.name.replace(name, "train")).exists()
    return "data" if is_data or plain(rest) in ("id", "ids", "index", "idx", "groups") else None


def key(path: Path) -> str:
    """What an OOF file and its test file have in common."""
    return _key(stem(path))


@lru_cache(maxsize=2**15)
def _key(name: str) -> str:
    pieces = re.split(r"[_\- ]+", unmarked(name).lower())
    return "_".join(piece for piece in pieces if piece not in TEST | VALIDATION)


def _exact_key(path: Path) -> tuple[str, ...]:
    """The name without its one marker, for telling oof_lgb_proba from oof_lgb_pred."""
    found = [word for word in words(stem(path)) if word not in OOF]
    markers = [word for word in found if word in TEST] if side(path) == "test" else []
    if markers:
        found.remove("test" if "test" in markers else markers[0])
    return tuple(found)


def _place(path: Path) -> tuple[str, ...]:
    """The folders of a file, without those that only tell the sides apart."""
    return tuple(unmarked(name) or name for name in _folder(path).parts[1:] if not _is_marker(name))


def model_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's stem without its markers, with as much of its folder as makes it unique."""
    neighbours = Counter(map(_folder, paths))

    def choices(path: Path) -> list[str]:
        own, place = unmarked(stem(path)), _place(path)
        if not own and (neighbours[_folder(path)] > 1 or not place):
            own = stem(path)
        parts = [*place, *filter(None, [own])]
        return ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]

    options = {path: choices(path) for path in paths}
    # Files that differ only in their markers or format keep those.
    twins = Counter(found[-1] for found in options.values())
    for path in paths:
        if twins[options[path][-1]] > 1:
            parts = Path(os.path.abspath(path)).parts[1:]
            options[path] = [stem(path), *("/".join(parts[-count:]) for count in range(1, len(parts) + 1))]
    depth = dict.fromkeys(paths, 0)
    while True:
        names = {path: options[path][depth[path]] for path in paths}
        counts = Counter(names.values())
        clashing = [p for p in paths if counts[names[p]] > 1 and depth[p] + 1 < len(options[p])]
        if not clashing:
            return names
        for path in clashing:
            depth[path] += 1


def nearby_tests(oofs: Sequence[Path]) -> list[Path]:
    """Files that could be test predictions, in the OOF files' folders and in folders that mirror those."""
    folders: dict[Path, None] = {}

    @cache
    def marked(folder: Path, like: str) -> list[Path]:
        named = (path for path in entries(folder) if (TEST | PREDICTION).intersection(words(path.name)))
        return [
            p
            for p in named
            if (_is_marker(p.name) or unmarked(p.name) == like)
            and OOF.isdisjoint(words(p.name))
            and os.path.isdir(p)
        ]

    for folder in dict.fromkeys(path.parent for path in oofs):
        name = Path(os.path.abspath(folder)).name
        above = Path(os.path.normpath(folder / ".."))
        is_oof = bool((OOF | VALIDATION).intersection(words(name)))
        folders |= dict.fromkeys([folder, *marked(folder, "")])
        if is_oof or folder != Path():
            folders |= dict.fromkeys(marked(above, unmarked(name) if is_oof else ""))
        if is_oof and _is_marker(name):
            folders[above] = None
        if OOF.intersection(words(Path(os.path.abspath(above)).name)):  # oof/run_1/x beside test/run_1/x
            folders |= {twin / name: None for twin in marked(Path(os.path.normpath(above / "..")), "")}
    taken = {path.resolve() for path in oofs}
    found = {path.resolve(): path for folder in folders for path in listing(folder)}
    return [p for real, p in found.items() if real not in taken and _could_be_test(p)]


def _could_be_test(path: Path) -> bool:
    mirrored = (
        side(path) == "unmarked"
        and _is_marker(above := _folder(path).parent.name)
        and TEST.intersection(words(above))
    )
    return (
        (side(path) in ("test", "prediction") or bool(mirrored))
        and not stray(path)
        and not is_own_output(path)
    )


def pair(oofs: Mapping[str, Path], tests: Sequence[Path], given: Collection[Path]) -> dict[str, Path]:
    """A test file for each OOF file that has one. Names must be equal: lgb and lightgbm can be two models."""
    by_key, by_place, twins = defaultdict(list), defaultdict(list), defaultdict(set)
    places = {path: _place(path) for path in (*tests, *oofs.values())}
    for test in tests:
        by_key[key(test)].append(test)
        by_place[places[test]].append(test)
    for path in oofs.values():
        twins[key(path), places[path]].add(_exact_key(path))
    pairs, waiting = {}, {}
    for name, path in oofs.items():
        found = [test for test in by_key[key(path)] if places[test] == places[path]]
        if len(twins[key(path), places[path]]) > 1:
            found = [test for test in found if _exact_key(test) == _exact_key(path)]
        elif not found:
            waiting[name] = path
        if found:
            pairs[name] = best(name, found, given, path)
    keys, crowds = Counter(map(key, oofs.values())), Counter(places[path] for path in oofs.values())
    taken = set(pairs.values())
    for name, path in waiting.items():
        found = list(by_key[_key(name.replace("/", "_"))])
        if not key(path) or keys[key(path)] > 1:  # run_1/oof.csv with elsewhere/run_1/test.csv
            found += [test for test in by_key[key(path)] if places[test][-1:] == places[path][-1:]]
        elif not found:
            found = by_key[key(path)]
        if found := [test for test in found if test not in taken]:
            pairs[name] = best(name, found, given, path)
        elif crowds[places[path]] == 1 and _is_only_oof(path):
            free = [t for t in by_place[places[path]] if t not in taken and not (key(t) and key(t) in keys)]
            pairs |= {name: free[0]} if len(free) == 1 else {}
    return pairs


def _is_only_oof(path: Path) -> bool:
    return not any(side(p) == "oof" and not stray(p) and p.name != path.name for p in listing(path.parent))


def best(name: str, tests: Sequence[Path], given: Collection[Path], like: Path) -> Path:
    """Of several files for one model, the one with its raw scores: a submission may hold finished labels."""

    def merit(test: Path) -> tuple[bool, ...]:
        found = set(words(stem(test)))
        raw = any(word.startswith(("prob", "logit")) for word in found & PREDICTION)
        raw_oof = any(word.startswith(("prob", "logit")) for word in words(stem(like)))
        submission = bool(found & (TEST - {"test", "tests", "tst"}))
        return (
            not submission,
            raw == raw_oof or raw,
            raw,
            test in given,
            "test" in found,
            test.suffix == like.suffix,
            _folder(test) == _folder(like),
        )

    top = max(map(merit, tests))
    if len(tied := [test for test in dict.fromkeys(tests) if merit(test) == top]) > 1:
        raise KblendError(
            f"The test predictions of {name} could be {some(tied)}. Choose with --test {name}=PATH."
        )
    return tied[0]
