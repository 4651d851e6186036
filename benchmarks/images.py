"""Shapes in images, against OpenCV's EdgeDrawing and HoughCircles."""

from functools import partial

import cv2
import numpy as np
import openpyxl

import steadfit as sf
from benchmarks.timing import HEADING, Race, best_time, duration, run_race
from scenes import pictures
from scenes.pictures import as_rows, score

NOISE_IMAGES, RENDERINGS = 100, 10
WASHER_PIXEL = 0.0174  # mm
# The columns of the measuring machine's workbook.
MEASURES = {"Outer": 5, "Bore": 1, "Outer roundness": 8, "Bore roundness": 4, "Concentricity": 9}


def edge_drawing(image, kind):
    detector = cv2.ximgproc.createEdgeDrawing()
    detector.detectEdges(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    if kind == "line":
        return detector.detectLines().reshape(-1, 4).astype(float)
    found = detector.detectEllipses()
    rows = np.reshape([] if found is None else found, (-1, 6))
    axes = -np.sort(-(rows[:, 2:3] + rows[:, 3:5]))
    return np.column_stack([rows[:, :2], axes])


def hough_circles(image):
    """With the radii, the spacing and the thresholds that suit the rendered discs."""
    smooth = cv2.GaussianBlur(image, (5, 5), 1.0)
    found = cv2.HoughCircles(smooth, cv2.HOUGH_GRADIENT_ALT, 1.5, 20, None, 300, 0.8, 8, 125)
    return found.reshape(-1, 3)[:, [0, 1, 2, 2]]


def ours(image, kind):
    return as_rows(sf.detect(kind, image), kind)


def photographs(kind):
    return list(pictures.labelled(kind)) if pictures.REFERENCE_DATA.is_dir() else []


def mean_scores(scenes, kind):
    return [
        f"{np.mean([score(find(image, kind), truth, kind) for image, truth in scenes]):.3f}"
        for find in (ours, edge_drawing)
    ]


def accuracy():
    yield "Data", "Measure", "Ours", "EdgeDrawing", "Target"
    for kind, target in ("ellipse", 0.975), ("circle", 0.93), ("line", 0.70):
        if photos := photographs(kind):
            measure, rng = "recall" if kind == "line" else "F", np.random.default_rng(0)
            yield f"{kind} photographs", measure, *mean_scores(photos, kind), f"{target:g}"
            copies = [copy for photo in photos for copy in pictures.altered(*photo, kind, rng)]
            yield "altered copies of them", measure, *mean_scores(copies, kind), ""
    for name, kind, make in (
        ("circles that hide one another", "circle", pictures.pile),
        ("ellipses that hide one another", "ellipse", lambda rng: pictures.pile(rng, 0.35)),
        ("coins, balls and washers", "circle", pictures.still_life),
        ("stones on a game board", "circle", pictures.game_board),
    ):
        scenes = [make(np.random.default_rng(100 + k)) for k in range(RENDERINGS)]
        yield f"rendered {name}", "F", *mean_scores(scenes, kind), ""
    scenes = [pictures.discs(np.random.default_rng(seed)) for seed in range(3)]
    errors = [
        np.median([pictures.disc_errors(find(image, "circle"), truth) for image, truth in scenes])
        for find in (ours, edge_drawing)
    ]
    yield "rendered discs", "median error (px)", *(f"{error:.3f}" for error in errors), "0.02"
    rng = np.random.default_rng(0)
    noise = [
        pictures.photograph(np.ones((480, 640)), rng, 70, noise=rng.uniform(2, 40))
        for _ in range(NOISE_IMAGES)
    ]
    clean = np.mean([not len(sf.detect(["line", "circle", "ellipse"], image)) for image in noise])
    yield "noise images", "runs with no detection", f"{clean:.0%}", "", "95%"


def washers():
    """Backlit washers beside a coordinate measuring machine, in mm. Ours are least squares."""
    yield "Washer", *(f"{name}: {side}" for name in MEASURES for side in ("ours", "machine"))
    folder = pictures.REFERENCE_DATA / "washers"
    book = openpyxl.load_workbook(folder / "CMM_Measurements.xlsx", data_only=True)
    machine = {row[0]: row for row in book.active.values}
    for path in sorted(folder.glob("0*.bmp")):
        outer, inner = sf.detect("circle", path, pixel_size=WASHER_PIXEL)
        zones = sf.detect("circle", path, pixel_size=WASHER_PIXEL, method="minzone")
        own = [2 * outer.model.radius, 2 * inner.model.radius, *(one.form_error for one in zones)]
        own.append(2 * sf.distance(outer, inner).value)
        theirs = [machine[int(path.stem)][column] for column in MEASURES.values()]
        yield (
            path.stem,
            *(f"{value:.3f}" for pair in zip(own, theirs, strict=True) for value in pair),
        )


def chequerboards():
    yield "Pixels", "Shapes", "Found", "Time", "Target"
    for side in 1000, 2000:
        y, x = np.indices((side, side)) // 8
        board = ((x + y) % 2 * 255).astype(np.uint8)
        for shapes in "line", "circle", "line,circle,ellipse":
            count, seconds = (
                len(sf.detect(shapes, board)),
                best_time(partial(sf.detect, shapes, board)),
            )
            yield (
                f"{side} x {side}",
                shapes,
                str(count),
                duration(seconds),
                f"{0.5 * side**2 / 1e6:g} s",
            )


def photograph_race(kind, photos):
    def shortfall(results):
        pairs = zip(results, photos, strict=True)
        return 1 - np.mean([score(found, labels, kind) for found, (_, labels) in pairs])

    return Race(
        f"{len(photos)} {kind} photographs (error: 1 - score)",
        "EdgeDrawing",
        1 if kind == "ellipse" else 1.5,
        lambda: [sf.detect(kind, image) for image, _ in photos],
        lambda: [edge_drawing(image, kind) for image, _ in photos],
        lambda results: shortfall([as_rows(found, kind) for found in results]),
        shortfall,
    )


def speed():
    yield HEADING
    image, truth = pictures.discs(np.random.default_rng(0))

    def error(found):
        return np.median(pictures.disc_errors(found, truth))

    for name, peer in (
        ("HoughCircles", lambda: hough_circles(image)),
        ("EdgeDrawing", lambda: edge_drawing(image, "circle")),
    ):
        yield run_race(
            Race(
                "20 circles in a noisy 1920 x 1080 image",
                name,
                2,
                lambda: sf.detect("circle", image),
                peer,
                lambda found: error(as_rows(found, "circle")),
                error,
            )
        )
    for kind in "ellipse", "line", "circle":
        if photos := photographs(kind):
            race = photograph_race(kind, photos)
            yield run_race(race)
            yield run_race(
                race._replace(
                    work="the same, with every result read into an array",
                    ours=lambda kind=kind, photos=photos: [ours(one, kind) for one, _ in photos],
                    our_error=race.peer_error,
                )
            )


def tables():
    if pictures.REFERENCE_DATA.is_dir():
        yield "Washers beside a measuring machine", washers()
    yield "Accuracy on images", accuracy()
    yield "Speed on images", speed()
    yield "A chequerboard with cells of 8 pixels", chequerboards()
