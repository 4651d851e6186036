"""Pictures of results."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from steadfit.results.fit import Fit


def plot_fit(fit: Fit, ax: Any = None) -> Any:
    """Draw the first and last coordinates of the data, with the points set aside marked."""
    ax, preview = ax or plt.subplots()[1], fit._preview
    assert preview is not None
    points = preview.x if preview.y is None else np.column_stack([preview.x, preview.y])
    inliers = fit.inliers if preview.numbers is None else fit.inliers[preview.numbers]
    for rows, marker in ((inliers, "."), (~inliers, "x")):
        ax.plot(points[rows, 0], points[rows, -1], marker)
    return ax
