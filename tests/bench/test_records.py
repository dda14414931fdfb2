import getpass
import json
import socket

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import bench, files, tables
from study.bench import parameters, records, summary


@pytest.fixture
def record():
    run = bench.Run("stencil")
    run.note("toy", "=1+1", "quality", [1.5, 2.5], n=3, label="0202")
    return run.record()


def test_a_record_never_replaces_another(record, tmp_path):
    assert records.write(record, tmp_path) != records.write(record, tmp_path)
    first, _ = records.find(tmp_path)
    toy = first.samples.query("case == 'toy'")
    assert toy[["variant", "label", "value"]].to_numpy().tolist() == [
        ["=1+1", "0202", 1.5],
        ["=1+1", "0202", 2.5],
    ]


def test_provenance_names_no_user_host_or_path(record):
    text = json.dumps(record.provenance)
    for private in (getpass.getuser(), socket.gethostname()):
        assert f'"{private}"' not in text
    assert str(files.ROOT) not in text
    assert {"commit", "source", "versions", "cpu", "gpu", "seed"} <= set(record.provenance)


@pytest.mark.parametrize("name", [records.SAMPLES, records.PROVENANCE])
def test_a_truncated_record_is_named(record, tmp_path, name):
    path = records.write(record, tmp_path)
    (path / name).write_bytes((path / name).read_bytes()[:-9])
    with pytest.raises(records.RecordError, match=f"{path.name} is damaged"):
        records.find(tmp_path)


def test_the_reference_records_open_and_respect_their_ceilings():
    for each in records.find(files.REFERENCE):
        table = summary.summarise(each)
        assert not (table["share"] > bench.run.HEADROOM).any()
        assert not ((table["status"] == "failed") & (table["role"] != "peer")).any()


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1) | st.just("0202"))
def test_any_label_stays_text(tmp_path_factory, label):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    text = tables.to_csv(pd.DataFrame({"label": [label], "value": [-1.5]}))
    files.write(path, text)
    assert text.splitlines()[1].lstrip('"')[0] not in "=+@" or label.startswith('"')
    assert tables.read_csv(path, ["label"]).to_numpy().tolist() == [[label, -1.5]]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("n", "64", 64),
        ("t_final", "1e-5", 1e-5),
        ("t_final", "3", 3.0),
        ("on_cpu", "false", False),
        ("sizes", "[8,9]", (8, 9)),
        ("sizes", "8,9", (8, 9)),
        ("sizes", "8", (8,)),
    ],
)
def test_command_line_text_becomes_the_declared_type(key, text, value):
    result = getattr(parameters.resolve("stencil", "quick", {key: text}), key)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tfinal": "3"}, "did you mean 't_final'"),
        ({"n": "6.5"}, "n must be an integer"),
        ({"n": "true"}, "n must be an integer"),
        ({"n": "1"}, "n must be at least 2"),
        ({"t_final": "soon"}, "t_final must be a number"),
        ({"t_final": "nan"}, "t_final must be finite"),
        ({"sizes": "8,x"}, "sizes must be a list"),
    ],
)
def test_bad_parameters(overrides, message):
    with pytest.raises((TypeError, ValueError), match=message):
        parameters.resolve("stencil", "quick", overrides)
