from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from study import progress


def sizes(monkeypatch, total, first, seconds_each, **options):
    """The pieces of a run, on a clock that only the work moves."""
    now, result = [0.0], []
    monkeypatch.setattr(progress, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    for count in progress.pieces(total, first, **options):
        now[0] += count * seconds_each
        result.append(count)
    return result


@given(st.integers(0, 10**5), st.integers(1, 50), st.floats(0, 1e-3))
def test_pieces_cover_the_run_and_none_takes_long(monkeypatch, total, first, seconds_each):
    counts = sizes(monkeypatch, total, first, seconds_each, show=False)
    assert sum(counts) == total
    assert all(count % first == 0 for count in counts[:-1])
    assert all(count * seconds_each < 1.01 * progress.PIECE_SECONDS for count in counts)


def test_only_a_long_run_shows_a_bar(monkeypatch, capsys):
    sizes(monkeypatch, 500, 1, 1e-3)
    assert not capsys.readouterr().err
    sizes(monkeypatch, 5000, 1, 1e-3)
    assert "/5000" in capsys.readouterr().err
