import numpy as np
import pytest
from support import notebook

from study import askap, gpu
from study.askap import cuda, experiment, reference, solver
from study.askap.model import Sizes
from study.askap.plans import gridding, sorting, tiling
from study.bench.checking import check
from study.gpu.bus.mailbox import Mailbox, Mailboxes, clear

pytestmark = pytest.mark.kernels


@pytest.fixture(autouse=True)
def fresh_plans():
    """Tests shrink the plans' constants, so that small jobs take the paths of large ones."""
    solver._routes.clear()
    yield
    solver._routes.clear()


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(
    ("size", "shape", "dtype"), [(1, (3, 2), np.complex64), (9, (11, 17), np.complex128)]
)
def test_small_jobs(errors, variant, size, shape, dtype):
    worst = errors(7, size, shape, dtype=dtype, backend="cuda", variant=variant).max()
    assert worst < (1e-6 if dtype is np.complex64 else 1e-14)


def test_warps_share_the_samples_of_a_patch(errors):
    assert errors(37, 2, (3, 9), backend="cuda").max() < 1e-6


@pytest.mark.parametrize("shape", [(40, 9), (9, 70)])
def test_strips_along_either_axis_and_stamps_in_registers(errors, shape):
    with gpu.limited(multiprocessors=1):
        assert errors(6, 8, shape, stamps=2, backend="cuda", variant="sorted").max() < 1e-6


def test_bands_that_share_their_marks(errors, monkeypatch):
    monkeypatch.setattr(gridding, "PATCH_SAMPLES", 0)
    monkeypatch.setattr(tiling, "MOST_BANDS", 1)
    assert errors(5, 2, (35, 3), backend="cuda", variant="unsorted").max() < 1e-6


def test_a_crowded_job_through_the_public_calls(errors, monkeypatch):
    monkeypatch.setattr(gridding, "PATCH_SAMPLES", 0)
    for name, value in {"PART_VISITS": 1, "PARTS_A_MULTIPROCESSOR": 3}.items():
        monkeypatch.setattr(tiling, name, value)
    mailbox = Mailbox()
    monkeypatch.setattr(cuda, "_mailboxes", Mailboxes())
    monkeypatch.setattr(cuda._mailboxes, "take", lambda _: mailbox)
    with gpu.limited(multiprocessors=1):
        worst = errors(39, 3, (9, 20), stamps=2, spread=4, backend="cuda", variant="unsorted").max()
    assert worst < 1e-6 and mailbox.scratch("book", 4).view("i4")[0] == 3  # parts


@pytest.mark.parametrize("size", [3, 8, 9])
def test_crowded_tiles_are_cut(inputs, monkeypatch, size):
    for name, value in {"PART_VISITS": 1, "PARTS_A_MULTIPROCESSOR": 3}.items():
        monkeypatch.setattr(tiling, name, value)
    values, image, where = inputs(39, size, (23, 27), stamps=2, spread=14)
    with gpu.limited(multiprocessors=1):
        plan = tiling.ByTiles(solver._sizes((image, *where), None), "unsorted")
        got, mailbox = gpu.to_device(image), Mailbox()
        plan([gpu.to_device(each) for each in (values, *where)], got, mailbox)
    right = reference.grid(values, *where, image.shape)
    assert abs(gpu.to_host(got) - right).max() < 1e-6 * abs(right).max()
    assert mailbox.scratch("book", 4).view("i4")[0] == 3  # parts


@pytest.mark.parametrize(
    ("count", "side", "sparse", "room", "helped", "restarts"),
    [
        (35, 8, False, 36, 0, False),  # a list that is longer than a warp
        (3, 16, True, 4, 0, False),
        (8, 16, False, 4, 8, False),  # a helper takes the crowded cell
        (8, 8, True, 4, 0, True),
    ],
)
def test_cells(inputs, monkeypatch, count, side, sparse, room, helped, restarts):
    settings = {"PATCH_SAMPLES": 0, "HELPED_SAMPLES": helped, "SPARSE_HITS": 99 * sparse}
    for name, value in (settings | {"cell_side": lambda _: side, "_room": lambda *_: room}).items():
        monkeypatch.setattr(gridding, name, value)
    monkeypatch.setattr(gridding, "HELPED_WARPS", 2)
    cleared = []
    monkeypatch.setattr(gridding, "clear", lambda *args: cleared.append(clear(*args)))
    values, image, where = inputs(count, 3, (11, 19), spread=4)
    right = reference.grid(values, *where, image.shape)
    with gpu.limited(multiprocessors=1):  # the second call meets what the first left behind
        first, second = (askap.grid(values, *where, shape=(11, 19), backend="cuda") for _ in "12")
    assert abs(first - right).max() < 1e-6 * abs(right).max() and np.array_equal(first, second)
    assert bool(cleared) == restarts


def test_passes_add_up(errors, monkeypatch):
    monkeypatch.setattr(tiling, "count_passes", lambda _: 3)
    assert errors(5, 4, (6, 67), stamps=9, backend="cuda", variant="sorted").max() < 1e-6


def test_the_sort_is_stable_over_runs_and_digits(monkeypatch):
    monkeypatch.setattr(sorting, "SHORTEST_RUN", 40)
    monkeypatch.setattr(sorting, "FEWEST_BINS", 36)
    given = np.random.default_rng(0).integers([[30], [5], [7]], size=(3, 90))
    sizes = Sizes(90, (30, 5), 7, 1, np.dtype("c8"), given.dtype)
    sort = sorting.Sort(sizes, sorting.digits(sizes, stamps=(1, 1), rows=(3, 7)))
    (records, *_), _ = sort(list(gpu.to_device(given)), Mailbox())
    order = np.argsort(given[0] // 3 * 7 + given[2], kind="stable")
    assert len(sort.rounds) == 2
    assert records.view("i4").reshape(-1, 4).T.tolist() == [
        *given[:, order].tolist(),
        order.tolist(),
    ]


@pytest.mark.parametrize("is_grid", [True, False])
@pytest.mark.parametrize(
    ("variant", "which", "index", "kind"),
    [
        ("sorted", 0, 4, "i4"),
        ("unsorted", 1, -1, "i4"),
        ("unsorted", 2, 2**32, "i8"),
        (None, 1, 6, "i8"),
    ],
)
def test_the_first_kernel_reports_an_index_out_of_range(
    monkeypatch, is_grid, variant, which, index, kind
):
    if variant is None:  # by cells
        monkeypatch.setattr(gridding, "PATCH_SAMPLES", 0)
        monkeypatch.setattr(gridding, "HELPED_SAMPLES", 0)
    samples, sizes = np.array([[0, 3], [5, 0], [1, 1]], kind), (2, (4, 6), 2, 1, np.dtype("c8"))
    solve, _ = cuda.solver(Sizes(*sizes, samples.dtype), is_grid, variant)
    data, table = (gpu.xp().ones(shape, "c8") for shape in (2 if is_grid else (4, 6), (2, 1, 1)))
    assert solve([data, *gpu.to_device(samples), table]).sum() == 2
    samples[which, 1] = index
    assert solve([data, *gpu.to_device(samples), table]) is None


@pytest.mark.parametrize("rung", [0, 1])
@pytest.mark.parametrize("operation", experiment.OPERATIONS)
def test_the_notebooks_rungs(operation, rung):
    variant = notebook("askap").rungs[operation][rung]
    problem = experiment.randomised(experiment.log_problem(9, 32, 2), 0)
    case = experiment.case("log", operation, problem)
    trial = variant.prepare(case)
    trial.reset()
    trial.run()
    assert check(variant.name, trial.output(), case) < 1e-6
