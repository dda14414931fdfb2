"""Splits a long run into pieces, so that it shows progress and answers Ctrl-C."""

import time
from collections.abc import Iterator

PIECE_SECONDS = 0.25
QUIET_SECONDS = 1.0  # a run shorter than this shows no bar


def pieces(total: int, first: int, *, show: bool = True, unit: str = "step") -> Iterator[int]:
    """Yield sizes that add up to ``total``, each expected to take about a quarter of a second.

    All but the last are multiples of ``first``. The caller finishes a piece, waiting for the GPU
    if need be, before it asks for the next. Sizes follow the clock, so results must not depend
    on them.
    """
    done, size, bar, began = 0, first, None, time.perf_counter()
    try:
        while done < total:
            count, started = min(size, total - done), time.perf_counter()
            yield count
            now = time.perf_counter()
            done, began = done + count, began if done else now  # the first piece may compile
            growth = min(8.0, PIECE_SECONDS / max(now - started, 1e-9))
            size = first * max(1, int(growth * size / first))
            if bar is not None:
                bar.update(count)
            elif show and done < total and now - began > QUIET_SECONDS:
                from tqdm.auto import tqdm

                bar = tqdm(total=total, initial=done, unit=unit, leave=False)
    finally:
        if bar is not None:
            bar.close()
