"""The kernels' logic, at sizes that the simulator can afford."""

import numpy as np
import pytest
from support import notebook

from study import gpu
from study.wave import cuda, experiment, seams, tiling
from study.wave.kernels import prepare
from study.wave.model import Basin

pytestmark = pytest.mark.kernels
CUDA = {"backend": "cuda", "variant": "fused"}


@pytest.fixture
def no_inspection(monkeypatch):
    """Inspecting takes thousands of threads, which are slow to simulate. It has its own test."""
    if gpu.SIMULATED:
        monkeypatch.setattr(prepare, "CENTRES", 0)
        monkeypatch.setattr(prepare, "INSPECTORS", 0)
        monkeypatch.setattr(np, "empty", np.zeros)


def sweeps_of(shape):
    basin = Basin(*shape[1:], 0.7, 1.3, 5.0)
    return len(cuda.plan_for(basin, shape[0], np.dtype(float), "fused").sweeps)


@pytest.mark.usefixtures("no_inspection")
class TestFields:
    @pytest.mark.parametrize("dtype", [np.float64, np.float32])
    @pytest.mark.parametrize("shape", [(3, 21, 12), (2, 16, 40), (2, 25, 20)])
    def test_one_sweep(self, matches_reference, shape, dtype):
        matches_reference(shape, dtype, **CUDA)

    @pytest.mark.parametrize(("shape", "shared"), [((3, 12, 12), 1300), ((2, 36, 4), 1300)])
    def test_two_sweeps(self, matches_reference, shape, shared):
        with gpu.limited(shared_per_block=shared):
            matches_reference(shape, **CUDA)
            assert sweeps_of(shape) == 2

    @pytest.mark.parametrize(
        "z", [np.linspace(-5, 0, 14), np.linspace(0, -5, 14), -np.geomspace(1e-3, 5, 14)]
    )
    def test_blocks_that_take_several_turns(self, matches_reference, monkeypatch, z):
        blocks = tiling.Blocks(levels=4, threads=4, turns=3), tiling.Blocks(1, 4)
        monkeypatch.setattr(tiling, "choose", lambda *_: tiling.Tiling(3, 2, blocks))
        with gpu.limited(name="tiled by hand"):  # so that no other test gets this plan
            matches_reference((14, 54, 4), z=z, **CUDA)

    @pytest.mark.parametrize("shape", [(1, 1, 1), (9, 7, 9), (3, 6, 22)])
    def test_other_sizes_go_to_cufft(self, matches_reference, shape):
        matches_reference(shape, backend="cuda")
        with pytest.raises(ValueError, match="variant 'fused' cannot"):
            matches_reference(shape, **CUDA)

    def test_cufft_in_batches(self, matches_reference, monkeypatch):
        monkeypatch.setattr(cuda, "BATCHES", [(np.inf, 4, 4)])
        for shape in [(11, 5, 7), (11, 6, 10), (19, 1, 2)]:
            matches_reference(shape, backend="cuda", variant="cufft")

    @pytest.mark.parametrize("variant", cuda.VARIANTS)
    def test_a_cutoff_and_deep_water(self, matches_reference, variant):
        z = np.linspace(-2000, 1, 40)
        options = {"depth": np.inf, "cutoff": 2.0, "backend": "cuda", "variant": variant}
        matches_reference((40, 6, 4), z=z, **options)


def test_the_inspection_matches_the_cpus():
    rate = np.random.default_rng(0).normal(size=(150, 9))
    _, total, energies = cuda.solve(gpu.to_device(rate), Basin(150, 9, 1.0, 1.0, 1.0), np.zeros(1))
    assert total == pytest.approx(rate.sum())
    np.testing.assert_allclose(energies, seams.measure(rate))


def test_the_notebooks_replay_gives_the_closed_form():
    case, cells = experiment.log_case(1 if gpu.SIMULATED else 128), notebook("wave")
    for stages in (cells.numpy_stages, cells.cuda_stages):
        field = experiment.replay("", stages).prepare(case).run()
        assert abs(field - case.answer).max() < 1e-10 * abs(case.answer).max()
