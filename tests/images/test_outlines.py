"""Options on images, images of nothing, and the public photographs."""

import numpy as np
import pytest
from scipy import ndimage

import steadfit as sf
from scenes import pictures
from steadfit import images

EVERYTHING = ["line", "circle", "ellipse"]
SIZE = 160, 260
MIXED = (
    pictures.disc(SIZE, 45, 45, 30)
    + pictures.ring(SIZE, 120, 40, 15, 2)
    + pictures.oval(SIZE, 200, 50, 40, 20, 0.5)
    + pictures.stroke(SIZE, (20, 110), (240, 110), 3)
    + pictures.stroke(SIZE, (30, 125), (130, 150), 3)
)


def radii(found):
    return sorted(round(one.model.radius, 1) for one in found)


def test_a_mixed_list_gives_each_outline_its_simplest_shape():
    found = sf.detect(EVERYTHING, MIXED)
    assert sorted(one.shape for one in found) == ["circle", "circle", "ellipse", "line", "line"]
    for number, one in enumerate(found):
        assert np.abs(one.model.residuals(found.points[found.labels == number])).max() < 0.5


def test_a_circle_is_an_ellipse_if_no_circles_are_wanted():
    assert len(sf.detect("ellipse", MIXED)) == 3


@pytest.mark.parametrize("method", ["auto", "lsq", "tukey", "ransac", "hough"])
def test_fit_gives_the_best_instance(method):
    assert sf.fit("circle", MIXED, method=method).model.radius == pytest.approx(30, abs=0.05)


def test_fit_says_when_there_is_none():
    with pytest.raises(sf.FitError, match="shows none"):
        sf.fit("circle", np.zeros((50, 50)))


def test_fixed_values_and_bounds_choose_among_the_shapes():
    assert radii(sf.detect("circle", MIXED, bounds={"radius": (10, 20)})) == [15]
    assert radii(sf.detect("circle", MIXED, fixed={"radius": 30.3})) == [30.3]
    assert radii([sf.fit("circle", MIXED, fixed={"center": (120, 40)})]) == [15]
    level = sf.detect(["line", "circle"], MIXED, bounds={"direction": sf.Within((1, 0), degrees=5)})
    assert sorted(one.shape for one in level) == ["circle", "circle", "line"]


def test_limits_on_the_count_and_the_size():
    assert radii(sf.detect("circle", MIXED, max_count=1)) == [30]
    assert radii(sf.detect("circle", MIXED, min_size=40)) == [30]


def test_a_circle_of_dots():
    image, angles = np.zeros((200, 200), bool), np.arange(40) * np.pi / 20
    image[
        np.rint(100 + 60 * np.sin(angles)).astype(int),
        np.rint(90 + 60 * np.cos(angles)).astype(int),
    ] = True
    (found,) = sf.detect("circle", image)
    assert found.model.radius == pytest.approx(60, abs=0.3)


@pytest.mark.parametrize("value", [0, 7.5, True])
def test_a_blank_image(value):
    assert len(sf.detect(EVERYTHING, np.full((50, 60), value))) == 0


@pytest.mark.parametrize("dtype", [float, np.uint8])
@pytest.mark.parametrize("noise", [0, 1])
def test_smooth_shading_holds_nothing(dtype, noise):
    y, x = np.indices((200, 200))
    ramps = 0.37 * x + 0.11 * y, 1.2 * x, 0.7 * y, 0.6 * (x + y), 1.5 * np.hypot(x - 100, y - 100)
    for ramp in ramps:
        image = 5 + ramp + np.random.default_rng(0).normal(0, noise, ramp.shape)
        assert len(sf.detect(EVERYTHING, image.astype(dtype))) == 0


NOISES = {
    "uniform": lambda rng, size: rng.integers(0, 256, size, np.uint8),
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "colour": lambda rng, size: rng.random((*size, 3)),
    "counts": lambda rng, size: rng.poisson(1, size),
    "salt": lambda rng, size: rng.random(size) < 0.02,
    "smooth": lambda rng, size: ndimage.gaussian_filter(rng.normal(size=size), 1.5),
    "JPEG": lambda rng, size: pictures.jpeg(rng.normal(120, 3, size).astype(np.uint8), 75),
}


@pytest.mark.parametrize("name", NOISES)
def test_noise_holds_nothing(name):
    rng = np.random.default_rng(0)
    found = [
        images.find_outlines(NOISES[name](rng, (200, 200)), EVERYTHING, images.Viewing())
        for _ in range(40)
    ]
    assert sum(bool(outlines.shapes) for outlines in found) <= 2
    noises = [NOISES[name](rng, (200, 200)) for _ in range(20)]
    assert (
        sum(len(images.find_outlines(x, ["rectangle"], images.Viewing()).ends) for x in noises) <= 1
    )


def scribble(rng):
    """Shapes and strokes that run off an image of any size, with holes and specks."""
    size = tuple(rng.integers(4, rng.choice([12, 60, 150]), 2))
    image = np.zeros(size)
    for _ in range(rng.integers(6)):
        start, end = rng.uniform(-0.2, 1.2, (2, 2)) * size[::-1]
        y, x = np.indices(size)
        distance = np.hypot(x - start[0], (y - start[1]) * rng.choice([1, 3])) - rng.uniform(1, 60)
        line = pictures.stroke(size, start, end, rng.uniform(1, 10))
        image += rng.choice([line, distance < 0, np.abs(distance) < rng.uniform(0.5, 5)])
    image = ndimage.gaussian_filter(image, rng.choice([0, 0, 1, 3]))
    image += rng.normal(0, rng.choice([0, 0.02, 0.3]), size)
    image[1:][rng.random(size)[1:] < rng.choice([0, 0.02])] = rng.choice([1, np.nan])
    return image if rng.random() < 0.7 else np.dstack([image, image[::-1], 1 - image])


def test_any_image_gives_finite_points_and_shares_none_twice():
    rng = np.random.default_rng(0)
    for _ in range(300):
        image, features = scribble(rng), rng.choice([None, None, "edges", "strokes"])
        found = images.find_outlines(image, EVERYTHING[rng.integers(3) :], images.Viewing(features))
        assert np.isfinite([found.points, found.normals]).all()
        assert len(set(found.members)) == len(found.members)


@pytest.mark.parametrize(("kind", "least"), [("ellipse", 0.975), ("circle", 0.93), ("line", 0.70)])
def test_public_photographs(kind, least, reference_data):
    scores = [
        pictures.score(pictures.as_rows(sf.detect(kind, image), kind), labels, kind)
        for image, labels in pictures.labelled(kind, reference_data)
    ]
    assert np.mean(scores) > least


@pytest.mark.parametrize("method", ["hough", "ransac"])
def test_a_photograph_gives_its_circles_by_every_method(method):
    for seed in range(3):
        image, truth = pictures.pile(np.random.default_rng(seed))
        found = sf.detect("circle", image, method=method), sf.detect("circle", image)
        own, usual = (pictures.score(pictures.as_rows(f, "circle"), truth, "circle") for f in found)
        assert own >= usual > 0.85
        assert found[0][0].method.name == method


def test_a_methods_settings_hold_in_a_photograph():
    image = pictures.pile(np.random.default_rng(0))[0]
    found = sf.detect("circle", image, method=sf.Ransac(threshold=0.05, min_inliers=60))
    assert 0 < len(found) < len(sf.detect("circle", image))
    for one in found:
        residuals = one.residuals(found.points[one.inliers])
        assert len(residuals) == one.n_inliers >= 60
        assert np.abs(residuals).max() <= 0.0501


@pytest.mark.parametrize("method", ["auto", "lsq", "huber", "ransac", "hough"])
def test_the_threshold_is_finite_and_holds_the_inliers(method):
    fit = sf.fit("circle", MIXED, method=method)
    largest = np.abs(fit.residuals(sf.edges(MIXED).points[fit.inliers])).max()
    assert largest <= fit.threshold < 2.1
    assert sf.Fit.from_json(fit.to_json()).threshold == fit.threshold


@pytest.mark.parametrize(
    ("shape", "data"),
    [
        ("line", np.eye(60, dtype=bool)),
        ("circle", MIXED),
        ("circle", sf.edges(MIXED).points),
        ("circle", pictures.pile(np.random.default_rng(0))[0]),
    ],
)
def test_hough_fills_in_its_settings(shape, data):
    method = sf.detect(shape, data, method="hough")[0].method
    assert 0.1 < method.resolution < 20
    assert method.threshold is None or method.threshold < 3
    assert len(sf.detect(shape, data, method=method))


@pytest.mark.parametrize("side", [10, 15, 30])
@pytest.mark.parametrize("is_filled", [True, False])
@pytest.mark.parametrize("method", ["auto", "hough"])
def test_a_small_square_is_no_circle(side, is_filled, method):
    square = np.pad(np.pad(np.full((side - 2,) * 2, is_filled), 1, constant_values=True), 10)
    assert not sf.detect("circle", square, method=method)
    if side >= 15 and (method == "auto" or not is_filled):
        assert len(sf.detect("line", square, method=method)) == 4


@pytest.mark.parametrize(("noise", "quality"), [(4, 30), (2, 30), (1, 75), (1, 50), (0.3, 85)])
def test_the_blocks_of_a_jpeg_are_no_lines(noise, quality):
    y, x = np.indices((243, 325))
    smooth = 100 + x / 20 + y / 50 + np.random.default_rng(0).normal(0, noise, x.shape)
    assert not sf.detect(
        EVERYTHING, pictures.jpeg(smooth.round().astype(np.uint8), quality)[3:, 5:]
    )
    smooth += 20 * pictures.disc(x.shape, 150, 120, 50)
    found = sf.detect(EVERYTHING, pictures.jpeg(smooth.round().astype(np.uint8), quality))
    assert radii(found) == [pytest.approx(50, abs=0.5)]


@pytest.mark.parametrize(("side", "low", "high"), [(8, 0, 1), (8, 0, 255), (16, 100, 104)])
def test_a_chequerboard_is_not_taken_for_blocks(side, low, high):
    y, x = np.indices((128, 128)) // side
    board = np.where((x + y) % 2, low, high).astype(np.uint8)
    assert len(sf.edges(board)) == len(sf.edges(board / 255.0)) > 1000


@pytest.mark.parametrize("side", [8, 10, 25])
def test_a_chequerboard_gives_each_line_once_and_no_circle(side):
    y, x = np.indices((400, 400)) // side
    found = sf.detect(EVERYTHING, (x + y) % 2 * 255)
    assert [one.shape for one in found] == ["line"] * 2 * (400 // side - 1)
    assert not any(one.defect for one in found)


def test_any_image_takes_any_region_and_polarity():
    rng = np.random.default_rng(1)
    for _ in range(200):
        image = scribble(rng)
        if rng.random() < 0.2:  # large enough for a layer of soft edges, beside a sharp square
            image = ndimage.zoom(np.nan_to_num(image), (5, 5, 1)[: image.ndim], order=1)
            image[5:60, 5:60] = 3
        mask = ndimage.gaussian_filter(rng.normal(size=image.shape[:2]), 6)
        where = None if rng.random() < 0.4 else mask >= np.quantile(mask, rng.random())
        viewing = images.Viewing(where=where, polarity=rng.choice([None, None, "dark", "bright"]))
        found = images.find_outlines(image, images.SHAPES, viewing)
        assert len(set(found.members)) == len(found.members)
        assert all(np.isfinite(path).all() for _, path in found.detours)
        assert np.isfinite(found.points).all()
        edges = images.find_edges(image, viewing, None)
        assert (np.diff(edges.chain, prepend=0) <= 1).all()


def test_specks_that_touch_are_no_shapes():
    rng = np.random.default_rng(0)
    assert sum(len(sf.detect(EVERYTHING, rng.random((200, 200)) < 0.02)) for _ in range(10)) <= 1
