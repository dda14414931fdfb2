"""The log of the cardiac simulator: an optional label, then a block of figures for each run."""

import re

TITLE = "Cardiac simulator, n = {n}, {steps} steps"
SIZE = re.compile(TITLE.format(n=r"(?P<n>\d+)", steps=r"(?P<steps>\d+)"))
