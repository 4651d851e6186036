"""Draw the README's picture and the gallery's, by running the gallery's own examples."""

import io
import os
import re
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

import steadfit as sf

HERE = Path(__file__).resolve().parent
COLOURS = 256  # a palette keeps the files small
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n!\[[^\]]*\]\(images/([\w-]+\.png)\))?", re.DOTALL)


def save(name, inches, dots):
    figure, stream = pyplot.gcf(), io.BytesIO()
    figure.set_size_inches(inches)
    figure.savefig(stream, dpi=dots)
    pyplot.close(figure)
    picture = Image.open(stream).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE)
    picture.save(HERE / name, optimize=True)


if __name__ == "__main__":
    os.chdir(HERE.parents[1])
    pyplot.switch_backend("agg")
    sf.fit("circle", "examples/circle.csv").plot()
    save("first-fit.png", (6.4, 5.2), 100)
    namespace = {}
    for code, name in EXAMPLE.findall((HERE.parent / "gallery.md").read_text()):
        exec(code, namespace)
        if name:
            save(name, (6.4, 4.8), 90)
