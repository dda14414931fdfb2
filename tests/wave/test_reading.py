"""The same surface, labelled and saved as people do."""

import numpy as np
import pytest
import xarray as xr

from study import wave

SURFACE = wave.plain_wave((7, 16, 12), spacing=(2, 3), dt=0.1, depth=8, amplitude=0.2, waves=(2, 1))
BACKWARDS = slice(None, None, -1)
START = np.datetime64("2024-02-29T23:59:59.8", "ns")
TENTHS = np.arange(7) * np.timedelta64(100, "ms")


def solve(surface, **options):
    return wave.kinematics(surface, depth=8, z=[-2, 0], frames=[1, 3], **options)


def relabelled(name, values, **attrs):
    return SURFACE.assign_coords({name: (name, np.asarray(values), attrs)})


@pytest.fixture(scope="module")
def expected():
    return solve(SURFACE)


@pytest.mark.parametrize(
    "surface",
    [
        SURFACE.transpose("y", "t", "x"),
        SURFACE.isel(x=BACKWARDS),
        SURFACE.isel(t=BACKWARDS, y=BACKWARDS).transpose("t", "y", "x"),
        SURFACE.roll(x=5, roll_coords=True),
        SURFACE.expand_dims(member=1),
        SURFACE.to_dataset().assign(bed=SURFACE[0] - 8, t_bounds=(("t", "ends"), np.ones((7, 2)))),
    ],
)
def test_layout_does_not_matter(surface, expected):
    xr.testing.assert_identical(solve(surface), expected)


FORMS = {
    "dates": relabelled("t", START + TENTHS).rename(t="time"),
    "durations": relabelled("t", TENTHS),
    "milliseconds": relabelled("t", 100 * np.arange(7), units="ms"),
    "kilometres": relabelled("x", SURFACE.x / 1000 + 512, units="km"),
    "centimetres": (100 * SURFACE).assign_attrs(units="cm"),
    "capitals": SURFACE.rename(t="Time", x="X", y="Y"),
    "axis attribute": relabelled("x", SURFACE.x, axis="X").rename(x="along"),
    "float32": relabelled("y", SURFACE.y.astype("f4") + 6e5).astype("f4"),
    "no units": SURFACE.drop_attrs(),
}


@pytest.mark.parametrize("form", FORMS)
def test_labels_do_not_matter(form, expected):
    np.testing.assert_allclose(solve(FORMS[form]).u, expected.u, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("engine", ["netcdf4", "scipy"])
def test_files(form, engine, expected, tmp_path):
    pytest.importorskip({"netcdf4": "netCDF4"}.get(engine, engine))
    FORMS[form].to_netcdf(tmp_path / "mer agitée.nc", engine=engine)
    flow = solve(tmp_path / "mer agitée.nc")
    np.testing.assert_allclose(flow.u, expected.u, atol=1e-5)
    flow.to_netcdf(tmp_path / "flow.nc", engine=engine)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "flow.nc").u.variable, flow.u.variable)


def test_packed_files_other_calendars_and_gaps(expected, tmp_path):
    pytest.importorskip("netCDF4")
    packing = {"elevation": {"dtype": "i2", "scale_factor": 1e-5, "_FillValue": -32768}}
    dated = relabelled("t", SURFACE.t, units="seconds since 2001-01-01", calendar="360_day")
    dated.to_netcdf(tmp_path / "a.nc", encoding=packing)
    np.testing.assert_allclose(solve(str(tmp_path / "a.nc")).u, expected.u, atol=1e-3)
    SURFACE.where(SURFACE < 0.19).to_netcdf(tmp_path / "b.nc", encoding=packing)
    with pytest.raises(ValueError, match="surface holds NaN"):
        solve(tmp_path / "b.nc")


def test_a_choice_of_variables_is_the_users(expected):
    both = xr.Dataset({"swell": SURFACE, "total": 2 * SURFACE})
    with pytest.raises(ValueError, match=r"variable=.*swell.*total"):
        solve(both)
    xr.testing.assert_identical(solve(both, variable="swell"), expected)


@pytest.mark.parametrize(
    ("surface", "error", "words"),
    [
        (SURFACE.values, TypeError, "xarray"),
        (SURFACE.where(SURFACE < 0.19), ValueError, "surface holds NaN"),
        (relabelled("x", SURFACE.x**1.01), ValueError, "x has uneven spacing"),
        (relabelled("y", np.zeros(12)), ValueError, "y has uneven spacing"),
        (SURFACE.drop_isel(t=3), ValueError, "t has uneven spacing"),
        (relabelled("x", SURFACE.x, units="degrees_east"), ValueError, "degrees_east"),
        (relabelled("y", list("abcdefghijkl")), TypeError, "coordinate y"),
        (SURFACE.rename(x="lon", y="lat"), ValueError, "dimensions"),
        (SURFACE.drop_vars("y"), ValueError, "no coordinate for 'y'"),
        (SURFACE[:, :0], ValueError, "empty"),
        ("no such file.nc", FileNotFoundError, "no such file"),
        (__file__, ValueError, "as NetCDF"),
    ],
)
def test_what_cannot_be_read_is_named(surface, error, words):
    with pytest.raises(error, match=words):
        solve(surface)
