"""Executes a notebook through Papermill, in a fresh process of this interpreter."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from study import files

# Numba keeps millions of objects, and searching them all for garbage takes a tenth of a run.
FEWER_COLLECTIONS = "__import__('gc').set_threshold(2000, 10, 100)"


class RunFailed(RuntimeError):
    """A notebook stopped with an error."""


class ThisPython(AsyncKernelManager):
    """Starts the interpreter that runs this command, whatever kernels the user has installed."""

    def __init__(self, **settings: Any):
        if os.name == "posix":  # sockets in a private folder, rather than open TCP ports
            self._sockets = tempfile.TemporaryDirectory()
            settings |= {"transport": "ipc", "ip": f"{self._sockets.name}/kernel"}
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)

    def start_kernel(self, **settings: Any) -> Any:  # type: ignore[override]
        env = os.environ | {"STUDY_BATCH": "1"}
        if files.ROOT != files.PACKAGE:  # a clone need not be installed
            paths = [str(files.ROOT), env.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        # Shutting a kernel down interrupts it first, which it would log as an error.
        arguments = [*settings.get("extra_arguments", ()), "--IPKernelApp.log_level=CRITICAL"]
        arguments.append(f"--IPKernelApp.exec_lines={FEWER_COLLECTIONS}")
        return super().start_kernel(**settings | {"env": env, "extra_arguments": arguments})


class Outcome(NamedTuple):
    """A notebook as far as it got, and why it stopped if it did not finish."""

    notebook: NotebookNode
    error: str | None

    def keep(self, path: Path, out: Path) -> None:
        """Store the notebook and repeat its warnings. A failed one goes to ``out/failed``."""
        failed = out / "failed" / path.name
        files.write(failed if self.error else path, nbformat.writes(self.notebook) + "\n")
        outputs = [output for cell in self.notebook.cells for output in cell.get("outputs", ())]
        stderr = "".join(output.text for output in outputs if output.get("name") == "stderr")
        for warning in dict.fromkeys(re.findall(r"\bUserWarning: (.*)", stderr)):
            print(f"{path.stem}: {warning}", file=sys.stderr)
        if self.error:
            raise RunFailed(f"{path.stem} failed: {self.error} (see {failed})")
        failed.unlink(missing_ok=True)


def execute(notebook: Path, values: Mapping[str, Any], *, bar: bool = True) -> Outcome:
    """Run a notebook with these parameters. The progress bar shows only on a terminal."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    plain = {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
    progress = {"desc": notebook.stem, "unit": "cell", "leave": False, "disable": None}
    with tempfile.TemporaryDirectory() as folder:
        result, error = Path(folder, notebook.name), None
        try:
            papermill.execute_notebook(
                nbformat.read(notebook, as_version=4),  # a path would be taken for a template
                result,
                plain,
                kernel_name="python3",
                kernel_manager_class=ThisPython,
                autosave_cell_every=0,  # save between cells, never during a measurement
                shutdown_kernel="immediate",  # freeing Numba's objects one by one takes seconds
                progress_bar=bar and progress,
            )
        except papermill.PapermillExecutionError as cause:
            error = f"{cause.ename}: {cause.evalue}".partition("\n")[0]
        except DeadKernelError:
            error = "its Python process died"
        return Outcome(nbformat.read(result, as_version=4), error)


def without_transients(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Outputs fit to pass on. Warnings name paths, and a finished progress bar says nothing."""
    return [
        output
        for output in outputs
        if output.get("name") != "stderr"
        and "application/vnd.jupyter.widget-view+json" not in output.get("data", ())
    ]
