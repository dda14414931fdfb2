from math import nan

import pandas as pd

from study import overview
from study.bench.verdicts import Claim


def claims(*rows):
    return pd.DataFrame([{"experiment": e, "machine": "Card", **c._asdict()} for e, c in rows])


ROWS = claims(
    ("times", Claim("slow log", "s", False, 100, 10, 1, 4, 0.5, "")),
    ("times", Claim("fast log", "s", False, 50, 8, 1, 4, 0.5, "")),
    ("times", Claim("no peer", "s", False, 900, 90, 9, nan, nan, "")),
    ("rates", Claim("middling", "GB/s", True, 10, 20, 40, 20, 80, "")),
    ("rates", Claim("behind", "GB/s", True, 10, 20, 30, 60, 80, "")),
    ("rates", Claim("ahead", "GB/s", True, 10, 20, 70, 10, 80, "")),
    ("alone", Claim("only", "s", False, 4, 2, nan, nan, nan, "")),
)


def test_a_gain_follows_the_direction_of_the_unit():
    assert overview.gain(ROWS, "best", "then").tolist()[:6] == [100, 50, 100, 4, 3, 7]


def test_the_headline_keeps_the_worst_showing_and_the_strongest_log():
    assert overview.headline(ROWS)["figure"].tolist() == ["fast log", "behind", "ahead", "only"]


def test_the_chart_puts_each_mark_at_its_gain():
    figure = overview.chart(ROWS.iloc[[0, 4]])
    left, right = figure.axes
    marks = {line.get_label(): list(line.get_xdata()) for line in left.lines}
    assert marks["same algorithm today"] == [10, 2]
    assert marks["this study"] == [100, 3]
    assert marks["fastest peer"] == [25, 6]
    assert marks["ceiling"] == [200, 8]
    assert [text.get_text() for text in right.texts] == ["4×", "0.5×"]
    assert overview.chart(ROWS).png().startswith(b"\x89PNG")


def test_a_card_takes_the_headline_from_reference_cpus_but_not_from_this_machine(clone):
    seconds = {"in place": [1e-6], "NumPy": [2e-6]}
    clone.made_up("data/runs", "Laptop", seconds)
    assert overview.headline(overview.claims())["machine"].tolist() == ["Laptop"]
    clone.made_up("data/runs", "Card", seconds, card=True)
    assert overview.headline(overview.claims())["machine"].tolist() == ["Card"]
    card, here = overview.headline(overview.claims(clone.out))["machine"]
    assert (card, here) == ("Card", f"{clone.records()[0].slot[0]} (this machine)")
