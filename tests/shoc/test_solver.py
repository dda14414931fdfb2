"""The public functions, on the CPU and, where there is one, on the GPU."""

import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compilations

from study import gpu, shoc
from study.gpu.division import divisor
from study.shoc import cpu, cuda, model, reference, solver
from study.shoc.model import Space, goal_of, heads_of
from study.shoc.solver import MD5_VARIANTS

BACKENDS = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SOME_DIGEST = bytes(range(16))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(512,), (1, 512), (3, 67, 512), (0, 512)])
@pytest.mark.parametrize("dtype", ["complex64", "complex128", "float32", "float64", "int16", ">f4"])
def test_fft512_agrees_with_numpy(backend, shape, dtype):
    real, imaginary = 99 * np.random.default_rng(0).standard_normal((2, *shape))
    x = (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)
    before, expected = x.copy(), reference.fft512(x)
    result = shoc.fft512(x, backend=backend)
    assert (result.shape, result.dtype) == (shape, np.fft.fft(x).dtype)
    tolerance = 4 * np.finfo(result.dtype).eps
    assert np.linalg.norm(result - expected) <= tolerance * np.linalg.norm(expected)
    assert np.array_equal(x, before)


@pytest.mark.parametrize("backend", BACKENDS)
def test_fft512_takes_lists_and_strided_views(backend):
    x = np.random.default_rng(1).random((1024, 6)).T[::-2, ::2]
    for given_as in (x, x.tolist()):
        assert np.allclose(shoc.fft512(given_as, backend=backend), np.fft.fft(x))


@pytest.mark.parametrize(
    ("x", "error"),
    [(np.ones(511), ValueError), (np.ones((512, 2)), ValueError), (1.0, ValueError)]
    + [([[1] * 512, [1]], ValueError), (["a"] * 512, TypeError), (None, TypeError)],
)
def test_fft512_refuses(x, error):
    with pytest.raises(error, match="^x "):
        shoc.fft512(x)


@pytest.mark.parametrize("backend", BACKENDS)
def test_fft512_refuses_what_cannot_fit(backend):
    with pytest.raises(MemoryError, match="needs .* are free"):
        shoc.fft512(np.broadcast_to(np.complex64(1), (1 << 32, 512)), backend=backend)


def test_the_known_digests():
    assert reference.key(1234567, 7, 10).hex() == "07060504030201"
    assert reference.digest(1234567, 7, 10).hex() == "79f149fb74fc91bc89a24aef6ba052f0"
    assert reference.digest(1680699999, 5, 70).hex() == "e085448ed5004f1ba9ea48d9e4301aae"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", MD5_VARIANTS)
@settings(max_examples=40)
@given(st.data())
def test_md5_search_finds_any_key(backend, variant, data):
    values = data.draw(st.integers(1, 256))
    length = data.draw(st.sampled_from([n for n in range(1, 56) if values**n < 2**63]))
    index = data.draw(st.integers(0, min(values**length, 1 << 21) - 1))
    digest = reference.digest(index, length, values)
    assert shoc.md5_search(digest, length, values, backend=backend, variant=variant) == index


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "space", [(1, 1), (1, 256), (2, 256), (3, 41), (4, 17), (7, 10), (9, 3), (19, 2)]
)
def test_md5_search_covers_the_space_and_no_more(backend, space):
    length, values = space
    last = values**length - 1
    assert shoc.md5_search(reference.digest(last, *space), *space, backend=backend) == last
    outside = [bytes(length + 1), bytes(length - 1)]
    if values < 256:
        outside += [bytes([values]) + bytes(length - 1), bytes(length - 1) + bytes([values])]
    for key in outside:
        assert shoc.md5_search(hashlib.md5(key).digest(), *space, backend=backend) is None


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", MD5_VARIANTS)
def test_md5_search_compares_every_bit(backend, variant):
    right = int.from_bytes(reference.digest(77, 3, 5))
    for bit in range(128):
        near = (right ^ 1 << bit).to_bytes(16)
        assert shoc.md5_search(near, 3, 5, backend=backend, variant=variant) is None


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("space", [(7, 256), (8, 200), (15, 17), (18, 11), (55, 2), (39, 3)])
def test_every_word_of_a_long_key_counts(backend, space):
    """Far into a space that no search could cover."""
    space = Space(*space)
    index, engine = space.size - space.size // 7, cuda if backend == "cuda" else cpu
    group = index // heads_of(space).size
    goal = goal_of(reference.digest(index, *space))
    assert engine.search("early", goal, space, range(group - 2, group + 2)) == index


def test_a_key_that_only_passes_the_early_test_is_not_returned():
    """Build a digest whose steps, undone, meet this key's in the one word that is compared."""
    space, head = Space(3, 5), 2
    message = tuple(map(int, model.message_of(0, space)))
    state = model.START
    for i in range(43):
        state = model.step(i, state, message, head, None)
    state = (state[0], state[1], state[2], state[3] ^ 1)  # steps 43 to 45 shift this word out
    for i in range(43, 64):
        state = model.step(i, state, message, head, None)
    assert model.may_meet(model.rewind(state, message), message, head, None)
    digest = (np.uint32(state) + np.uint32(model.START)).tobytes()
    for backend in ("cpu", "auto"):
        assert shoc.md5_search(digest, *space, backend=backend) is None


@pytest.mark.parametrize(
    ("args", "error", "name"),
    [
        ((bytes(15), 3, 5), ValueError, "digest"),
        ((SOME_DIGEST.hex().encode(), 3, 5), ValueError, "digest"),
        ((SOME_DIGEST.hex(), 3, 5), TypeError, "digest.*fromhex"),
        ((16, 3, 5), TypeError, "digest"),
        ((SOME_DIGEST, 0, 5), ValueError, "key_bytes"),
        ((SOME_DIGEST, 10**9, 2), ValueError, "key_bytes"),
        ((SOME_DIGEST, 3.0, 5), TypeError, "key_bytes"),
        ((SOME_DIGEST, 3, 0), ValueError, "values_per_byte"),
        ((SOME_DIGEST, 3, 257), ValueError, "values_per_byte"),
        ((SOME_DIGEST, 8, 256), ValueError, r"below 2\*\*63"),
    ],
)
def test_md5_search_refuses_before_any_work(monkeypatch, args, error, name):
    monkeypatch.delattr(gpu, "choose_backend")
    with pytest.raises(error, match=name):
        shoc.md5_search(*args)


def test_unknown_variants_and_back_ends():
    for option in ("variant", "backend"):
        with pytest.raises(ValueError, match=option):
            shoc.md5_search(SOME_DIGEST, 1, 2, **{option: "other"})
        with pytest.raises(ValueError, match=option):
            shoc.fft512(np.ones(512), **{option: "other"})


@pytest.mark.parametrize("backend", BACKENDS)
def test_new_sizes_compile_nothing(backend):
    def solve(n):
        shoc.fft512(np.ones((n, 512), np.complex64), backend=backend)
        shoc.md5_search(SOME_DIGEST, n, n + 2, backend=backend)

    solve(2)
    with compilations() as found:
        solve(5)
    assert not found


@pytest.mark.parametrize("backend", BACKENDS)
def test_fft512_in_pieces_and_threads(backend):
    x = np.random.default_rng(2).standard_normal((7, 311, 512), "f")[::-1]
    by_scipy = shoc.fft512(x, backend="cpu", variant="scipy")
    assert abs(shoc.fft512(x, backend=backend) - by_scipy).max() < 5e-5


@pytest.mark.parametrize("backend", BACKENDS)
def test_keys_on_both_sides_of_every_launch(backend, monkeypatch):
    monkeypatch.setattr(cuda if backend == "cuda" else cpu, "keys_at_first", lambda: 16)
    monkeypatch.setattr(solver, "LONGEST_STRIDE", 50)
    for index in range(2**8):
        assert shoc.md5_search(reference.digest(index, 8, 2), 8, 2, backend=backend) == index


@pytest.mark.parametrize("space", [(7, 256), (12, 31), (39, 3), (55, 2)])
def test_advancing_a_message_carries_from_word_to_word(space):
    space = Space(*space)
    start = space.values_per_byte ** (space.key_bytes - 1) - 5
    advance, base = model.advancer(space.words), divisor(space.values_per_byte)
    for keys in (0, 4, 5, model.LONGEST_STRIDE):
        later = advance(model.message_of(start, space), keys, base)
        assert later == model.message_of(start + keys, space)
