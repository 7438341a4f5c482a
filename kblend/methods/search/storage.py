"""A study on disk or in a database, kept in step with the one in memory.

Samplers only ever see the copy in memory. That is a hundred times faster, and a sampler that keeps its state
as a pickle (CMA-ES) never reads one from the user's storage.
"""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from kblend.errors import KblendError, some

FORMAT = 1
_STALE_LOCK_SECONDS = 5  # a killed process can leave the journal locked


class StoredStudy:
    def __init__(
        self, location: str, name: str, direction: StudyDirection, identity: dict[str, str], space: Any
    ) -> None:
        """Open or create the study. `self.space` is the one saved by whoever created it."""
        self._location, self._token = location, secrets.token_hex(6)
        self._seen: set[str] = set()
        self._pushed = 0
        with self._guarded():
            storage = _open(location)
            try:
                self.study, self.created = (
                    optuna.create_study(storage=storage, study_name=name, direction=direction),
                    True,
                )
            except optuna.exceptions.DuplicatedStudyError:
                self.study, self.created = optuna.load_study(study_name=name, storage=storage), False
            if "kblend" not in self.study.user_attrs and not self.study.get_trials(deepcopy=False):
                self.study.set_user_attr("kblend", {"format": FORMAT, "identity": identity, "space": space})
            saved = self.study.user_attrs.get("kblend", {})
        if saved.get("format", FORMAT) > FORMAT:
            raise KblendError(f"The study {name} was made by a later kblend. Upgrade kblend.")
        if differing := [key for key in identity if saved.get("identity", {}).get(key) != identity[key]]:
            raise KblendError(
                f"The study {name} was made with other {some(differing)}, so its trials do not apply here. "
                "Start a new one with --study NAME, or use the earlier inputs and options."
            )
        self.space = saved["space"]

    def exchange(self, working: optuna.Study) -> None:
        """Save the working study's new trials, and give it those that other processes saved."""
        with self._guarded():
            for trial in working.get_trials(deepcopy=False)[self._pushed :]:
                key = f"{self._token}-{trial.number}"
                self.study.add_trial(_bare(trial, {"key": key}))
                self._seen.add(key)
                self._pushed = trial.number + 1
            finished = self.study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.FAIL))
        for trial in finished:
            if (key := trial.user_attrs.get("key", str(trial.number))) not in self._seen:
                self._seen.add(key)
                working.add_trial(_bare(trial, {}))
                self._pushed += 1

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except KblendError:
            raise
        except Exception as error:  # each database driver has errors of its own
            cause = _without_password(f"{type(error).__name__}: {error}".splitlines()[0], self._location)
            place = (
                f"the {self._location.partition(':')[0]} database"
                if "://" in self._location
                else self._location
            )
            raise KblendError(
                f"Cannot use {place} for the study: {cause}. Check --storage, and that its driver is "
                "installed (for PostgreSQL: pip install 'psycopg[binary]')."
            ) from None


def _bare(trial: FrozenTrial, user_attrs: dict[str, str]) -> FrozenTrial:
    """The trial without its sampler's state."""
    bare = optuna.trial.create_trial(
        state=trial.state,
        value=trial.value,
        params=trial.params,
        distributions=trial.distributions,
        user_attrs=user_attrs,
    )
    bare.datetime_start, bare.datetime_complete = trial.datetime_start, trial.datetime_complete
    return bare


def _open(location: str) -> BaseStorage:
    if "://" not in location and Path(location).suffix in (".db", ".sqlite", ".sqlite3"):
        location = f"sqlite:///{location}"
    if "://" in location:
        return _database(
            re.sub("^postgres(ql)?:", "postgresql+psycopg:", location) if find_spec("psycopg") else location
        )
    path = Path(location)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if file.read(10) != b'{"op_code"':
                raise KblendError(
                    f"{path} is not an Optuna journal, so it is left alone. Name another --storage."
                )
    path.parent.mkdir(parents=True, exist_ok=True)
    return JournalStorage(JournalFileBackend(location, JournalFileOpenLock(location, _STALE_LOCK_SECONDS)))


def _database(url: str) -> BaseStorage:
    from sqlalchemy.exc import DatabaseError

    for pause in (0.2, 0.8):  # processes that start together race to create the tables
        try:
            return RDBStorage(url)
        except (DatabaseError, AssertionError, RuntimeError):
            time.sleep(pause)
    return RDBStorage(url)


def _without_password(text: str, url: str) -> str:
    """Drivers quote pieces of a URL that they cannot parse, so each piece of the password is hidden."""
    passwords = re.findall(r"://[^:/]*:(.*)@", url) + re.findall(r"(?i)(?:password|pwd)=([^&]*)", url)
    pieces = {
        piece for password in passwords for piece in re.split(r"[@:/?#]", f"{password}@{unquote(password)}")
    }
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        text = text.replace(piece, "***")
    return text
