import numpy as np
import pytest
from numba import cuda

from study import files
from study.gpu import cache, probes

pytestmark = pytest.mark.ptx
VALUES, ONE = np.zeros((2, 2), np.float32), np.float32(1)


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The kernels that were really compiled, with an empty cache."""
    built, build = [], cache.build
    monkeypatch.setenv("STUDY_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "build", lambda *args: built.append(args[0]) or build(*args))
    cache._folder.cache_clear()
    yield built
    cache._folder.cache_clear()


def fetch(chains=1, rounds=1, capability=(9, 0)):
    return cache.binary(probes.fma_chains(chains), (VALUES, ONE, ONE, rounds), capability)


def test_a_kernel_is_compiled_once_for_each_closure_signature_and_card(builds):
    assert fetch().cubin == fetch(rounds=7).cubin
    assert len(builds) == 1
    fetch(chains=2), fetch(rounds=np.int32(1)), fetch(capability=(8, 6))
    assert len(builds) == 4


def test_an_edit_to_any_source_compiles_again(builds, monkeypatch, tmp_path):
    monkeypatch.setattr(files, "PACKAGE", tmp_path)
    for text in ("a = 1", "a = 2"):
        (tmp_path / "model.py").write_text(text)
        cache._folder.cache_clear()
        fetch()
    assert len(builds) == 2


def test_a_damaged_entry_is_replaced(builds):
    good = fetch().cubin
    (entry,) = cache._folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert len(fetch().cubin) == len(good)
    assert len(builds) == 2


def test_a_readers_kernel_is_never_stored(builds):
    @cuda.jit
    def mine(x):
        x[0, 0] = 1

    cache.binary(mine, (VALUES,), (9, 0))
    assert not cache._folder().exists()
