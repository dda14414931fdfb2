import pytest

from study import driver
from study.commands import doctor, extras


@pytest.fixture(autouse=True)
def no_driver(monkeypatch, request):
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(driver, "cuda_version", lambda: None)


def test_a_machine_with_no_gpu_is_sound(command):
    status, text = command("doctor")
    assert status == 0
    assert "no NVIDIA driver" in text
    assert "a compiled loop ran" in text
    assert "1 readable in out" in text
    assert "older than its source" not in text


def test_a_record_goes_stale_with_the_solver_but_not_with_the_charts(clone):
    def stale():
        return [each for each in doctor.stored(clone.out / "runs") if each.state == "note"]

    for room, count in (("charts.py", 0), ("__init__.py", 1)):
        with (clone.root / "study/saxpy" / room).open("a") as file:
            file.write("# edited\n")
        assert len(stale()) == count
    assert str(clone.records()[0].path) in stale()[0].text
    assert stale()[0].fix == "study run saxpy --preset quick"


def test_every_damaged_record_is_listed(clone, command):
    paths = [clone.made_up("data/runs", name, {"NumPy": [1]}) for name in "AB"]
    for path in paths:
        (path / "samples.csv").unlink()
    status, text = command("doctor")
    assert status == 1
    assert all(f"{path} is damaged" in text for path in paths)


@pytest.mark.parametrize(
    ("version", "installed", "fault", "fix"),
    [
        ((12, 4), [], "not installed: numba-cuda, CuPy", "[cu12]"),
        ((13, 0), ["numba-cuda"], "not installed: CuPy", "[cu13]"),
        ((12, 8), ["numba-cuda", "cupy-cuda13x"], "built for cu12", "uninstall cupy-cuda13x"),
        ((11, 8), [], "older than CUDA 12", "update NVIDIA's driver"),
    ],
)
def test_a_card_that_cannot_be_used_gets_its_fix(monkeypatch, version, installed, fault, fix):
    monkeypatch.setattr(driver, "cuda_version", lambda: version)
    monkeypatch.setattr(driver, "count_cards", lambda: 1)
    monkeypatch.setattr(doctor, "_installed", installed.__contains__)
    last = list(doctor.cuda())[-1]
    assert last.state == "FAULT"
    assert fault in last.text
    assert fix in last.fix


def test_a_check_that_crashes_does_not_hide_the_others(command, monkeypatch):
    monkeypatch.setattr(doctor, "cpu", lambda: __import__("absent_package"))
    monkeypatch.setitem(extras.MODULES, "report", ("absent_theme",))
    status, text = command("doctor")
    assert status == 1
    assert "FAULT CPU        ModuleNotFoundError" in text
    assert "not installed: absent_theme" in text
    assert "[report]" in command("report")[1]


@pytest.mark.kernels
def test_the_kernel_is_launched_and_checked():
    assert doctor.launch().text.endswith("a kernel ran")


@pytest.mark.gpu
def test_a_working_card_has_no_fault():
    assert [each.state for each in doctor.cuda()] == ["ok", "ok"]
