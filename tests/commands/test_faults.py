"""Kills, full disks, rivals and damage lose nothing. Every path here has spaces in it."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import signal
import sys
from functools import partial

import nbformat
import psutil
import pytest
from PIL import Image
from workshop import contents, wait_for

from study import files
from study.bench import records
from study.commands import publish

STUDY = (sys.executable, "-m", "study")
CHANGES = ("mkdir", "fsync", "rename", "replace", "unlink", "rmdir")


@contextlib.contextmanager
def before_each_change(action, calls=CHANGES):
    """Call ``action`` wherever a kill would leave the disk in a new state."""

    def preceded(call):
        return lambda *args, **keywords: (action(), call(*args, **keywords))[1]

    with pytest.MonkeyPatch.context() as patch:
        for name in calls:
            patch.setattr(os, name, preceded(getattr(os, name)))
        yield


def gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(("how", "status"), [("SIGKILL", -9), ("SIGTERM", -15), ("SIGINT", 130)])
def test_a_stopped_run_changes_nothing_and_leaves_no_process(clone, how, status):
    before, mark = contents(clone.out), clone.root / "pid"
    source = "import os, time\nos.symlink(str(os.getpid()), 'pid')\ntime.sleep(200)"
    clone.insert(2, source)
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background jobs ignore it
    with clone.start(*STUDY, "run", preexec_fn=heed) as process:
        wait_for(mark.is_symlink)
        kernels = psutil.Process(process.pid).children()  # the one at work, and those that wait
        assert int(mark.readlink().name) in [kernel.pid for kernel in kernels] and kernels[1:]
        process.send_signal(getattr(signal, how))
        assert process.wait(60) == status
        wait_for(lambda: all(map(gone, kernels)), 30)
        assert "Traceback" not in process.stdout.read()
    assert contents(clone.out) == before


def test_a_killed_measurement_frees_the_lock(clone):
    source = "from study.bench.timing import machine_lock as m; m().acquire(60); print(flush=True)"
    for _ in range(2):
        with clone.start(sys.executable, "-c", f"{source}; input()", stdin=-1) as process:
            assert process.stdout.readline() == "\n"
            process.kill()


def test_the_reference_is_whole_at_every_moment_of_publishing(clone):
    (new,) = clone.records()
    clone.made_up("data/runs", new.slot[0], {"NumPy": [1]}, created="2020-01-01")
    seen = []

    def look():
        seen.append([each.provenance["created"] for each in records.find(files.REFERENCE)])

    with before_each_change(look):
        publish.promote("saxpy", clone.out)
    old, fresh = "2020-01-01", new.provenance["created"]
    assert [state for state, _ in itertools.groupby(seen)] == [[old], [old, fresh], [fresh]]

    clone.made_up("data/runs", new.slot[0], {"NumPy": [1]}, created=old)  # as if killed midway
    publish.promote("saxpy", clone.out)
    assert len(records.find(files.REFERENCE)) == 1


@pytest.mark.parametrize("room", range(2))
def test_a_disk_that_fills_within_a_record_leaves_none_of_it(clone, room):
    before, writes = contents(clone.out), itertools.count()
    filling = before_each_change(lambda: next(writes) < room or full_disk(), ["fsync"])
    with filling, pytest.raises(OSError, match="No space"):
        records.write(clone.records()[0], clone.out / "runs")
    assert contents(clone.out) == before


@pytest.mark.parametrize("words", ["run", "figures", "publish", "sweep saxpy -p scale=1,2"])
def test_a_full_disk_gets_one_line_and_keeps_what_was_there(clone, command, monkeypatch, words):
    before = contents(clone.root)
    monkeypatch.setattr(os, "fsync", full_disk)
    status, text = command(*words.split())
    assert (status, text.count("\n")) == (1, 1)
    assert "No space left" in text
    assert contents(clone.root) == before


def test_two_runs_at_once_keep_both_records_and_never_measure_together(clone):
    clone.insert(
        -1,
        """import os, time
from pathlib import Path

Path(f"ready {scale}").touch()
while len(list(Path().glob("ready *"))) < 2:
    time.sleep(0.01)

def alone(a, x, y):
    os.mkdir("measuring")  # fails if the other run is in here too
    time.sleep(0.05)
    os.rmdir("measuring")
    return a * x + y

run.measure(experiment.case(5, 2.0), [experiment.on_the_cpu("alone", alone, "ours")])""",
    )
    rivals = [clone.start(*STUDY, "run", "saxpy", "-p", f"scale={a}") for a in (3, 4)]
    for process in rivals:
        text, _ = process.communicate(timeout=240)
        assert process.returncode == 0, text
    assert sorted(each.provenance["parameters"]["scale"] for each in clone.records()) == [2, 3, 4]
    Image.open(clone.out / "figures/saxpy-rates.png").verify()
    nbformat.validate(nbformat.read(clone.out / "notebooks" / clone.notebook.name, as_version=4))
    assert not list(clone.out.rglob(".draft*"))


def _edit(path, **changes):
    facts = json.loads((path / "provenance.json").read_bytes()) | changes
    (path / "provenance.json").write_text(json.dumps({k: v for k, v in facts.items() if v != "-"}))


DAMAGE = {
    "does not match its checksum": lambda path: os.truncate(path / "samples.csv", 300),
    "No such file": lambda path: (path / "samples.csv").unlink(),
    "is damaged": lambda path: os.truncate(path / "provenance.json", 50),
    "lacks 'machine'": lambda path: _edit(path, machine="-"),
    "has format 2": lambda path: _edit(path, format=2),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_record_is_named_before_any_work(clone, command, cause):
    path = clone.records()[0].path
    DAMAGE[cause](path)
    before = contents(clone.root)
    for words in ("run", "figures", "publish", "compare out out", "sweep saxpy -p scale=1,2"):
        status, text = command(*words.split())
        assert (status, text.count("\n")) == (2, 1)
        assert path.name in text
        assert cause in text
    assert contents(clone.root) == before


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_runs_one_thing_at_a_time_whatever_j_says(clone):
    python = clone.root / "a python"
    python.write_text(
        '#!/bin/sh\nmkdir busy && sleep 0.2 && printf "%s|" "$@" >> calls && rmdir busy'
    )
    python.chmod(0o755)
    settings = ("PYTHON=./a python", "OUT_DIR=my results", "PRESET=large")
    with clone.start("make", "-j8", "saxpy", "all", *settings) as process:
        assert process.wait(60) == 0, process.stdout.read()
    assert (clone.root / "calls").read_text().split("-m|study|")[1:] == [
        "run|--out|my results|--preset|large|saxpy|",
        "run|--out|my results|--preset|large|",
        "report|--out|my results|",
    ]
