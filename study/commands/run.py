"""``study run``: check the parameters, then execute notebooks through Papermill."""

import logging
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from study import catalogue, files, gpu
from study.bench import parameters, records
from study.commands import draw


class RunFailed(RuntimeError):
    """A notebook stopped with an error."""


class ThisPython(AsyncKernelManager):
    """Starts the interpreter that runs this command, whatever kernels the user has installed."""

    def __init__(self, **settings: Any):
        if os.name == "posix":  # sockets in a private folder, rather than open TCP ports
            self._sockets = tempfile.TemporaryDirectory()
            settings |= {"transport": "ipc", "ip": f"{self._sockets.name}/kernel"}
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)


def default_preset() -> str:
    return "published" if gpu.available() else "quick"


def execute(notebook: Path, out: Path, values: Mapping[str, Any], *, bar: bool = True) -> None:
    """Run a notebook into ``out/notebooks``, or into ``out/failed`` if it fails."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    os.environ["STUDY_BATCH"] = "1"
    if files.ROOT != files.PACKAGE:  # a clone need not be installed
        paths = [str(files.ROOT), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, paths)))
    finished, failed = out / "notebooks" / notebook.name, out / "failed" / notebook.name
    draft = files.draft_of(finished).with_suffix(".ipynb")
    try:
        papermill.execute_notebook(
            notebook,
            draft,
            dict(values),
            kernel_name="python3",
            kernel_manager_class=ThisPython,
            request_save_on_cell_execute=False,
            progress_bar=bar and {"desc": notebook.stem, "unit": "cell"},
        )
        draft.replace(finished)
    except papermill.PapermillExecutionError as error:
        files.write(failed, draft.read_bytes())
        cause = f"{error.ename}: {str(error.evalue).partition(chr(10))[0]}"
        raise RunFailed(f"{notebook.stem} failed with {cause} (see {failed})") from error
    except DeadKernelError as error:
        raise RunFailed(f"{notebook.stem} failed: its Python process died") from error
    finally:
        draft.unlink(missing_ok=True)


def measure(
    name: str, out: Path, preset: str, overrides: Mapping[str, Any], *, bar: bool = True
) -> None:
    """Run one experiment's notebook, whose last cell stores the record."""
    plain = {k: list(v) if isinstance(v, tuple) else v for k, v in overrides.items()}
    values = {"preset": preset, "out": str(out.resolve()), **plain}
    execute(catalogue.notebooks()[name], out, values, bar=bar)


def run(names: Sequence[str], out: Path, preset: str | None, overrides: Mapping[str, str]) -> None:
    """Run these experiments, or all. Nothing starts until every parameter has been accepted."""
    names, preset = names or list(catalogue.notebooks()), preset or default_preset()
    for name in names:
        catalogue.require_known("experiment", name, catalogue.notebooks())
        parameters.resolve(name, preset, overrides)
        records.find(out / "runs", name)  # a damaged record would stop the figures, but late
    for name in names:
        measure(name, out, preset, parameters.convert(name, overrides))
        draw.draw([name], out / "figures", out)
    print(f"Records, figures and notebooks are in {out}", file=sys.stderr)
