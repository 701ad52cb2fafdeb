"""The means and power laws that a sweep estimates from its runs. Every interval is at 95%."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

Interval = tuple[float, float]

LEAST_SIZES = 3  # A line passes through any two.


def mean(results: Sequence[Mapping[str, Any]], key: str = "accuracy") -> dict[str, Any]:
    """Returns the plain mean of tasks. They are independent, so their intervals add in quadrature."""
    centre = statistics.fmean(result[key] for result in results)
    below, above = (
        math.hypot(*(result["interval"][end] - result[key] for result in results)) / len(results)
        for end in (0, 1)
    )
    return {key: centre, "interval": [centre - below, centre + above]}


class PowerLaw(NamedTuple):
    """The law `loss = coefficient * size ** -exponent`, a straight line through the logarithms.

    Its intervals are Student's. They take the runs' distances from the line as independent, normal errors.
    """

    coefficient: float
    exponent: float
    interval: Interval  # The interval of the exponent.
    centre: float  # The geometric mean of the sizes, where the line is known best.
    margin: float  # Half the width, at the centre, of the interval of the loss's logarithm.

    def loss(self, size: float) -> float:
        """Returns the loss that the law predicts at a size."""
        return self.coefficient * size**-self.exponent

    def band(self, size: float) -> Interval:
        """Returns the interval of the line at a size. A further run would scatter around it."""
        tilt = (self.interval[1] - self.exponent) * math.log(size / self.centre)
        factor = math.exp(math.hypot(self.margin, tilt))
        return self.loss(size) / factor, self.loss(size) * factor


def fit_power_law(sizes: Sequence[float], losses: Sequence[float]) -> PowerLaw | None:
    """Fits a law by least squares. Returns None if there are too few sizes to say how well it fits."""
    if len(set(sizes)) < LEAST_SIZES:
        return None
    x, y = np.log(np.array([sizes, losses], np.float64))
    slope, intercept = statistics.linear_regression(x.tolist(), y.tolist())
    freedom = len(x) - 2
    scatter = np.linalg.norm(y - intercept - slope * x) / math.sqrt(freedom)
    spread = float(scatter * scipy.special.stdtrit(freedom, 0.975))
    tilt = spread / float(np.linalg.norm(x - x.mean()))
    return PowerLaw(
        math.exp(intercept),
        -slope,
        (-slope - tilt, -slope + tilt),
        math.exp(x.mean()),
        spread / math.sqrt(len(x)),
    )
