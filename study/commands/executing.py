"""Executes a notebook through Papermill, in a fresh process of this interpreter."""

import asyncio
import contextlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from study import files

# Numba keeps millions of objects, and searching them all for garbage takes a tenth of a run.
FEWER_COLLECTIONS = "__import__('gc').set_threshold(2000, 10, 100)"
# What every notebook needs. CuPy may be missing, and importing it takes no memory on the card.
IMPORTS = ("study.bench", "study.figures", "cupy")
START_SECONDS = 120


class RunFailed(RuntimeError):
    """A notebook stopped with an error."""


class ThisPython(AsyncKernelManager):
    """Starts the interpreter that runs this command, whatever kernels the user has installed."""

    def __init__(self, **settings: Any):
        self._clients: list[Any] = []
        if os.name == "posix":  # sockets in a private folder, rather than open TCP ports
            self._sockets = tempfile.TemporaryDirectory()
            settings |= {"transport": "ipc", "ip": f"{self._sockets.name}/kernel"}
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **settings)

    async def start_kernel(self, **settings: Any) -> None:  # type: ignore[override]
        env = os.environ | {"STUDY_BATCH": "1"}
        if files.ROOT != files.PACKAGE:  # a clone need not be installed
            paths = [str(files.ROOT), env.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        # Shutting a kernel down interrupts it first, which it would log as an error.
        arguments = ["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.hist_file=:memory:"]
        imports = [f"__import__({name!r})" for name in IMPORTS if find_spec(name.split(".")[0])]
        arguments += [f"--IPKernelApp.exec_lines={line}" for line in (FEWER_COLLECTIONS, *imports)]
        await super().start_kernel(**settings | {"env": env, "extra_arguments": arguments})

    def client(self, **settings: Any) -> Any:
        self._clients.append(super().client(**settings))
        return self._clients[-1]

    def wait(self) -> None:
        """Until it has started. If it died, the notebook that gets it will say so."""
        client = self.blocking_client()
        client.start_channels()
        try:
            with contextlib.suppress(RuntimeError):
                client.wait_for_ready(START_SECONDS)
        finally:
            client.stop_channels()

    async def stop(self) -> None:
        """Kill it, since freeing Numba's objects one by one takes seconds."""
        interrupted = asyncio.all_tasks() - {asyncio.current_task()}  # Ctrl-C leaves a cell's
        for task in interrupted:
            task.cancel()
        await asyncio.gather(*interrupted, return_exceptions=True)
        while self._clients:
            self._clients.pop().stop_channels()
        if self.has_kernel:
            await self.shutdown_kernel(now=True)


@contextlib.contextmanager
def pythons(count: int) -> Iterator[list[ThisPython]]:
    """Start these side by side. All are idle when the first is used, so none disturbs a timing."""
    with contextlib.ExitStack() as stack:
        started = [ThisPython(kernel_name="python3") for _ in range(count)]
        for python in started:
            stack.callback(run_sync(python.stop))
            run_sync(python.start_kernel)()
        for python in started:
            python.wait()
        yield started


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


def execute(
    notebook: Path, values: Mapping[str, Any], python: ThisPython | None = None, *, bar: bool = True
) -> Outcome:
    """Run a notebook with these parameters, using up a Python. A bar shows only on a terminal."""
    if python is None:
        with pythons(1) as (python,):
            return execute(notebook, values, python, bar=bar)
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
                km=python,
                autosave_cell_every=0,  # save between cells, never during a measurement
                progress_bar=bar and progress,
            )
        except papermill.PapermillExecutionError as cause:
            error = f"{cause.ename}: {cause.evalue}".partition("\n")[0]
        except DeadKernelError:
            error = "its Python process died"
        finally:
            run_sync(python.stop)()
        return Outcome(nbformat.read(result, as_version=4), error)


def without_transients(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Outputs fit to pass on. Warnings name paths, and a finished progress bar says nothing."""
    return [
        output
        for output in outputs
        if output.get("name") != "stderr"
        and "application/vnd.jupyter.widget-view+json" not in output.get("data", ())
    ]
