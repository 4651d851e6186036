"""Draw the picture of the guide to gauging."""

from gallery import HERE, save
from matplotlib import pyplot

import steadfit as sf

if __name__ == "__main__":
    pyplot.switch_backend("agg")
    sf.fit("circle", HERE.parents[1] / "examples/washer-3.png", pixel_size=0.05).plot()
    save("guide-gauging.png", (6.4, 6.0), 90)
