"""The test files of a run's models, and those that are left over."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from kblend.errors import KblendError, some, suggestion, unknown
from kblend.files.opened import Files
from kblend.files.pairing import key, model_names, nearby_tests, pair
from kblend.files.read import holds_both_sides, stem
from kblend.inputs.options import Log
from kblend.inputs.parts import TestTables
from kblend.inputs.predictions import Part
from kblend.inputs.table import Table
from kblend.inputs.words import unmarked
from kblend.pool import Pool


def submission_names(paths: Sequence[Path], typed: Collection[str]) -> dict[str, Path]:
    """Files by their models' names, or by their whole stems where the user typed those."""
    names = model_names(paths).items()
    return {stem(path) if stem(path) in typed and name not in typed else name: path for path, name in names}


class Partners:
    def __init__(
        self,
        files: Files,
        oofs: Mapping[str, Path],
        given: Sequence[Path],
        named: Mapping[str, Path],
        fixed: Collection[str],
        *,
        search: bool,
    ) -> None:
        """With `search`, files beside the OOF files count as well as those that were given."""
        self.files, self.oofs, self.given, self.named, self.fixed = files, oofs, given, named, fixed
        self.search = search
        known = {path.resolve() for path in (*given, *named.values())}
        nearby = nearby_tests(list(oofs.values())) if search else []
        self.nearby = [path for path in nearby if path.resolve() not in known]

    def _open(self, path: Path) -> Table:
        return self.files.open(path, "test")

    def find(self, parts: Sequence[Part]) -> TestTables:
        names = {part.name for part in parts}
        candidates = [*self.given, *self.nearby]
        waiting = {name: path for name, path in self.oofs.items() if name not in self.named}
        pairs = {name: path for name, path in waiting.items() if holds_both_sides(path)}
        pairs |= pair(
            {name: path for name, path in waiting.items() if name not in pairs}, candidates, self.given
        )
        own = self._of_wide_tables(parts, candidates)
        taken = {*pairs.values(), *own.values()}
        pairs = {name: path for name, path in pairs.items() if path not in own.values()}
        free = [path for path in candidates if path not in taken]
        public = submission_names([path for path in free if path in self.given], self.fixed)
        public = {name: path for name, path in public.items() if name in self.fixed and name not in names}
        free = [path for path in free if path not in public.values()]
        if len(self.oofs) == len(waiting) == len(free) == 1 and not taken and not self.search:
            pairs = dict.fromkeys(waiting, free.pop())
        for name, path in self.named.items():
            if name not in (*names, *self.oofs, *self.fixed):
                raise KblendError(f"--test {name}={path}: {unknown('model', name, sorted(names))}")
            (own if name in names else pairs if name in self.oofs else public)[name] = path
        found = TestTables(
            own={name: self._open(path) for name, path in own.items()},
            shared={self.files.open(self.oofs[name]): self._open(path) for name, path in pairs.items()},
            fixed={name: self._open(path) for name, path in public.items()},
        )
        if any(part.name not in own and (part.wide or part.table not in found.shared) for part in parts):
            found.spare = self._readable(path for path in free if path in self.given or not key(path))
        return found

    def _of_wide_tables(self, parts: Sequence[Part], candidates: Sequence[Path]) -> dict[str, Path]:
        """A wide table's models are paired as if each had an OOF file of its own beside it."""
        files = {
            part.name: part.table.path.with_name(f"oof_{part.name.replace('/', '_')}.csv")
            for part in parts
            if part.wide and part.table.path and part.name not in self.named
        }
        keys = set(map(key, files.values()))
        return pair(files, [path for path in candidates if key(path) in keys], self.given)

    def _readable(self, paths: Iterable[Path]) -> list[Table]:
        """A file that only might hold test predictions is no reason to stop."""
        tables = []
        for path in paths:
            try:
                tables.append(self._open(path))
            except KblendError:
                continue
        return tables

    def name_unused(self, pool: Pool, tests: Iterable[Part], log: Log) -> None:
        unpaired = [model.name for model in pool.models if model.test_source is None]
        if pool.test is None and not self.search:
            raise KblendError(
                f"None of the test files ({some(self.given)}) is named after a model ({some(unpaired)}). "
                "Pair them with --test NAME=PATH."
            )
        used = {part.table.path.resolve() for part in tests if part.table.path} | self.files.beside
        used |= {Path(m.test_source).resolve() for m in pool.models if m.test_source and not m.oof_source}
        unused = [p for p in (*self.given, *(self.nearby if unpaired else ())) if p.resolve() not in used]
        if not unused:
            return
        advice = "To add one at a fixed weight, pass --weights NAME=WEIGHT."
        if unpaired:
            near = (
                f"{model}={path}"
                for model in unpaired
                for path in unused
                if (name := unmarked(stem(path)))
                and (suggestion(model, [name]) or model.lower().startswith(name.lower()))
            )
            advice = f"If one belongs to a model, pair them, as in --test {next(near, 'NAME=PATH')}."
        log.warn("unused_test", f"No OOF file goes with {some(unused, 10)}, so not used. {advice}")
