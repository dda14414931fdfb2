"""The ``study`` command. Imports wait until a verb needs them, so that help is instant."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from study import __version__, catalogue


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key, value


def run(args: argparse.Namespace) -> None:
    from study.commands.run import run

    run(args.names, args.out, args.preset, dict(args.parameters))


def figures(args: argparse.Namespace) -> None:
    from study.commands.draw import draw

    draw(catalogue.notebooks(), args.out / "figures", args.out)


def publish(args: argparse.Namespace) -> None:
    from study.commands.publish import publish

    publish(args.names, args.out)


def parser() -> Parser:
    top = Parser(prog="study", description="Re-run five published GPU experiments.")
    top.add_argument("--version", action="version", version=__version__)
    verbs = top.add_subparsers(required=True, metavar="COMMAND")
    out = Parser(add_help=False)
    out.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")
    names = Parser(add_help=False)
    known = ", ".join(catalogue.notebooks())
    names.add_argument("names", nargs="*", metavar="NAME", help=f"{known}; default: all")

    verb = verbs.add_parser("run", parents=[names, out], help="run experiments")
    verb.add_argument("--preset", help="quick, published (the default on a GPU) or large")
    verb.add_argument(
        "-p",
        dest="parameters",
        action="extend",
        nargs="+",
        default=[],
        type=assignment,
        metavar="KEY=VALUE",
        help="override a notebook parameter",
    )
    verb.set_defaults(action=run)
    verb = verbs.add_parser("figures", parents=[out], help="redraw the figures from records")
    verb.set_defaults(action=figures)
    verb = verbs.add_parser("publish", parents=[names, out], help="make results the reference")
    verb.set_defaults(action=publish)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 2 for bad input, and with 1 for a run that failed."""
    args = parser().parse_args(argv)
    try:
        args.action(args)
    except (ValueError, TypeError, MemoryError, OSError, RuntimeError) as error:
        print(f"study: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError | RuntimeError) else 2
    except KeyboardInterrupt:
        return 130
    return 0
