"""Opens a file of results and hands it to the reader of its format."""

import os
from pathlib import Path

import pandas as pd

from study.logs import cardiac, composite, export
from study.logs.rows import Row

LIMIT = 50_000_000  # bytes
READERS = (composite, export, cardiac)


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The results in a Phoronix composite.xml, a Phoronix text export or a cardiac simulator's log.

    The columns are system, test, variant, value, unit and higher_is_better. A file that is
    truncated, holds no results, declares XML entities or exceeds 50 MB raises ValueError.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}")
    with Path(path).open("rb") as file:
        content = file.read(LIMIT + 1)
    if len(content) > LIMIT:
        raise ValueError(f"{path} is too large: the limit is {LIMIT // 10**6} MB")
    try:
        text = content.decode("utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")  # as web pages have
        reader = next((each for each in READERS if each.SIGN.search(text)), None)
        rows = reader.parse(text) if reader else []
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (see byte {error.start}); save it so") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not rows:
        raise ValueError(
            f"{path} holds no results; expected a Phoronix composite.xml or text export, "
            "or a cardiac simulator's log"
        )
    return pd.DataFrame(rows, columns=Row._fields)
