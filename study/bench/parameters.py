"""An experiment's parameters: a preset, with checked overrides."""

import ast
import dataclasses
import numbers
import typing
from collections.abc import Mapping
from typing import Any

from study import catalogue

WORDS = {int: "an integer", float: "a number", bool: "true or false", str: "text"}


def _describe(kind: Any) -> str:
    if typing.get_origin(kind) is typing.Literal:
        return "one of " + ", ".join(map(str, typing.get_args(kind)))
    if typing.get_origin(kind) is tuple:
        return f"a list, each item {_describe(typing.get_args(kind)[0])}"
    return WORDS[kind]


def _convert(value: Any, kind: Any) -> Any:
    """The value as this type. Text, as a command line gives it, is parsed first."""
    origin = typing.get_origin(kind)
    if origin is typing.Literal:
        return {str(option): option for option in typing.get_args(kind)}[str(value)]
    if isinstance(value, str) and kind is not str:
        words = {"true": True, "false": False, "inf": float("inf"), "nan": float("nan")}
        value = words[value.lower()] if value.lower() in words else ast.literal_eval(value)
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(item, typing.get_args(kind)[0]) for item in items)
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise TypeError
    return kind(value)


def convert(name: str, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Check overrides against the names and types of the experiment's ``Parameters``."""
    kinds = typing.get_type_hints(catalogue.room(name, "experiment").Parameters)
    converted = {}
    for key, value in overrides.items():
        catalogue.require_known(f"{name} parameter", key, kinds)
        try:
            converted[key] = _convert(value, kinds[key])
        except (KeyError, SyntaxError, TypeError, ValueError):
            raise TypeError(f"{key} must be {_describe(kinds[key])}, not {value!r}") from None
    return converted


def resolve(name: str, preset: str, overrides: Mapping[str, Any]) -> Any:
    """The preset's ``Parameters`` with the overrides applied. The class checks their values."""
    catalogue.require_known("preset", preset, catalogue.PRESETS)
    chosen = catalogue.room(name, "experiment").PRESETS[preset]
    return dataclasses.replace(chosen, **convert(name, overrides))
