"""One run of an experiment: every variant is checked, then timed, and all samples are kept."""

import dataclasses
import datetime
import gc
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numba.core import event

from study import catalogue, gpu
from study.bench import ceilings, parameters, provenance, records, summary, timing
from study.bench.cases import Case, Trial, Unavailable, Variant
from study.bench.checking import CheckError, check
from study.gpu import cache

TURNS, BRIEF = 4, 0.005  # in a race, for each variant that takes under so many seconds
HEADROOM = 1.1  # reading alone can beat the copy rate, but not by more than this


class Measurements:
    """Checks and times variants, and makes a record of them."""

    def __init__(self, name: str, preset: str, chosen: Any, overrides: dict[str, Any]):
        self.name, self.preset, self.parameters, self.overrides = name, preset, chosen, overrides
        self.has_gpu = gpu.available()
        self.ceilings: dict[str, float] = {}
        self._rivals: dict[str, Callable[[], None]] | None = None  # in a race
        self._rows: dict[Any, list[dict[str, Any]]] = {}

    def measure_ceilings(self) -> None:
        with timing.machine_lock():
            for case, variant in ceilings.cases():
                self.ceilings[variant.name] = case.work / self._measure(case, variant)

    def measure(self, case: Case, variants: Iterable[Variant]) -> None:
        """Check and time each variant. Measuring one again replaces its samples in this run.

        A wrong output raises CheckError, unless it is a peer's: that is listed with no timing.
        """
        for variant in variants:
            if variant.backend == "cuda" and not self.has_gpu:
                self._begin(case, variant, "skipped", "no GPU")
                continue
            try:
                with timing.machine_lock():
                    self._measure(case, variant)
            except (Unavailable, ModuleNotFoundError, CheckError) as error:
                wrong = isinstance(error, CheckError)
                self._begin(case, variant, "failed" if wrong else "skipped", str(error))
                if variant.role != "peer" and not isinstance(error, Unavailable):
                    raise
            gc.collect(1)

    def race(self, case: Case, variants: Sequence[Variant]) -> None:
        """Measure them, and then let the brief ones take turns, since a host's speed drifts."""
        self._rivals = {}
        try:
            self.measure(case, variants)
            with timing.machine_lock():
                for _ in range(TURNS - 1):
                    for sample_again in self._rivals.values():
                        timing.await_idle_threads()
                        sample_again()
        finally:
            self._rivals = None

    def _measure(self, case: Case, variant: Variant) -> float:
        """Record a variant's error, first call, compile time and samples. Returns the median."""
        case.answer  # noqa: B018  (computed first, so that its compilations are not the variant's)
        compiled, on_cpu = cache.compile_seconds, [0.0]
        with event.install_timer("numba:compile", on_cpu.append):
            preparing, trial = timing.once(lambda: variant.prepare(case))
            first, returned = timing.once(trial.run, trial.reset)
        error = check(variant.name, trial.output() if trial.output else returned, case)
        del returned
        if gpu.SIMULATED:
            self._begin(case, variant, "checked", "the simulator is never timed")
            return math.nan
        fraction, action = trial.slice if trial.slice and first > timing.SLOW else (1.0, trial.run)
        if variant.backend == "cpu" or self._rivals is not None:
            timing.await_idle_threads()

        def sample() -> list[float]:
            found = timing.sample(action, trial.reset, trial.clock, trial.fewest)
            return [each / (fraction * trial.repeats) for each in found]

        def sample_again() -> None:
            count = len(seconds)
            seconds.extend(sample())
            rows[:count] = _samples(timed, "time", seconds)

        seconds = sample()
        median, rows = float(np.median(seconds)), self._begin(case, variant, "ok")
        common = rows.pop()
        timed = common | {"slice": fraction, **self._floor(variant, trial, median)}
        rows += _samples(timed, "time", seconds)
        rows += _samples(common, "first", [preparing + first])
        rows += _samples(common, "compile", [cache.compile_seconds - compiled + sum(on_cpu)])
        rows += _samples(common | {"unit": ""}, "error", [error])
        for ceiling, need in trial.demand.items():
            rows += _samples(common | {"unit": ""}, f"{ceiling} demand", [need])
        for stage, action in trial.stages.items():
            rows += _samples(common, stage, timing.sample(action))
        if self._rivals is not None and median < BRIEF:
            self._rivals[variant.name] = sample_again
        return median

    def _floor(self, variant: Variant, trial: Trial, seconds: float) -> dict[str, Any]:
        """The ceiling that binds, and the least time that it allows."""
        if not (trial.demand and self.ceilings):
            return {}
        floor, name = max((need / self.ceilings[name], name) for name, need in trial.demand.items())
        if floor > HEADROOM * seconds:
            message = f"{variant.name} beats the {name} ceiling, so its demand or timing is wrong"
            warnings.warn(message, stacklevel=4)
        return {"ceiling": name, "floor": floor}

    def _begin(self, case: Case, variant: Variant, status: str, note: str = "") -> list[Any]:
        """Replace a variant's rows with a single one that has no timing."""
        row: dict[str, Any] = {"case": case.name, "variant": variant.name, "role": variant.role}
        row |= _columns(case.axes)
        row |= {"backend": variant.backend, "status": status, "note": note, "unit": "s"}
        row |= {"work": case.work, "work_unit": case.work_unit}
        rows = _samples(row, "time", [math.nan])
        self._rows[case.name, variant.name, variant.backend, *case.axes.items()] = rows
        return rows

    def note(
        self, case: str, variant: str, quantity: str, values: Any, unit: str = "", **axes: Any
    ) -> None:
        """Record a value, or several samples of one, that is not a timing by the harness."""
        row = {"case": case, "variant": variant, "role": "ours", "status": "ok", "unit": unit}
        samples = _samples(row | _columns(axes), quantity, np.ravel(values).astype(float))
        self._rows[case, variant, quantity, *axes.items()] = samples

    def record(self) -> records.Record:
        """Everything measured so far."""
        samples = pd.DataFrame([row for rows in self._rows.values() for row in rows])
        axes = [column for column in samples if column not in records.COLUMNS]
        samples = samples.reindex(columns=[*records.COLUMNS, *axes])
        for column in records.TEXT:
            samples[column] = samples[column].astype(object).fillna("").astype(str)
        facts = {
            "experiment": self.name,
            "preset": self.preset,
            "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds"),
            "parameters": dataclasses.asdict(self.parameters),
            "overrides": self.overrides,
            "seed": getattr(self.parameters, "seed", None),
            "commit": provenance.commit(),
            "source": catalogue.source_hash(self.name, self.preset),
        }
        return records.Record(facts | provenance.machine(), samples)


class Run(Measurements):
    """A notebook's measurements. Overrides that are None keep the preset's value."""

    def __init__(self, name: str, preset: str = "quick", out: str | None = None, **overrides: Any):
        given = {key: value for key, value in overrides.items() if value is not None}
        converted = parameters.convert(name, given)
        super().__init__(name, preset, parameters.resolve(name, preset, given), converted)
        self.out = Path(out) if out else None
        if self.has_gpu and not gpu.SIMULATED:
            self._shrink()
            self.measure_ceilings()

    def _shrink(self) -> None:
        """Let the experiment cut its preset down to this card, and say what it changed."""
        cuts = catalogue.room(self.name, "experiment").fit(self.parameters, gpu.current_device())
        for key, value in cuts.items():
            if key not in self.overrides and value != (before := getattr(self.parameters, key)):
                warnings.warn(f"to suit this card, {key} is {value}, not {before}", stacklevel=3)
                self.overrides[key] = value
        self.parameters = dataclasses.replace(self.parameters, **self.overrides)

    def results(self) -> pd.DataFrame:
        """This run's table alone."""
        return summary.summarise(self.record())

    def table(self) -> pd.DataFrame:
        """This run's table, after the reference machines'."""
        return summary.gather(self.name, self.out, [self.record()])

    def save(self) -> None:
        """Store the record, if the run has an ``out`` folder. A notebook does this last."""
        if self.out:
            records.write(self.record(), self.out / "runs")


def _columns(axes: Mapping[str, Any]) -> dict[str, Any]:
    if taken := set(axes) & set(summary.RESERVED):
        raise ValueError(
            f"an axis cannot be called {taken.pop()!r}: the results have such a column"
        )
    return dict(axes)


def _samples(row: dict[str, Any], quantity: str, values: Iterable[float]) -> list[dict[str, Any]]:
    return [row | {"quantity": quantity, "sample": i, "value": v} for i, v in enumerate(values)]
