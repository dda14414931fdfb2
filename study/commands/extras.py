"""The package's optional parts, and the command that installs each."""

import shlex
import sys
from importlib.util import find_spec

from study import __version__, files


def pip(*arguments: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments])


def command(extra: str) -> str:
    """What to type to add an extra to this installation."""
    if files.ROOT == files.PACKAGE:
        return pip(f"gpu-replication-study[{extra}]=={__version__}")
    return pip("--editable", f"{files.ROOT}[{extra}]")


MODULES = {
    "peers": ("jax", "pyswarms", "raschii", "rebound"),
    "dask": ("distributed",),
    "opencl": ("pyopencl",),
    "report": ("furo", "latex2mathml", "myst_nb", "sphinx"),
}


def missing(extra: str) -> list[str]:
    return [module for module in MODULES[extra] if find_spec(module) is None]


def require(extra: str) -> None:
    if lacking := missing(extra):
        raise RuntimeError(f"this needs {', '.join(lacking)}: run {command(extra)}")
