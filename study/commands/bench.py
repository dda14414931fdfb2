"""``study bench``: time the public functions beside their peers, on sizes drawn from a seed."""

import contextlib
import io
import secrets
import sys
import tempfile
import typing
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from study import catalogue, checks, gpu
from study.bench import CheckError, ratios, records, summary
from study.bench.draws import Kind
from study.bench.survey import PLACES, Survey, generator
from study.commands import run
from study.figures import number

PARTS = (*PLACES, "run")


def _directly(name: str, backend: str, seed: int, kinds: Sequence[str]) -> records.Record:
    survey = Survey(name, backend, seed, kinds)
    draws = list(survey.draws())
    for draw in tqdm(draws, f"{name}, {PLACES[backend]}", unit="job", leave=False, disable=None):
        survey.take(draw)
    return survey.record()


def contenders(rows: pd.DataFrame) -> pd.DataFrame:
    """Ours and the peers. On a back end with nothing else of ours, the log's kernels are."""
    has_ours = (rows["role"] == "ours").groupby(rows["backend"]).transform("any")
    rows = rows.assign(role=rows["role"].mask((rows["role"] == "log") & ~has_ours, "ours"))
    return rows[rows["role"].isin(["ours", "peer"])]


def _through_run(name: str, seed: int) -> records.Record:
    """Run the notebook with drawn sizes, and keep its rows for the case that they change."""
    overrides, case = catalogue.room(name, "untuned").through_run(generator(seed, name, "run"))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        try:
            run.run([name], Path(folder), "quick", overrides)
        except run.RunFailed as error:  # the notebook that it points to is about to be deleted
            cause = str(error).rpartition(" (see ")[0]
            raise run.RunFailed(f"{cause}, with {dict(overrides)}") from None
        (record,) = records.find(Path(folder, "runs"))
    rows = record.samples.query("case == @case and status == 'ok' and backend in @PLACES")
    rows = contenders(rows).dropna(axis="columns", how="all")
    draw = {"case": "study run", "kind": "notebook", "size": summary.labels(rows)}
    rows = rows.reindex(columns=records.COLUMNS).assign(**draw, on=rows["backend"].map(PLACES))
    preset = catalogue.UNTUNED + "run"
    facts = {"preset": preset, "overrides": {}, "seed": seed}
    facts["source"] = catalogue.source_hash(name, preset)
    return records.Record(record.provenance | facts, rows.reset_index(drop=True))


def bench(
    names: Sequence[str], out: Path, seed: int | None, only: Sequence[str], kinds: Sequence[str]
) -> None:
    """Store a record for each experiment and part, and print the ratios, worst first."""
    known = [name for name in catalogue.notebooks() if catalogue.has_room(name, "untuned")]
    for what, given, options in [
        ("experiment", names, known),
        ("part", only, PARTS),
        ("kind", kinds, typing.get_args(Kind)),
    ]:
        for each in given:
            catalogue.require_known(what, each, options)
    seed = secrets.randbelow(10**6) if seed is None else checks.integer("seed", seed, 0)
    if "cuda" in only:
        gpu.choose_backend("cuda")
    parts = only or ["cuda"] * gpu.available() + ["cpu"] + ["run"] * (not kinds)
    chosen = list(dict.fromkeys(names or known))
    run.require_ready(chosen, out)
    print(f"Seed {seed}", file=sys.stderr)
    found, failures = [], []
    for part, name in [(part, name) for part in dict.fromkeys(parts) for name in chosen]:
        try:
            record = (
                _through_run(name, seed) if part == "run" else _directly(name, part, seed, kinds)
            )
        except (CheckError, MemoryError, run.RunFailed) as error:
            failures.append(f"{name}, {part}: {error}")
            continue
        records.write(record, out / "runs")
        found.append(record)
    if len(table := ratios.ratios(found)):
        for each in (ratios.readable(table), ratios.totals(table).drop(columns="machine")):
            print(each.to_string(index=False, float_format=number, na_rep="–"), end="\n\n")
    if failures:
        raise run.RunFailed("\nstudy: ".join(failures))
