import numpy as np
import pandas as pd

from study import figures

ROWS = pd.DataFrame(
    {
        "machine": "one",
        "variant": ["$x$", "<b>", "broken", "absent"],
        "role": ["ours", "log", "peer", "peer"],
        "status": ["ok", "ok", "failed", "skipped"],
        "median": [2.0, 4.0, np.nan, np.nan],
        "low": [1.0, 4.0, np.nan, np.nan],
        "high": [4.0, 4.0, np.nan, np.nan],
        "floor": 0.5,
        "work": 8.0,
    }
)


def test_a_failed_peer_is_shown_without_a_bar_and_labels_stay_text():
    figure = figures.bars(ROWS, "s")
    assert figure.png().startswith(b"\x89PNG")
    (panel,) = figure.axes
    labels = panel.get_yticklabels()
    assert [label.get_text() for label in labels] == ["$x$", "<b>", "broken"]
    assert not any(label.get_parse_math() for label in labels)
    assert [text.get_text() for text in panel.texts] == ["2", "4", "failed its check"]
    assert "&lt;b&gt;" in figures.table(ROWS).data


def test_a_rate_swaps_the_ends_of_the_interval():
    row = figures.scaled(ROWS, 10, rate=True).iloc[0]
    assert [row[key] for key in ("low", "median", "high", "floor")] == [20, 40, 80, 160]


def test_a_chart_of_nothing_says_so():
    assert "no such measurement" in figures.bars(ROWS.iloc[3:], "s").texts[0].get_text()
