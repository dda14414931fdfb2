import sys

import pytest

from study.bench import Unavailable
from study.shoc import opencl
from study.shoc.benchmarks import bus, fft, flops, md5, texture, triad
from study.shoc.model import Space

SMALL = {
    "triad": (triad.variants, lambda: triad.cases((1, 4), 0, size=1500)),
    "memory": (triad.memory_variants, lambda: triad.memory_cases((5,), 0)),
    "fft": (fft.variants, lambda: [*fft.sweep((3,), 0), *fft.cases((1,), 0)]),
    "md5": (md5.variants, lambda: [md5.case_of("", Space(*s), 0) for s in [(7, 3), (4, 19)]]),
    "flops": (flops.variants, lambda: flops.cases(512, 512, (2,), 0)),
    "bus": (bus.variants, lambda: bus.cases((1, 3))),
    "texture": (texture.variants, lambda: texture.cases((32,), 0)),
}


def variant_of(variants):
    (variant,) = (each for each in variants() if each.backend == "opencl")
    return variant


@pytest.fixture
def device():
    try:
        return opencl.target()
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def afresh():
    opencl.target.cache_clear()
    yield
    opencl.target.cache_clear()


@pytest.mark.parametrize("name", SMALL)
def test_every_test_passes_its_check(device, error_of, name):
    variants, cases = SMALL[name]
    for case in cases():
        assert error_of(variant_of(variants), case) <= case.tolerance


def test_a_cpu_device_says_so_and_is_spared_class_4(device, monkeypatch):
    monkeypatch.setattr(device, "is_cpu", True)
    variant, (case,) = variant_of(md5.variants), md5.cases((4,), 0)
    assert variant.name == "CPU OpenCL"
    with pytest.raises(Unavailable, match="quick"):
        variant.prepare(case)


def test_without_the_package_the_reason_says_how_to_get_it(afresh, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(Unavailable, match="pip install pyopencl"):
        variant_of(bus.variants).prepare(next(bus.cases((1,))))


def test_without_a_device_the_reason_says_how_to_get_one(afresh, monkeypatch):
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(pytest.importorskip("pyopencl"), "get_platforms", list)
    with pytest.raises(Unavailable, match="PoCL"):
        variant_of(bus.variants).prepare(next(bus.cases((1,))))
