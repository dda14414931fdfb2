"""The kernels' logic, at sizes that the simulator can afford."""

import numpy as np
import pytest
from support import notebook

from study import gpu, wave
from study.gpu import cufft, tensor
from study.wave import cuda, experiment, routes, seams, solver, tiling, transforms
from study.wave.kernels import inspection
from study.wave.model import Basin

pytestmark = pytest.mark.kernels
CUDA = {"backend": "cuda", "variant": "fused"}


@pytest.fixture
def no_inspection(monkeypatch):
    """Inspecting takes thousands of threads, which are slow to simulate. It has its own test."""
    if gpu.SIMULATED:
        monkeypatch.setattr(inspection, "BLOCKS", 0)
        monkeypatch.setattr(seams, "broken_axes", lambda *_: "")
        # A launch of no blocks leaves the report unwritten.
        monkeypatch.setattr(cuda, "mapped", lambda *kind: 2 * (np.zeros(*kind),))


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
            assert (
                len(tiling.choose((*shape[:2], shape[2] // 2), 16, gpu.current_device()).sweeps)
                == 2
            )

    @pytest.mark.parametrize(
        "z", [np.linspace(-5, 0, 14), np.linspace(0, -5, 14), -np.geomspace(1e-3, 5, 14)]
    )
    def test_blocks_that_take_several_turns(self, matches_reference, monkeypatch, z):
        blocks = tiling.Blocks(levels=4, threads=4, turns=3), tiling.Blocks(1, 4)
        monkeypatch.setattr(tiling, "choose", lambda *_: tiling.Tiling(3, 2, blocks))
        with gpu.limited(name="tiled by hand"):  # so that no other test gets this plan
            matches_reference((14, 54, 4), z=z, **CUDA)

    @pytest.mark.parametrize("shape", [(1, 1, 1), (9, 7, 9), (3, 6, 22)])
    def test_cufft_takes_what_the_fused_kernel_cannot(self, matches_reference, shape):
        matches_reference(shape, backend="cuda", variant="cufft")
        with pytest.raises(ValueError, match="variant 'fused' cannot"):
            matches_reference(shape, **CUDA)

    def test_cufft_in_batches(self, matches_reference, monkeypatch):
        monkeypatch.setattr(transforms, "SMALL_BYTES", 0)
        monkeypatch.setattr(cufft, "scratch_bytes", lambda plane, _: 32 * plane[0] * plane[1])
        for shape in [(11, 5, 7), (11, 6, 10), (19, 1, 2)]:
            matches_reference(shape, backend="cuda", variant="cufft")

    @pytest.mark.parametrize(
        ("shape", "dtype"),
        [((3, 1, 2), np.float64), ((5, 2, 21), np.float32), ((2, 4, 1), np.float64)],
    )
    def test_sums(self, matches_reference, shape, dtype):
        matches_reference(shape, dtype, backend="cuda", variant="sums")

    @pytest.mark.parametrize(
        ("shape", "dtype"), [((3, 5, 3), np.float32), ((1, 2, 580), np.float64)]
    )
    def test_chirps(self, matches_reference, shape, dtype):
        matches_reference(shape, dtype, backend="cuda", variant="chirp")

    @pytest.mark.parametrize(
        ("shape", "dtype", "span", "tensors"),
        [
            ((70, 13, 11), np.float32, 5, False),
            ((30, 4, 6), np.float64, 5, False),
            ((11, 5, 7), np.float64, 0.01, True),
        ],
    )
    def test_levels_blended_from_nodes(
        self, matches_reference, monkeypatch, shape, dtype, span, tensors
    ):
        monkeypatch.setattr(routes, "choose", lambda _, size, *rest: routes.Route("cufft", size))
        if not tensors:
            monkeypatch.setattr(tensor, "CAPABILITY", (99, 0))
        z = -span * np.random.default_rng(0).random(shape[0])
        with gpu.limited(name="routed by hand"):  # so that no other test gets this plan
            matches_reference(shape, dtype, z=z, backend="cuda")
            matches_reference(shape, dtype, z=z[::-1], backend="cuda")

    @pytest.mark.parametrize("variant", ["fused", "cufft"])
    def test_a_cutoff_and_deep_water(self, matches_reference, variant):
        z = np.linspace(-2000, 1, 40)
        options = {"depth": np.inf, "cutoff": 2.0, "backend": "cuda", "variant": variant}
        matches_reference((40, 6, 4), z=z, **options)


@pytest.mark.parametrize("variant", ["cufft"] if gpu.SIMULATED else ["cufft", "sums"])
def test_the_inspection_matches_the_cpus(variant, monkeypatch):
    centres = 3 if gpu.SIMULATED else seams.CENTRES
    monkeypatch.setattr(inspection, "CENTRES", centres)
    monkeypatch.setattr(inspection, "BLOCKS", 2 * centres)
    rate, levels = np.random.default_rng(0).normal(size=(270, 9)), solver.check_levels(0, 1)
    basin = Basin(*rate.shape, 1.0, 1.0, 1.0)
    _, total, energies = cuda.solve(gpu.to_device(rate), basin, levels, variant)
    energies = energies.ravel()[: 6 * centres].reshape(2, 3, centres)
    expected = seams.measure(rate)[..., :centres]
    assert total == pytest.approx(rate.sum())
    np.testing.assert_allclose(energies[0], expected[0])
    np.testing.assert_allclose(energies[1, :, :9], expected[1, :, :9])


@pytest.mark.parametrize("method", [{}, {"order": 3, "cutoff": 2}])
def test_kinematics_agrees_with_the_cpu(method):
    surface = wave.plain_wave((5, 8, 5), spacing=2.0, dt=0.1, depth=6, amplitude=0.1, waves=(1, 1))
    where = {"depth": 6, "z": [-6, -1, 0.05], "frames": [1, 2]} | method
    here, there = (wave.kinematics(surface, **where, backend=b) for b in ("cpu", "cuda"))
    np.testing.assert_allclose(there.to_array(), here.to_array(), atol=1e-9)


def test_the_notebooks_replay_gives_the_closed_form():
    case, cells = experiment.log_case(1 if gpu.SIMULATED else 128), notebook("wave")
    for stages in (cells.numpy_stages, cells.cuda_stages):
        field = experiment.replay("", stages).prepare(case).run()
        assert abs(field - case.answer).max() < 1e-10 * abs(case.answer).max()
