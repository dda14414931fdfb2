import numpy as np
import pytest
from scipy import ndimage
from support import notebook

from study import filtering, gpu
from study.bench.checking import check
from study.filtering import cuda, launches, reference, shards
from study.filtering.model import MODES
from study.filtering.problems import Problem
from study.gpu.bus import transfer

pytestmark = pytest.mark.kernels
SMOOTH, SKEWED = [0.25, 0.5, 0.25], [0.1, 0.2, 0.3, 0.4]


def noise(shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.fixture(autouse=True)
def no_pieces(request, monkeypatch):
    """Jobs this small would all go to one kernel. Plans must not outlive what a test patches."""
    if "pieces" not in request.node.originalname:
        monkeypatch.setattr(cuda, "_in_pieces", lambda *_: None)
    cuda.plan.cache_clear()
    yield
    cuda.plan.cache_clear()


@pytest.mark.parametrize(("variant", "passes"), [("folded", 17), ("registers", 5), ("tiled", 2)])
@pytest.mark.parametrize(
    ("shape", "dtype"), [(1, "float32"), (6500, "float32"), ((9, 13), "float32"), (1700, "float64")]
)
def test_every_direct_variant(agrees, variant, passes, shape, dtype):
    agrees(noise(shape, dtype), SMOOTH, passes=passes, mode="mirror", variant=variant)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "axis"), [((3, 45), 1), ((2, 45, 3), 1), ((20, 12), 0)])
def test_ends_in_every_mode(agrees, mode, shape, axis):
    for passes in (1, 3):
        agrees(noise(shape), SKEWED, passes=passes, axis=axis, mode=mode, cval=-1, origin=1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("shape", "axis"), [((11, 2), 1), ((2, 5, 3), 1), (300, 0)])
def test_short_rows_and_brief_jobs_go_in_pieces(agrees, monkeypatch, mode, shape, axis):
    if mode != "wrap":
        monkeypatch.setattr(cuda, "_direct", None)
    weights = np.linspace(-0.1, 0.3, 6)
    agrees(noise(shape), weights, passes=3, axis=axis, mode=mode, cval=-1, origin=1)


@pytest.mark.parametrize("weights", [[0.7, 0.3], SMOOTH])
def test_a_long_signal_is_folded_in_registers(agrees, monkeypatch, weights):
    monkeypatch.setattr(cuda, "MANY_VALUES", 1)
    monkeypatch.setattr(launches, "in_tiles", None)
    agrees(noise(3500), weights, passes=33, mode="nearest")


@pytest.fixture
def roomy():
    """A card with room for the FFT kernel."""
    if not gpu.SIMULATED and gpu.current_device().shared_per_block < 80 << 10:
        pytest.skip("this card has too little shared memory for the FFT kernel")
    with gpu.limited(shared_per_block=80 << 10, multiprocessors=1):
        yield


@pytest.fixture
def redone(roomy, monkeypatch):
    """Lets the FFT kernel run alone, and lists whether each of its blocks had a doubt."""
    found = []

    def note(source, target, doubts):
        found.extend(gpu.to_host(doubts).tolist())

    monkeypatch.setattr(launches, "in_tiles", lambda *_, **__: [note])
    return found


@pytest.mark.parametrize(("shape", "taps"), [(17_000, 301), ((2, 1500), 2100)])
def test_the_fft_rounds_to_the_nearest_float(redone, shape, taps):
    x, weights = noise(shape), noise(taps, "float64")
    result = filtering.correlate(x, weights, origin=9, variant="spectral")
    exact = ndimage.correlate1d(x.astype(float), weights, origin=9)
    slack = 2e-7 * abs(exact).max() * (taps > launches.SLAB)  # slabs are added in float32
    np.testing.assert_allclose(result, exact.astype(np.float32), 0, slack)
    assert redone and not any(redone)


def test_the_fft_trusts_zero_crossings_and_silence(redone):
    x = np.float32(np.sin(np.arange(23_000) * np.pi / 500) * (np.arange(23_000) < 12_000))
    filtering.correlate(x, np.hanning(301), variant="spectral")
    assert redone == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("weights", "passes", "bad"),
    [(np.hanning(43)[1:-1], 1, 1e30), (np.hanning(43), 1, -np.inf), ([1, -2, 1], 5, np.nan)],
)
@pytest.mark.filterwarnings("ignore:invalid value")  # the simulator's own arithmetic
def test_a_bad_value_does_not_spoil_the_ffts_tile(roomy, weights, passes, bad):
    x = noise(9500)
    x[8500] = bad
    result = filtering.correlate(x, weights, passes=passes, variant="spectral")
    expected = reference.correlate(x, weights, passes)
    np.testing.assert_allclose(result, expected, 1e-4, 1e-3)


def test_warps_beyond_the_last_row_touch_nothing(agrees):
    with gpu.limited(multiprocessors=1):
        agrees(noise(1800), [0.5, -0.25, 0.25], passes=20, mode="wrap", variant="tiled")


def test_long_weights_read_past_the_tile(agrees):
    agrees(noise(3000), np.linspace(0, 0.05, 40), origin=-7)


def test_longer_weights_add_up_their_slabs(agrees, monkeypatch):
    monkeypatch.setattr(launches, "SLAB", 16)
    for n, origin in ((5, 0), (1500, 18), (90, -18)):
        agrees(noise(n), np.linspace(0, 0.05, 37), origin=origin, mode="mirror")


def test_columns_with_several_chunks_and_rounds(agrees):
    agrees(noise((70, 16)), np.linspace(-0.1, 0.1, 19), passes=2, axis=0)


@pytest.mark.parametrize(
    ("shape", "dtype", "mode"),
    [
        ((700, 2), "float32", "wrap"),
        ((2, 150, 7), "float64", "constant"),
        ((130, 11), "float32", "mirror"),
    ],
)
def test_a_few_columns_share_a_tile(agrees, monkeypatch, shape, dtype, mode):
    monkeypatch.setattr(launches, "down_columns", None)
    options = {"axis": -2, "mode": mode, "cval": 2, "origin": 1}
    agrees(noise(shape, dtype), [0.5, -0.25, 0.25], passes=3, **options)
    agrees(noise(shape, dtype), np.linspace(0, 0.1, 21), **options)


@pytest.mark.parametrize("shape", [(1, 70, 40), (2, 3, 400), (2, 600, 3)])
def test_columns_become_rows_and_back(shape):
    x = gpu.to_device(noise(shape))
    y = gpu.xp().zeros(x.size, x.dtype)
    launches.transposed(Problem(1, 1).filter, shape)(x, y)
    assert (y == x.swapaxes(1, 2).ravel()).all()


def test_many_stages_make_the_axis_contiguous(agrees):
    agrees(noise((30, 12)), [0.5, -0.25, 0.25], passes=5, axis=0, variant="tiled")


@pytest.mark.parametrize("mode", ["wrap", "nearest"])
def test_four_shards_on_one_card(agrees, monkeypatch, mode):
    seen, whole = [], shards.filter_shard
    monkeypatch.setattr(shards, "filter_shard", lambda x, *a: seen.append(x.size) or whole(x, *a))
    monkeypatch.setattr(transfer, "MOST_LANES", 1)  # the simulator runs one kernel at a time
    agrees(noise(400), SKEWED, passes=4, mode=mode, devices=[0, 0, 0, 0])
    assert len(seen) == 4 and max(seen) == 100 + 12


@pytest.mark.parametrize("index", range(3))
def test_the_notebooks_rungs(index):
    variant, case = notebook("filter").rungs(64)[index], Problem(150, 15).case("log")
    trial = variant.prepare(case)
    trial.run()
    assert check(variant.name, gpu.to_host(trial.output()), case) < 1e-6
