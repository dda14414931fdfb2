"""``study sweep``: one experiment over a grid of parameters, here or on a Dask cluster.

Each point runs in a scratch folder and hands its record back, so workers need no shared disk.
"""

import itertools
import json
import os
import re
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock

from study import catalogue, files, tables
from study.bench import parameters, provenance, records, summary, timing
from study.bench.records import Record
from study.commands import extras
from study.commands.executing import Outcome, RunFailed, execute
from study.commands.run import default_preset, require_ready

Point = dict[str, Any]
Result = tuple[Point, Outcome, list[Record]]
BETWEEN_VALUES = re.compile(r",(?![^\[(]*[\])])")  # a comma outside brackets


class Seat(NamedTuple):
    """Where points can run, one at a time: a GPU, or a machine that has none."""

    host: str
    card: str
    machine: str
    preset: str  # the default there
    source: str


def grid(name: str, axes: Mapping[str, str]) -> list[Point]:
    """Every combination of the values, typed, and as a record's JSON would give them back."""
    choices = [[(key, v.strip()) for v in BETWEEN_VALUES.split(text)] for key, text in axes.items()]
    typed = (parameters.convert(name, dict(pairs)) for pairs in itertools.product(*choices))
    return [json.loads(text) for text in dict.fromkeys(map(json.dumps, typed))]


def _card() -> str:
    return re.sub(r"\W", "", os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0])


def _seat(name: str) -> Seat:
    here = provenance.machine()
    card, source = _card() if here["gpu"] else "", catalogue.source_hash(name)
    return Seat(socket.gethostname(), card, here["machine"], default_preset(), source)


def _measure(name: str, preset: str, point: Point, *, bar: bool = False) -> Result:
    """Run one point. It has the card to itself, even for the work that is not timed."""
    lock = Path(timing.machine_lock().lock_file).with_name(f"sweep-{_card()}.lock")
    with FileLock(lock), tempfile.TemporaryDirectory() as scratch:
        values = {"preset": preset, "out": scratch, **point}
        outcome = execute(catalogue.notebooks()[name], values, bar=bar)
        return point, outcome, records.find(Path(scratch, "runs"))


def _spread(
    client: Any, seats: Mapping[str, Seat], measure: Callable[[Point], Result], points: list[Point]
) -> Iterator[Result]:
    """Keep one point on each seat, however many workers and threads share it."""
    from distributed import KilledWorker, as_completed

    waiting, running, where = iter(points), as_completed(loop=client.loop), {}

    def feed(worker: str) -> None:
        for point in itertools.islice(waiting, 1):
            placing = {"workers": [worker], "allow_other_workers": True, "pure": False}
            future = client.submit(measure, point, **placing)
            where[future.key] = worker
            running.add(future)

    for worker in {seat: worker for worker, seat in seats.items()}.values():
        feed(worker)
    for future in running:
        try:
            yield future.result()
        except (CancelledError, KilledWorker) as error:
            raise RuntimeError(f"the cluster lost a point; repeat to resume ({error})") from error
        feed(where[future.key])


def _done(name: str, out: Path, preset: str, seats: Sequence[Seat]) -> dict[str, Record]:
    """The points that these machines have already measured with this source, by their labels."""
    machines, source = {seat.machine for seat in seats}, catalogue.source_hash(name)
    return {
        _label(facts["sweep"]): record
        for record in records.find(out / "runs", name)
        if "sweep" in (facts := record.provenance)
        and (facts["preset"], facts["source"]) == (preset, source)
        and facts["machine"] in machines
    }


def _label(point: Point) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(point.items()))


def _store(name: str, out: Path, result: Result) -> None:
    point, outcome, found = result
    stem = f"{name}-{files.digest([], _label(point))[:8]}"
    outcome.keep(out / "sweeps" / f"{stem}.ipynb", out)
    if not found:
        raise RunFailed(f"{stem} stored no record: its notebook must end with run.save()")
    record = Record(found[-1].provenance | {"sweep": point}, found[-1].samples)
    print(f"{_label(point)}: {records.write(record, out / 'runs')}", flush=True)


def _tabulate(done: Sequence[Record]) -> pd.DataFrame:
    """The points' summaries in one table, each parameter in a column named ``sweep KEY``."""
    parts = []
    for record in done:
        swept = record.provenance["sweep"].items()
        columns = {f"sweep {key}": str(v) if isinstance(v, list) else v for key, v in swept}
        rows = summary.summarise(record, reference=True).drop(columns="reference")
        parts.append(rows.assign(**columns)[[*columns, *rows]])
    return pd.concat(parts, ignore_index=True)


def sweep(
    name: str, out: Path, preset: str | None, axes: Mapping[str, str], scheduler: str | None = None
) -> None:
    """Measure the points that ``out`` lacks. One that fails does not stop the others."""
    catalogue.require_known("experiment", name, catalogue.notebooks())
    points, failures = grid(name, axes), []
    with ExitStack() as stack:
        if scheduler:
            extras.require("dask")
            from distributed import Client

            client = stack.enter_context(Client(scheduler, set_as_default=False))
            if not (seats := client.run(_seat, name)):
                raise RuntimeError(f"the scheduler at {scheduler} has no workers")
        else:
            seats = {"here": _seat(name)}
        for worker, seat in seats.items():
            if seat.source != catalogue.source_hash(name):
                raise RuntimeError(f"the worker {worker} has another version of {name}")
        if preset is None:
            preset = min((seat.preset for seat in seats.values()), key=catalogue.PRESETS.index)
        for point in points:
            parameters.resolve(name, preset, point)
        require_ready([name], out)
        done = _done(name, out, preset, list(seats.values()))
        wanted = [point for point in points if _label(point) not in done]
        print(f"{len(wanted)} of {len(points)} points to measure", file=sys.stderr)
        measure = partial(_measure, name, preset, bar=not scheduler)
        for result in (
            _spread(client, seats, measure, wanted) if scheduler else map(measure, wanted)
        ):
            try:
                _store(name, out, result)
            except RunFailed as error:
                failures.append(f"at {_label(result[0])}, {error}")
    done = _done(name, out, preset, list(seats.values()))
    if finished := [done[label] for label in map(_label, points) if label in done]:
        files.write(table := out / "sweeps" / f"{name}.csv", tables.to_csv(_tabulate(finished)))
        print(f"The table of {len(finished)} points is {table}", file=sys.stderr)
    if failures:
        raise RunFailed("\nstudy: ".join(failures))
