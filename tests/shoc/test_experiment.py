import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

from study import bench, gpu, logs
from study.bench import parameters, records, summary
from study.bench.checking import check
from study.shoc import charts, experiment, findings, reference
from study.shoc.benchmarks import fft, flops, md5, texture, triad


def table_of(*rows):
    """A table from (case, variant, axes, work, seconds of each sample)."""
    samples = pd.DataFrame(
        {"case": case, "variant": variant, "work": work, "sample": i, "value": seconds}
        | {"role": "peer" if variant == "CUDA C" else "log", "quantity": "time", "status": "ok"}
        | {"backend": "opencl" if variant == "OpenCL" else "cuda", "floor": math.nan, **axes}
        for case, variant, axes, work, times in rows
        for i, seconds in enumerate(times)
    )
    facts = {"machine": "card", "experiment": "shoc", "preset": "published"}
    return summary.summarise(records.Record(facts, samples))


TABLE = table_of(
    ("Triad", "CUDA", {"kib": 64}, 60e9, [1, 6, 6]),
    ("Triad", "CUDA", {"kib": 128}, 60e9, [2, 2, 3]),
    ("MD5 Hash", "OpenCL", {"size_class": 1}, 8e9, [2]),
    ("MD5 Hash", "OpenCL", {"size_class": 4}, 8e9, [1]),
    ("Bus Speed Download", "CUDA", {"kib": 64}, 9e9, [1]),
    ("Bus Speed Download", "CUDA C", {"kib": 64}, 10e9, [1]),
)


def test_the_log_has_seven_tests_on_three_runs():
    log = findings.published()
    assert len(log) == 21 and set(log["case"]) == set(findings.UNITS)
    assert (log["unit"] == log["case"].map(findings.UNITS)).all()


def test_a_score_is_the_best_sample_at_any_size_of_its_class():
    rows = findings.scores(TABLE).set_index("case")
    assert (rows.loc["Triad", "score"], rows.loc["Triad", "median"]) == pytest.approx((60, 30))
    assert rows.loc["MD5 Hash", "score"] == pytest.approx(4)
    assert findings.scores(TABLE, 4).set_index("case").loc["MD5 Hash", "score"] == pytest.approx(8)


def test_targets_and_claims():
    targets = {target.case: target for target in findings.targets(TABLE)}
    assert targets["Bus Speed Download"].measured == pytest.approx(0.9)
    assert not targets["Triad"].met and math.isnan(targets["Max SP Flops"].measured)
    claims = {claim.figure: claim for claim in findings.claims(TABLE)}
    assert len(claims) == 14
    assert (claims["Triad, CUDA"].then, claims["Triad, CUDA"].now) == pytest.approx((15.73, 60))
    assert math.isnan(claims["MD5 Hash, CUDA"].best)


def test_a_printed_run_can_be_imported_and_is_drawn(tmp_path):
    (tmp_path / "run.txt").write_text(findings.as_logged(TABLE, "0202"))
    rows = logs.read(tmp_path / "run.txt")
    assert sorted(rows["value"]) == [4, 9, 60]
    logs.library.store(rows, "run.txt", tmp_path)
    figure = charts.replication(summary.gather("shoc", tmp_path))
    labels = [label.get_text() for panel in figure.axes for label in panel.get_yticklabels()]
    assert sum(label.startswith("0202") for label in labels) == 3


@pytest.mark.parametrize("name", charts.CHARTS)
@pytest.mark.parametrize("case", ["Triad", "none"])
def test_charts_draw_a_table_that_lacks_most_tests(name, case):
    assert charts.CHARTS[name](TABLE[TABLE["case"] == case]).png().startswith(b"\x89PNG")


def test_the_work_is_counted_as_shoc_counts_it():
    assert next(triad.cases((64,), 0)).work == 3 * 16 * 2**20
    assert [case.work for case in fft.cases((1, 4), 0)] == [23040 * 256, 23040 * 65536]
    assert [case.work for case in md5.cases((1, 4), 0)] == [10**7, 70**5]
    assert [case.work for case in flops.cases(256, 1024, (4,), 0)] == [2**18, 2**18, 2**19]
    assert [case.work for case in texture.cases((256, 512), 0)] == [2**30] * 4


def test_a_chain_that_skips_one_step_fails_its_check():
    for case in flops.cases(256, 4096, (1, 8), 0):
        with pytest.raises(bench.CheckError):
            check("lazy", case.problem.values(steps=case.problem.rounds * flops.UNROLL - 1), case)


def test_the_walk_of_one_thread():
    image, (x, y), total = np.random.default_rng(0).integers(99, size=(16, 32)), (5, 3), 0
    for _ in range(7):
        total, x, y = total + image[y, x], (3 * x + 29) % 32, (5 * y + 11) % 16
    assert reference.walk(image, 7)[3, 5] == total


def test_the_cpu_variants(error_of):
    *_, fma = flops.cases(512, 1024, (2,), 0)
    assert error_of(flops.CPU, fma) < flops.TOLERANCE
    assert error_of(triad.CPU, next(triad.memory_cases((5,), 0))) == 0
    assert error_of(md5.CPU_SEARCH, next(md5.cases((1,), 0))) == 0


@pytest.mark.parametrize(
    "override",
    [{"sides": [48]}, {"threads": 1000}, {"size_classes": [2]}, {"chunks_kib": [0]}, {"seed": -1}],
)
def test_bad_parameters_are_named(override):
    with pytest.raises((ValueError, TypeError), match=next(iter(override))):
        parameters.resolve("shoc", "quick", override)


def test_a_small_card_gets_smaller_arrays():
    card = dataclasses.replace(gpu.device.SIMULATOR, memory=2 << 30)
    cuts = experiment.fit(experiment.PRESETS["published"], card)
    assert cuts["size_classes"] == (1,) and max(cuts["copies_kib"]) < 256 << 10
