"""A picture of the flow that ``kinematics`` returns."""

import numpy as np
import xarray as xr

from study import figures


@figures.styled
def section(flow: xr.Dataset, frame: int) -> figures.Figure:
    """The surface and the velocity beneath it, along x at the first y. All frames share a scale."""
    plane, (figure, (panel,)) = flow.isel(y=0), figures.panels(1, height=2.5)
    now, bed = plane.isel(t=frame), max(-flow.depth, float(flow.z.min()) - 1)
    arrows = now.isel(x=slice(None, None, max(1, flow.sizes["x"] // 32)))
    fastest, crest = float(np.hypot(plane.u, plane.w).max()), float(abs(plane.elevation).max())
    figure.set_layout_engine("none")  # a fixed frame, which does not jump about in an animation
    panel.set_position((0.09, 0.19, 0.89, 0.69))
    panel.fill_between(now.x, bed, now.elevation, color="#CFE6F5")
    panel.plot(now.x, now.elevation, color=figures.COLOURS["ours"])
    panel.quiver(arrows.x, arrows.z, arrows.u, arrows.w, scale=25 * fastest or 1, width=0.002)
    panel.set(xlabel="x, m", ylabel="z, m", xmargin=0, ylim=(bed, max(2.0, 1.5 * crest)))
    panel.set_title(f"t = {float(now.t):.1f} s; the fastest water moves at {fastest:.1f} m/s")
    return figure
