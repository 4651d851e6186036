"""Rendered images with a known answer, and the scores of shapes found in photographs."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage, optimize

from scenes.reference import REFERENCE_DATA

FINE = 8  # samples along each side of a pixel


def render(size, inside, box=None):
    """The share of each pixel of a (height, width) image where `inside(x, y)` holds."""
    left, top, right, bottom = np.clip(box or (0, 0, *size[::-1]), 0, size[::-1] * 2).astype(int)
    x = (np.arange(left * FINE, right * FINE) + 0.5) / FINE - 0.5
    y = (np.arange(top * FINE, bottom * FINE) + 0.5) / FINE - 0.5
    fine = np.broadcast_to(inside(x, y[:, None]), (len(y), len(x)))
    image = np.zeros(size)
    image[top:bottom, left:right] = fine.reshape(bottom - top, FINE, -1, FINE).mean(axis=(1, 3))
    return image


def disc(size, x0, y0, radius):
    box = x0 - radius - 2, y0 - radius - 2, x0 + radius + 3, y0 + radius + 3
    return render(size, lambda x, y: (x - x0) ** 2 + (y - y0) ** 2 < radius**2, box)


def ring(size, x0, y0, radius, width):
    return disc(size, x0, y0, radius + width / 2) - disc(size, x0, y0, radius - width / 2)


def oval(size, x0, y0, a, b, angle):
    def inside(x, y):
        z = (x - x0 + 1j * (y - y0)) * np.exp(-1j * angle)
        return np.hypot(z.real / a, z.imag / b) < 1

    return render(size, inside, (x0 - a - 2, y0 - a - 2, x0 + a + 3, y0 + a + 3))


def stroke(size, start, end, width):
    """A soft line with round ends."""
    y, x = np.indices(size)
    z, along = x + 1j * y - complex(*start), complex(*end) - complex(*start)
    distance = np.abs(z - along * (z / along).real.clip(0, 1))
    return np.clip(0.5 + width / 2 - distance, 0, 1)


def as_rows(found, kind):
    """Detections, in the form of the labels."""
    if kind == "line":
        return np.reshape([[*fit.extent.start, *fit.extent.end] for fit in found], (-1, 4))
    models = [fit.model for fit in found]
    rows = [[*m.center, *(m.axes if kind == "ellipse" else [m.radius] * 2)] for m in models]
    return np.reshape(rows, (-1, 4))


def jpeg(image, quality):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "JPEG", quality=quality)
    return np.array(Image.open(stream))


def photograph(cover, rng, contrast=140, blur=1.0, noise=6.0):
    """What a camera makes of a rendering."""
    grey = 60 + contrast * ndimage.gaussian_filter(cover, blur) + rng.normal(0, noise, cover.shape)
    return grey.round().clip(0, 255).astype(np.uint8)


def discs(rng, count=20, size=(1080, 1920)):
    """An image of separate discs of radius 10 to 120, and their x, y and radius."""
    truth = np.empty((0, 3))
    while len(truth) < count:
        radius = rng.uniform(10, 120)
        center = rng.uniform(radius + 8, np.array(size[::-1]) - radius - 8)
        if (np.hypot(*(truth[:, :2] - center).T) > truth[:, 2] + radius + 10).all():
            truth = np.vstack([truth, [*center, radius]])
    return photograph(sum(disc(size, *row) for row in truth), rng), truth


def labelled(kind, folder=REFERENCE_DATA):
    """Each photograph of a set with its labels: x, y and two semi-axes, or a segment's ends."""
    for path in sorted((folder / f"{kind}_photos").glob("*.??g")):
        image = np.array(Image.open(path).convert("L" if kind == "ellipse" else "RGB"))
        if kind == "line":
            labels = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)[:, :4] - 1
        elif kind == "circle":
            labels = np.loadtxt(path.with_suffix(".txt"), skiprows=1)[:, [0, 1, 2, 2]]
        else:
            rows = np.loadtxt(path.with_suffix(".txt"), delimiter=",")
            labels = np.column_stack([rows[:, :2] - 0.5, -np.sort(-rows[:, 2:4])])
        yield image, labels


def f_score(found, labels, pixels):
    """Match one to one, with centre and axes within so many pixels or 10% of the minor axis."""
    difference = np.abs(np.reshape(found, (-1, 1, 4)) - labels)
    error = np.maximum(np.hypot(difference[..., 0], difference[..., 1]), difference[..., 2:].max(2))
    is_match = error <= np.maximum(pixels, 0.1 * labels[:, 3])
    matches = is_match[optimize.linear_sum_assignment(is_match, maximize=True)].sum()
    return 2 * matches / (len(found) + len(labels))


def recall(found, labels):
    """The share of labelled length within 2 px and 5 degrees of the longest segments found.

    They are taken up to 1.5 times the labelled length.
    """
    lengths = np.hypot(*(found[:, 2:] - found[:, :2]).T)
    wanted = np.hypot(*(labels[:, 2:] - labels[:, :2]).T)
    order = np.argsort(-lengths)
    order = order[np.cumsum(lengths[order]) <= 1.5 * wanted.sum()]
    starts, lengths = found[order, :2], lengths[order]
    directions, covered = (found[order, 2:] - starts) / lengths[:, None], 0.0
    for label, length in zip(labels, wanted, strict=True):
        near = np.abs(directions @ (label[2:] - label[:2])) > length * np.cos(np.radians(5))
        offsets = np.linspace(label[:2], label[2:], int(length) + 2)[:, None] - starts[near]
        along = (offsets * directions[near]).sum(2).clip(0, lengths[near])
        distances = np.linalg.norm(offsets - along[..., None] * directions[near], axis=2)
        covered += length * (distances <= 2).any(1).mean()
    return covered / wanted.sum()


def score(found, labels, kind):
    if kind == "line":
        return recall(found, labels)
    return f_score(found, labels, 2 if kind == "ellipse" else 3)


def disc_errors(found, truth):
    """For each disc, the worst of the x, y and radius errors of the nearest circle found."""
    return np.abs(np.reshape(found, (-1, 1, 4))[..., :3] - truth).max(2).min(0, initial=np.inf)


def pile(rng, flatness=1.0, count=12, size=(300, 400)):
    """Shaded ovals that partly hide one another, on a mottled ground ruled with lines.

    Returns the image, and x, y and the semi-axes of each. All show at least 40% of their outline.
    """
    y, x = np.indices(size)
    mottle = ndimage.gaussian_filter(rng.normal(size=(2, *size)), (0, 1.5, 1.5)) * 5
    image = 130 + 6 * mottle[0] - 50.0 * ((x % 47 == 9) | ((y + x // 9) % 53 == 9))
    truth, seen, phases = [], [], np.exp(2j * np.pi * np.arange(90) / 90)
    while len(truth) < count:
        a, turn = rng.uniform(12, 55), np.exp(1j * rng.uniform(0, np.pi))
        b, center = a * rng.uniform(flatness, 1), rng.uniform(a, np.array(size[::-1]) - a) @ (1, 1j)

        def radius(z, a=a, b=b, turn=turn, center=center):
            return np.hypot(((z - center) / turn).real / a, ((z - center) / turn).imag / b)

        left = [outline[radius(outline) > 1 + 2 / b] for outline in seen]
        if any(len(outline) < 0.4 * len(phases) for outline in left):
            continue
        seen = [*left, center + turn * (a * phases.real + 1j * b * phases.imag)]
        truth.append([center.real, center.imag, a, b])
        cover = np.clip(0.5 + b * (1 - radius(x + 1j * y)), 0, 1)
        light = np.exp(-((radius(x + 1j * y + 0.3 * b * (1 + 1j)) / 0.9) ** 2))
        level = rng.choice([rng.uniform(10, 80), rng.uniform(170, 215)])
        image += cover * (level + 40 * light + 3 * mottle[1] - image)
    return photograph((image - 60) / 140, rng, blur=0.7, noise=2.0), np.array(truth)


def still_life(rng, size=(256, 256)):
    """A small JPEG of coins, balls and washers that touch, overlap and cast soft shadows.

    Returns the image, and x, y and twice over the radius of each outline. All show at least half.
    """
    y, x = np.indices(size)
    z, phases = x + 1j * y, np.exp(2j * np.pi * np.arange(90) / 90)

    def texture(grain):
        values = ndimage.gaussian_filter(rng.normal(size=size), grain)
        return values / values.std()

    ground, largest = rng.uniform(60, 210), rng.uniform(16, 60)
    image = ground + rng.uniform(0, 8) * texture(rng.uniform(1, 4)) + 10 * texture(40)
    image -= rng.choice([0, 0, 50]) * ((x % 23 == 9) | (y % 23 == 9))
    shadow, relief = rng.uniform(0, 0.15) * rng.choice(phases), texture(1.3)
    truth, seen = [], []
    for _ in range(int(400 / largest)):
        radius = largest * rng.uniform(0.6, 1)
        center = rng.uniform(0.7 * radius, np.array(size[::-1]) - 0.7 * radius) @ (1, 1j)
        left = [outline[np.abs(outline - center) > radius + 2] for outline in seen]
        if any(len(outline) < 0.55 * len(phases) for outline in left):
            continue
        kind, distance = rng.choice(["coin", "ball", "washer"]), np.abs(z - center)
        cover, radii = np.clip(0.5 + radius - distance, 0, 1), [radius]
        level = rng.choice([v for v in range(20, 240, 10) if abs(v - ground) > 30])
        face = level + rng.uniform(2, 12) * relief * (distance < radius - 2) * (kind == "coin")
        if kind == "ball":
            lit = np.abs(z - center + 0.4 * radius * shadow / abs(shadow)) / radius
            face = level * (1.15 - 0.35 * lit) + 70 * np.exp(-((lit / 0.2) ** 2))
        if kind == "washer":
            radii.append(radius * rng.uniform(0.4, 0.85))
            inner = rng.uniform(25, 70) * (1 if level < 128 else -1)
            face = face + inner * np.clip(0.5 + radii[1] - distance, 0, 1)
        cast = np.clip(0.5 + radius - np.abs(z - center - shadow * radius), 0, 1)
        image *= 1 - 0.35 * ndimage.gaussian_filter(cast, 0.5 + 0.3 * abs(shadow) * radius)
        image += cover * (face - image)
        seen = left + [center + one * phases for one in radii]
        truth += [[center.real, center.imag, one, one] for one in radii]
    photo = photograph((image - 60) / 140, rng, blur=rng.uniform(0.5, 1.1), noise=rng.uniform(1, 4))
    return jpeg(photo, int(rng.uniform(60, 95))), np.array(truth)


def game_board(rng, size=(260, 300)):
    """A JPEG of glossy black and white stones, side by side on the lines of a wooden board.

    Returns the image, and x, y and twice over the radius of each stone.
    """
    y, x = np.indices(size)
    z, pitch, truth = x + 1j * y, rng.uniform(16, 34), []
    image = (215, 170, 95) + 25 * ndimage.gaussian_filter(rng.normal(size=size), (8, 0.8))[
        ..., None
    ]
    ruled = np.minimum(*(np.abs((v + pitch / 2) % pitch - pitch / 2) for v in (x, y)))
    image *= 1 - 0.7 * np.clip(1.1 - ruled, 0, 1)[..., None]
    radius = 0.48 * pitch
    for column, row in np.ndindex(int(size[1] / pitch) - 1, int(size[0] / pitch) - 1):
        if rng.random() > 0.45:
            continue
        center = pitch * complex(column + 1, row + 1) + 0.3 * complex(*rng.normal(size=2))
        cast = np.abs(z - center - 0.15 * radius * (1 + 1j))
        image *= 1 - 0.35 * np.clip((radius + 1 - cast) / 3, 0, 1)[..., None]
        lit = np.abs(z - center + 0.35 * radius * (1 + 1j)) / radius
        is_black = rng.random() < 0.5
        face = 20 + 110 * np.exp(-((lit / 0.45) ** 2)) if is_black else 250 - 50 * lit**1.5
        cover = np.clip(0.5 + radius - np.abs(z - center), 0, 1)
        image += cover[..., None] * (face[..., None] - image)
        truth.append([center.real, center.imag, radius, radius])
    image = ndimage.gaussian_filter(image, (0.6, 0.6, 0)) + rng.normal(0, 1.5, image.shape)
    return jpeg(image.round().clip(0, 255).astype(np.uint8), 80), np.array(truth)


def altered(image, labels, kind, rng):
    """Copies of a photograph with their labels: grey, noisy, compressed, smaller and larger."""
    yield np.array(Image.fromarray(image).convert("L")), labels
    noise = rng.normal(0, 3, image.shape[:2] + (1,) * (image.ndim - 2))
    yield (image + noise).round().clip(0, 255).astype(np.uint8), labels
    yield jpeg(image, 70), labels
    for zoom in 0.8, 1.2:
        size = np.round(zoom * np.array(image.shape[1::-1])).astype(int)
        shift = (0.5, 0.5, 0.5, 0.5) if kind == "line" else (0.5, 0.5, 0, 0)
        moved = (labels + shift) * np.tile(size / image.shape[1::-1], 2) - shift
        yield np.array(Image.fromarray(image).resize(tuple(size), Image.LANCZOS)), moved


def box(size, x0, y0, length, width, angle):
    def inside(x, y):
        z = (x - x0 + 1j * (y - y0)) * np.exp(-1j * angle)
        return (np.abs(z.real) < length / 2) & (np.abs(z.imag) < width / 2)

    reach = np.hypot(length, width) / 2 + 3
    return render(size, inside, (x0 - reach, y0 - reach, x0 + reach, y0 + reach))


def backlit(cover, rng, blur=1.0):
    """What a gauging camera makes of a part: a dark, noisy silhouette on a saturated ground."""
    grey = 265 - 250 * ndimage.gaussian_filter(cover, blur) + rng.normal(0, 1.5, cover.shape)
    return grey.round().clip(0, 255).astype(np.uint8)
