"""Keeps the results of one survey under one balance, over any number of runs.

Beside the balance, a hidden record says which results it made, from which files and with which settings.
"""

from __future__ import annotations

import itertools
import json
import os
import shlex
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from p2uie_edge.atomic import atomic, exclusive, real_path
from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.files import kind_of, walk
from p2uie_edge.models import NAMES
from p2uie_edge.pipelines.plan import Job, Plan

if TYPE_CHECKING:
    from p2uie_edge.correction.survey import Balance
    from p2uie_edge.pipelines.batch import Batch

BALANCE = "p2uie-balance.json"
RECORD = ".p2uie-survey.json"
FORMAT = 1
REMEDY = "use another output folder, or give all its inputs with --overwrite"
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Settings:
    """The options that decide a balanced result's pixels, under their names on the command line."""

    model: str
    strength: float
    bits: int | None
    compare: bool
    brightness: float
    saturation: float


@dataclass
class Survey:
    folder: Path  # a real path, which the names below are relative to
    balance: dict[str, Any]
    settings: dict[str, Any]  # empty where a balance was found with no record
    results: dict[str, str] = field(default_factory=dict)  # name: its source's fingerprint, if that is known
    outdated: dict[str, str] = field(default_factory=dict)  # name: the version that was there before this balance

    def name(self, path: Path) -> str:
        return _name(path, self.folder)

    def remaining(self, plan: Plan) -> list[Path]:
        """Its results that `plan` leaves in place."""
        names = self.results.keys() - {self.name(job.output) for job in plan.jobs}
        return [path for name in sorted(names) if (path := self.folder / name).exists()]

    def made(self, job: Job) -> bool:
        name = self.name(job.output)
        return name in self.results and self.outdated.get(name) != job.existing

    def folders(self) -> set[Path]:
        return {self.folder / name for name in {os.path.dirname(name) for name in self.results}}

    def add(self, jobs: list[Job], sources: dict[str, str], settings: dict[str, Any]) -> None:
        """Saves the record before the jobs run, so that an interrupted run can be continued."""
        self.outdated |= {self.name(job.output): job.existing for job in jobs if job.existing and not self.made(job)}
        self.results |= sources
        self.settings |= settings
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        with atomic(self.folder / RECORD) as partial:
            partial.write_text(json.dumps({"format": FORMAT} | fields) + "\n")


def _name(path: Path, folder: Path) -> str:
    path = real_path(path.parent) / path.name
    return os.path.relpath(path, folder) if path.drive == folder.drive else str(path)  # Windows has several roots


def _fingerprint(path: Path) -> str:
    """Tells files apart without reading them whole, and survives copying and renaming."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            file.seek(size // 2)
            return f"{size} {zlib.crc32(file.read(8192)):08x}"
    except OSError:  # it is reported when its turn comes
        return ""


def _load(path: Path) -> Balance:
    from p2uie_edge.correction.survey import load_balance

    return load_balance(path)


def _find(folder: Path, plan: Plan) -> Survey | None:
    """The survey in `folder`. A balance that has no record is taken to have made all the footage around it."""
    if (folder / RECORD).exists():
        try:
            fields = dict(json.loads((folder / RECORD).read_bytes()))
            if fields.pop("format") > FORMAT:
                raise ValueError("it is newer than this release reads")
            return Survey(folder, **fields)
        except (ValueError, TypeError, KeyError) as error:
            raise P2uieError(f"{folder / RECORD}: not a survey's record ({reason(error)}); delete it") from error
    # Above the output folder, such a file is more likely a copy that is kept for --balance.
    if not (folder / BALANCE).exists() or not folder.is_relative_to(real_path(plan.folder)):
        return None
    sources = {_name(job.source, folder) for job in plan.jobs + plan.done}
    footage = (path for path in walk(folder, on_error=lambda error: None) if kind_of(path) in ("photo", "video"))
    names = [name for path in footage if (name := _name(path, folder)) not in sources]
    return Survey(folder, _load(folder / BALANCE).numbers, {}, dict.fromkeys(names, ""))


def _set_aside(folder: Path, warn: Warn) -> None:
    if (folder / BALANCE).exists():
        names = (folder / f"p2uie-balance-old-{number}.json" for number in itertools.count(1))
        old = (folder / BALANCE).rename(next(name for name in names if not os.path.lexists(name)))
        warn(f"{folder}: no result of its earlier survey is left; that balance is kept as {old.name}")


@dataclass
class Balancer:
    """Decides which balance one run uses, and refuses a run that would leave a survey mixed."""

    plan: Plan
    batch: Callable[[], Batch]  # loads the model on its first call
    settings: Settings
    consistent: bool
    balance_file: Path | None
    overwrite: bool
    warn: Warn

    def __post_init__(self) -> None:
        self._given = _load(self.balance_file) if self.balance_file else None
        self._done = [job for job in self.plan.done if job.kind != "bag"]
        self._jobs = [job for job in self.plan.jobs if job.kind != "bag"] + self._done
        self._folders = {real_path(folder) for folder in {job.output.parent for job in self._jobs}}

    def settle(self) -> None:
        around = sorted({above for folder in self._folders for above in (folder, *folder.parents)})
        surveys = [survey for folder in around if (survey := _find(folder, self.plan))]
        touched = [s for s in surveys if any(s.name(job.output) in s.results for job in self._jobs)]
        home = self._home([survey.folder for survey in touched])
        replaced = [survey for survey in touched if survey.folder != home]
        for survey in replaced:
            if survey.remaining(self.plan):
                raise P2uieError(
                    f"{survey.folder}: it holds a survey with one balance, which this command would not use; "
                    f"continue it with --consistent or --balance, {REMEDY}"
                )
        if any(job.kind == "photo" for job in self.plan.jobs):
            for survey in surveys:
                if survey not in touched and survey.folder != home and survey.folders() & self._folders:
                    self.warn(
                        f"{survey.folder}: it holds a survey with one balance, and these photos are not part of it"
                    )

        balance = self._given
        if home:
            with exclusive(home / RECORD, wait=True):
                balance = self._join(home)
        if not self.plan.jobs:
            return
        batch = self.batch()  # first, since a model that does not load must not end a survey
        if balance or self.consistent:
            batch.use_balance(balance or batch.measure_balance())
        for survey in replaced:
            if not (self.balance_file and real_path(self.balance_file) == survey.folder / BALANCE):
                _set_aside(survey.folder, self.warn)
            (survey.folder / RECORD).unlink(missing_ok=True)

    def _home(self, touched: list[Path]) -> Path | None:
        """The folder of the survey that this run belongs to, which may lie above its output folder."""
        if not self._jobs or not (self._given or self.consistent):
            return None
        output = real_path(self.plan.folder)
        made_by_itself = self._given and self.plan.names_one_file
        return next((folder for folder in touched if output.is_relative_to(folder)), None if made_by_itself else output)

    def _join(self, folder: Path) -> Balance:
        """Continues the survey in `folder`, or starts one, and records this run's results as part of it."""
        survey = _find(folder, self.plan)
        saved = _load(folder / BALANCE) if (folder / BALANCE).exists() else None
        balance = self._given or saved
        sources = {_name(job.output, folder): _fingerprint(job.source) for job in self._jobs}
        start_anew = True
        if survey:
            conflict, remaining = self._conflict(survey, balance, sources), survey.remaining(self.plan)
            if conflict and (remaining or (saved and not self.overwrite)):
                raise P2uieError(f"{folder}: it holds a survey, and {conflict}; {REMEDY}")
            only_a_part = set(sources.values()) < set(survey.results.values())
            start_anew = bool(conflict) or (self.overwrite and not remaining and not only_a_part)
            survey = None if conflict else survey
        for job in self._done:
            if not (survey and survey.made(job)):
                raise P2uieError(f"{job.output}: it was made without this balance; --overwrite makes all anew")
            if survey.results[survey.name(job.output)] not in ("", sources[survey.name(job.output)]):
                raise P2uieError(f"{job.output}: it was made from another file than {job.source}; {REMEDY}")

        if start_anew or not (survey and balance):
            balance = self._start(folder, saved)
            if not survey or survey.balance != balance.numbers:
                survey = Survey(folder, balance.numbers, {})
        elif not self._given and self.plan.jobs and not set(sources.values()) <= set(survey.results.values()):
            self.warn(f"{folder / BALANCE}: using this saved balance, which may have been measured on other photos")
        if self.plan.jobs:
            self.batch()  # so that settings that are refused are not recorded
            survey.add(self.plan.jobs, sources, self._settings())
            self._warn_of_neighbours(survey)
        return balance

    def _settings(self) -> dict[str, Any]:
        settings = asdict(self.settings)
        if self._given:
            del settings["model"]  # it is not run
        elif self.settings.model not in NAMES:
            settings["model"] = str(real_path(Path(self.settings.model).expanduser()))
        return settings

    def _conflict(self, survey: Survey, balance: Balance | None, sources: dict[str, str]) -> str:
        """Why this run cannot continue `survey`; "" if it can."""
        if not balance:
            return f"its {BALANCE} is not there (--balance FILE names it)"
        if balance.numbers != survey.balance:
            return "it was made with another balance"
        for name, value in self._settings().items():
            if (old := survey.settings.get(name, value)) != value:
                return f"it was made with another --{name} ({'none' if old is None or old is False else old})"
        known = set(survey.results.values())
        same_photos = known & set(sources.values()) or any(survey.results.get(name) == "" for name in sources)
        if known and not same_photos and not self._given:
            reuse = f"--balance {shlex.quote(str(survey.folder / BALANCE))}"
            return f"its balance was measured on other photos ({reuse} uses it all the same)"
        return ""

    def _start(self, folder: Path, saved: Balance | None) -> Balance:
        from p2uie_edge.correction.survey import save_balance

        batch = self.batch()
        balance = self._given or batch.measure_balance()
        if saved and saved.numbers != balance.numbers:
            _set_aside(folder, self.warn)
        if not self._given:
            save_balance(balance, folder / BALANCE)
        return balance

    def _warn_of_neighbours(self, survey: Survey) -> None:
        known = survey.results.keys() | {survey.name(job.source) for job in self._jobs}
        for path in sorted(path for folder in self._folders for path in folder.glob("[!.]*")):
            if kind_of(path) == "photo" and survey.name(path) not in known:
                return self.warn(f"{path.parent}: it also holds photos made without this balance, such as {path.name}")
