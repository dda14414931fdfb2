"""The Phoronix Test Suite's composite.xml."""

import re
import statistics
from typing import Any
from xml.parsers.expat import errors

from defusedxml import DefusedXmlException, ElementTree

from study.logs.rows import Row, number, warn_unranked

SIGN = re.compile(r"<PhoronixTestSuite\b|<!ENTITY")
DOCUMENT = re.compile(r"<PhoronixTestSuite\b|<!DOCTYPE (?!html)|<!ENTITY")
END = "</PhoronixTestSuite>"
HEAD = 100_000  # characters; of a document with no end, these are enough to say what is wrong
DIRECTIONS = {"HIB": True, "LIB": False}


def _root(text: str) -> Any:
    """The document's root. Text before and after the document is ignored."""
    start = match.start() if (match := DOCUMENT.search(text)) else 0
    body, end, _ = text[start:].rpartition(END)
    try:
        return ElementTree.fromstring(body + end or text[start : start + HEAD])
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which a result file never needs") from None
    except ElementTree.ParseError as error:
        line = text.count("\n", 0, start) + error.position[0]
        cause = f"malformed at line {line}: {errors.messages[error.code]}"
        raise ValueError(f"the XML is {cause if end else f'truncated: it lacks {END}'}") from None


def _field(element: Any, name: str) -> str:
    return " ".join(element.findtext(name, "").split())


def parse(text: str) -> list[Row]:
    """A row for each entry that has a value. A sensor's list of readings gives its mean."""
    rows, unranked = [], 0
    for result in _root(text).iterfind("Result"):
        test, variant, unit = (_field(result, name) for name in ("Title", "Description", "Scale"))
        higher = DIRECTIONS.get(_field(result, "Proportion"))
        for entry in result.iterfind("Data/Entry"):
            system, value = _field(entry, "Identifier"), _field(entry, "Value")
            if not (readings := value.replace(",", " ").split()):
                continue
            if higher is None:
                unranked += 1
                continue
            if _field(result, "DisplayFormat") == "BAR_GRAPH" and len(readings) < 3:
                readings = [value]  # 1,234 is no sensor's list
            mean = statistics.fmean(number(each, f"{system!r} in {test!r}") for each in readings)
            rows.append(Row(system, test, variant, mean, unit, higher))
    warn_unranked(unranked)
    return rows
