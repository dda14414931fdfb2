from pathlib import Path

import pandas as pd
import pytest

from study import logs
from study.askap.experiment import as_logged
from study.logs import library, reading
from study.logs.rows import Row

SAMPLES = {path.stem: path.read_text() for path in Path(__file__).with_name("samples").iterdir()}
EXPORT, COMPOSITE, CARDIAC = (SAMPLES[name] for name in ("export", "composite", "cardiac"))
GRIDDING = ("ASKAP tConvolveCuda 2015-11-10", "Processing: Gridding")
POINTS = "Million Grid Points Per Second"


@pytest.fixture
def read(tmp_path):
    def from_text(content):
        path = tmp_path / "results"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return logs.read(path).to_numpy().tolist()

    return from_text


@pytest.fixture(scope="module")
def published():
    parts = [logs.comparison(name) for name in library.EXPERIMENTS if name != "stencil"]
    return pd.concat(parts)[list(Row._fields)]


@pytest.fixture(scope="module")
def folded(published):
    """The published figures as an export of 80 columns, with its line breaks lost."""
    lines = ["notes 0202: Processor: Example OS: Example Linux, Screen Resolution: 1024x768"]
    for (test, variant), rows in published.groupby(["test", "variant"], sort=False):
        better = "> Higher" if rows["higher_is_better"].all() else "< Lower"
        lines += [test, variant, f"{rows['unit'].iloc[0]} {better} Is Better"]
        for system, value in zip(rows["system"], rows["value"], strict=True):
            start = f"{system} {'.' * (11 - len(system))} {value:.2f} |"
            lines.append(start + "=" * round((80 - len(start)) * value / rows["value"].max()))
    return " ".join(lines)


def test_a_text_export(read):
    assert read(EXPORT) == [
        ["0202", *GRIDDING, 9000.5, POINTS, True],
        ["rig v1.2 . left", *GRIDDING, 4500.25, POINTS, True],
        ["=1+1", *GRIDDING, 30, POINTS, True],
        ["$x$", "Puzzle Solver 3.1", "", 12.5, "Seconds", False],
        ["<b>bold</b>", "Puzzle Solver 3.1", "", 6.25, "Seconds", False],
        ["0202", "CUDA Mini-Nbody 2015-11-10", "Test: Original", 41, "Seconds", False],
    ]


def test_a_composite(read):
    triad = ("SHOC Scalable HeterOgeneous Computing", "Target: CUDA - Benchmark: Triad")
    assert read(COMPOSITE) == [
        ["0202", *triad, 21.5, "GB/s", True],
        ["<b> $x$", *triad, 7, "GB/s", True],
        ["=1+1", "Puzzle Solver", "GPU Power Consumption Monitor", 115, "Watts", False],
    ]


def test_a_cardiac_log(read):
    first = ["not named", "Cardiac simulator, n = 200, 1939 steps", "v2 - 16 block"]
    rows = read(CARDIAC)
    assert rows[:3] == [
        [*first, 0.5, "Seconds", False],
        [*first, 4.34336, "GFLOPS", True],
        [*first, 4.96384, "GB/s", True],
    ]
    assert len(rows) == 6 and rows[3][1:4] == ["Cardiac simulator, n = 64, 237 steps", "", 0.0025]


def test_all_37_published_values_survive_the_loss_of_line_breaks(read, published, folded):
    assert len(published) == 37 and published.groupby(["test", "variant"]).ngroups == 21
    for text in (folded, f"See this:\r\n{folded} and that is all\r\nThanks"):
        assert sorted(read(text)) == sorted(published.to_numpy().tolist())


def test_what_the_notebook_prints_can_be_read(read):
    row = ["my card", "ASKAP tConvolveCuda", "Processing: Gridding", 2000, POINTS, True]
    assert read(as_logged("my card", "gridding", 1e9, 0.5)) == [row]


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "indented": lambda text: "\t" + text.replace("\n", " \n    "),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "no last newline": str.rstrip,
    "surrounded": lambda text: f"Hi all,\n\nmy numbers ... below\n\n{text}\nSee you ...\n-- me",
    "fenced": lambda text: f"```\n{text.rstrip()}\n```\n",
}


@pytest.mark.parametrize("change", SAVED)
@pytest.mark.parametrize("sample", SAMPLES)
def test_files_as_people_save_them(read, sample, change):
    assert read(SAVED[change](SAMPLES[sample])) == read(SAMPLES[sample])


def test_bars_and_terminal_colours_are_optional(read):
    bare = "\n".join(line.partition("|")[0] for line in EXPORT.splitlines())
    assert read(bare.rstrip()) == read(EXPORT.replace("0202 ", "\x1b[1;32m0202\x1b[0m "))
    assert read(bare) == read(EXPORT)


def test_a_sensors_row_gives_its_mean(read):
    text = "Solver\nPower Monitor\nWatts < Lower Is Better\nrig . MIN: 10  AVG: 12.5  MAX: 20 \n"
    assert read(text) == [["rig", "Solver", "Power Monitor", 12.5, "Watts", False]]


def test_values_with_no_direction_are_left_out_aloud(read):
    with pytest.warns(UserWarning, match="left out 1 of the values"):
        assert len(read(COMPOSITE.replace("LIB", "ABSTRACT"))) == 2
    with pytest.warns(UserWarning, match="left out 2 of the values"):
        assert len(read(EXPORT.replace("3.1\nSeconds < Lower Is Better", "3.1\nSeconds"))) == 4


@pytest.mark.parametrize(
    ("sample", "end"),
    [
        *(("export", end) for end in ("Higher Is Better\n", "left . 45", "left .", "CUDA Mini-Nb")),
        *(("export", end) for end in ("Test: Orig", "3.1\nSeconds < Low", "Better\n0202 . 4")),
        *(("composite", end) for end in ("<Value>21.", "</Result>\n", "</PhoronixTest")),
        *(("cardiac", end) for end in (": 0.5", "4.96384\n", "0.501904\n\nGrid S", ": 12.4")),
    ],
)
def test_truncated_files(read, sample, end):
    text = SAMPLES[sample]
    with pytest.raises(ValueError, match="truncated"):
        read(text[: text.index(end) + len(end)])


@pytest.mark.parametrize("end", ["Processing: Degr", "14532.50 |=======", "cuda-test .. 1401"])
def test_a_truncated_line(read, folded, end):
    with pytest.raises(ValueError, match="truncated"):
        read(folded[: folded.index(end) + len(end)])


ENTITY = '<!DOCTYPE PhoronixTestSuite [<!ENTITY a "b">]>\n<PhoronixTestSuite>'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no results"),
        ("a shopping list\n", "no results"),
        ("<PhoronixTestSuite></PhoronixTestSuite>", "no results"),
        (COMPOSITE.replace("<PhoronixTestSuite>", ENTITY), "declares XML entities"),
        (COMPOSITE.replace("</Scale>", "</Unit>", 1), "malformed at line 13: mismatched tag"),
        (COMPOSITE.replace("21.50", "21,50"), "'0202' in 'SHOC.* '21,50'"),
        (COMPOSITE.replace("21.50", "nan"), "'nan'"),
        (EXPORT.replace("9000.50", "9,000.50"), "line 13 has the value '9,000.50'"),
        (EXPORT.replace("9000.50", "fast"), "line 13 is not like"),
        (CARDIAC.replace("4.34336", "4,34336"), "run 1 has the value '4,34336'"),
        (" ".join(EXPORT.split()), "line breaks are lost, and .*Puzzle Solver"),
        (EXPORT.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value[:25] if len(value) < 60 else "file",
)
def test_errors_name_their_cause(read, content, cause):
    with pytest.raises(ValueError, match=f"results.*{cause}"):
        read(content)


def test_a_file_over_the_limit(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(reading.LIMIT + 1)
    with pytest.raises(ValueError, match="the limit is 50 MB"):
        logs.read(tmp_path / "big")
