"""A record: a folder with a run's samples as CSV and its provenance as JSON."""

import hashlib
import json
import re
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from study import files, tables

FORMAT = 1
SAMPLES, PROVENANCE = "samples.csv", "provenance.json"
LABELS = ("case", "variant", "role", "backend", "status", "note", "quantity", "unit")
TEXT = (*LABELS, "work_unit", "ceiling")
COLUMNS = (*LABELS, "sample", "value", "slice", "work", "work_unit", "ceiling", "floor")


class RecordError(ValueError):
    """A record cannot be read. The message names it."""


@dataclass(frozen=True)
class Record:
    provenance: dict[str, Any]
    samples: pd.DataFrame  # COLUMNS, then one column for each axis of the cases
    path: Path | None = None

    @property
    def slot(self) -> tuple[str, str, str]:
        """Machine, experiment and preset. A newer record of the same slot is drawn instead."""
        return self.provenance["machine"], self.provenance["experiment"], self.provenance["preset"]


def write(record: Record, root: Path) -> Path:
    """Store a record under a new name. It appears whole or not at all."""
    machine, experiment, preset = record.slot
    stamp = re.sub(r"\D", "", record.provenance["created"])[:14]
    slug = "-".join(re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", machine.lower())))
    path = root / slug / experiment / f"{preset}-{stamp}-{secrets.token_hex(3)}"
    samples = tables.to_csv(record.samples).encode()
    facts = {"format": FORMAT, **record.provenance, "sha256": hashlib.sha256(samples).hexdigest()}
    draft = files.draft_of(path)
    try:
        files.write(draft / SAMPLES, samples)
        files.write(draft / PROVENANCE, json.dumps(facts, indent=1) + "\n")
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return path


def read(path: Path) -> Record:
    """Open a record's folder."""
    try:
        facts = json.loads((path / PROVENANCE).read_bytes())
        if facts["format"] <= FORMAT:
            # Git on Windows changes line ends; that is no damage.
            content = (path / SAMPLES).read_bytes().replace(b"\r\n", b"\n")
            if hashlib.sha256(content).hexdigest() != facts["sha256"]:
                raise ValueError(f"{SAMPLES} does not match its checksum")
            for key in ("machine", "experiment", "preset", "created", "overrides", "gpu"):
                facts[key]
            return Record(facts, tables.read_csv(path / SAMPLES, TEXT), path)
    except (OSError, KeyError, TypeError, ValueError) as error:
        cause = f"{PROVENANCE} lacks {error}" if isinstance(error, KeyError) else error
        raise RecordError(f"the record {path} is damaged: {cause}") from error
    raise RecordError(
        f"the record {path} has format {facts['format']}, and this release reads up to {FORMAT}: "
        "upgrade gpu-replication-study"
    )


def folders(root: Path, experiment: str = "*") -> list[Path]:
    """Where the records under a ``runs`` folder are. Drafts are hidden, and are left out."""
    return sorted(path for path in root.glob(f"*/{experiment}/[!.]*") if path.is_dir())


def oldest_first(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.provenance["created"])


def find(root: Path, experiment: str = "*") -> list[Record]:
    """Every record under a ``runs`` folder, oldest first."""
    return oldest_first(map(read, folders(root, experiment)))


def latest(records: Iterable[Record]) -> list[Record]:
    """The last of these records for each machine, experiment and preset."""
    return list({record.slot: record for record in records}.values())
