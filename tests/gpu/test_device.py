import pytest

from study import gpu
from study.gpu import device


def test_an_unusable_gpu_is_reported_not_passed_over(monkeypatch):
    monkeypatch.setattr(device, "count_cards", lambda: 1)
    monkeypatch.setattr(device, "HAS_COMPILER", False)
    monkeypatch.setattr(device, "available", device.available.__wrapped__)
    with pytest.raises(RuntimeError, match="present but unusable: numba-cuda is not installed"):
        gpu.choose_backend("auto")
    assert gpu.choose_backend("cpu") == "cpu"


@pytest.mark.kernels
def test_limits_apply_only_inside_the_block():
    real = gpu.current_device()
    with gpu.limited(multiprocessors=1):
        assert gpu.current_device().multiprocessors == 1
    assert gpu.current_device() == real
