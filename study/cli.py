"""The ``study`` command. Imports wait until a verb needs them, so that help is instant."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from study import __version__, catalogue


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


class Assignments(argparse.Action):
    """Collects ``KEY=VALUE`` words into a dictionary."""

    def __call__(self, parser: Any, namespace: Any, words: Any, option: Any = None) -> None:
        given = dict(getattr(namespace, self.dest))
        for word in words:
            key, equals, value = word.partition("=")
            if not equals:
                raise argparse.ArgumentError(self, f"expected KEY=VALUE, not {word!r}")
            if key in given:
                raise argparse.ArgumentError(self, f"{key} is given twice")
            given[key] = value
        setattr(namespace, self.dest, given)


def folder(text: str) -> Path:
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises on an unknown user)
    if not text or (path.exists() and not path.is_dir()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return path


def parser() -> Parser:
    """Each verb names the function in ``study.commands`` that takes its arguments."""
    top = Parser(prog="study", description="Re-run five published GPU experiments.")
    top.add_argument("--version", action="version", version=__version__)
    verbs = top.add_subparsers(required=True, metavar="COMMAND")
    known = ", ".join(catalogue.notebooks())

    def verb(name: str, action: str, purpose: str) -> Parser:
        each = verbs.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )
        each.add_argument("--out", type=folder, default="out", metavar="DIR", help="default: out")
        each.set_defaults(action=action)
        return each

    def measuring(each: Parser, dest: str, **option: Any) -> None:
        each.add_argument("--preset", help="quick, published (the default on a GPU) or large")
        each.add_argument("-p", dest=dest, action=Assignments, nargs="+", default={}, **option)

    run = verb("run", "run.run", "run experiments")
    run.add_argument("names", nargs="*", metavar="NAME", help=f"{known}, overview; default: all")
    measuring(run, "overrides", metavar="KEY=VALUE", help="override a notebook parameter")

    sweep = verb("sweep", "sweep.sweep", "run an experiment over a grid of parameters")
    sweep.add_argument("name", metavar="NAME", help=known)
    measuring(sweep, "axes", metavar="KEY=V1,V2", required=True, help="an axis of the grid")
    sweep.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    bench = verb("bench", "bench.bench", "time the solvers beside their peers, on drawn sizes")
    bench.add_argument("names", nargs="*", metavar="NAME", help=f"{known}; default: all")
    bench.add_argument("--seed", type=int, help="default: a fresh one")
    some: dict[str, Any] = {"nargs": "+", "default": ()}
    bench.add_argument("--only", metavar="PART", help="cuda, cpu or run (the notebooks)", **some)
    bench.add_argument("--kinds", metavar="KIND", help="tiny, prime, skinny, base, tenfold", **some)

    compare = verb("compare", "compare.compare", "set two records or machines side by side")
    for side, label in (("first", "A"), ("second", "B")):
        compare.add_argument(side, metavar=label, help="a folder of records, or a machine's name")

    importing = verb("import", "importing.add", "add a result file to the comparison figures")
    importing.add_argument("path", type=Path, metavar="FILE")

    verb("figures", "redraw.redraw", "redraw the figures from records")
    verb("report", "report.report", "build a static site of the notebooks")
    publish = verb("publish", "publish.publish", "make this machine's results the reference")
    publish.add_argument("names", nargs="*", metavar="NAME", help=f"{known}; default: all")
    verb("doctor", "doctor.doctor", "check the GPU, the packages and the records")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 2 for bad input, and with 1 for a run that failed."""
    arguments = vars(parser().parse_args(argv))
    module, function = arguments.pop("action").split(".")
    try:
        getattr(importlib.import_module(f"study.commands.{module}"), function)(**arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, MemoryError, OSError, RuntimeError) as error:
        print(f"study: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError | RuntimeError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
