"""Where candidates come from: flat neighbourhoods, the regions found so far, and consensus.

Every candidate is grown and then judged by `criterion`, whichever way it came.
"""

import heapq
import math
from collections.abc import Iterable, Sequence

import numpy as np

from steadfit.detection.points.criterion import BAND, assess, weigh_move
from steadfit.detection.points.fitting import distances, fit_robustly, robust_noise
from steadfit.detection.points.graph import NEIGHBOURS, Graph
from steadfit.detection.points.growth import Consensus, find_seed, grow, next_flat
from steadfit.detection.points.kinds import Kind
from steadfit.detection.points.partition import Partition, Region
from steadfit.detection.points.records import FREE, IGNORED
from steadfit.detection.points.scene import SLIMMEST
from steadfit.detection.points.support import list_members
from steadfit.detection.points.tree import Indices, KdTree
from steadfit.methods.choices import Hough
from steadfit.methods.hough import find_peak
from steadfit.search.consensus import find_consensus

MOST_GENERATIONS = 5  # a budget: flat, sphere, cylinder, cone and torus may follow one another
ROBUST_TRIALS = 12, 32  # minimal samples in a region, for a kind that is not wanted or one that is
CLOSER = 0.8  # of a region's noise, that another shape must reach on its points to be grown
NEARLY = 1.6  # the same for a simpler shape. Both allow for the 12% error of that noise
FEW_POINTS = 64  # so few cannot show that a shape is of the wrong kind
CLUTTERED = 0.75  # the share of its slab below which a flood may have missed parts of a shape
FEWEST_SCAN_LINES = 3  # that make a surface

# The consensus search looks at neighbourhoods of this many points at most, then at ever larger
# ones. The rest are budgets, for a neighbourhood and for the whole scene.
SMALLEST_NEIGHBOURHOOD, GROWTH = 64, 4
TRIALS, FEWEST_TRIALS = 8000, 12  # for each kind and size of neighbourhood: about 10 ms
SLOW_TRIAL = 16  # trials that one of a shape written in Python counts as
ESTIMATES = 32  # the most neighbourhoods in which a kind's own estimate is tried as well
SEED_POINTS = 256, 2048
LEAST_SHARES = 0.2, 0.04  # of those points, that a search is sure to find
RETRIES = 1, 3
WIDEST_BANDS = 0.03, 0.09  # over the side of the box. Clutter has contrast with the void at 0.09


def _keep_connected(partition: Partition, kind: Kind) -> None:
    """Cut a candidate of cells down to its largest connected piece, unless it is a closed curve.

    A scan line has no area of its own, so enough of them count as one piece of a surface.
    """
    candidate, members, scene = partition.candidate, partition.candidate_members, partition.scene
    graph = Graph(scene.coords[: scene.dims, members])
    pieces = graph.components(np.zeros(len(members), np.int64))
    sizes = np.bincount(pieces)
    is_kept = pieces == sizes.argmax()
    candidate.breadth = math.sqrt(graph.tree.coords[:, is_kept].var(axis=1).sum())
    if kind.span == 1 and not kind.is_flat:
        return
    if kind.span == 2:
        is_slim = graph.narrow < np.maximum(SLIMMEST * graph.long, 1.5 * candidate.noise)
        is_line = np.bincount(pieces, is_slim) > 0.7 * sizes
        if is_line[sizes.argmax()]:
            is_line &= sizes >= NEIGHBOURS
            is_kept = is_line[pieces] & (is_line.sum() >= FEWEST_SCAN_LINES)
    is_dropped = np.zeros(scene.size, bool)
    is_dropped[members[graph.tree.order[~is_kept]]] = True
    partition.states[: candidate.size][is_dropped[partition.seen[: candidate.size]]] = IGNORED
    candidate.evidence *= float(is_kept.mean())
    list_members(candidate)


def _is_covered(partition: Partition, kind: Kind) -> bool:
    """Whether the candidate has points along as much of its outline as its kind asks for."""
    least, scene = getattr(kind.family, "least_coverage", 0.0), partition.scene
    if not least:
        return True
    points = scene.coords[: scene.dims, partition.candidate_members].T * scene.frame.unit
    shape = kind.shape(partition.params[: kind.size])
    return bool(shape.measure_extent(np.ascontiguousarray(points + scene.frame.origin))[1] >= least)


def _try(
    partition: Partition, kind: Kind, seeds: Indices, by_cells: bool, generation: int
) -> Region | None:
    """Grow the candidate from these points, and accept it if that shortens the description."""
    cloud, labelling, candidate = partition.scene.cloud, partition.labelling, partition.candidate
    grow(kind.job, cloud, labelling, candidate, seeds, by_cells)
    if by_cells:
        if candidate.evidence < candidate.price + math.log(partition.scene.size) + kind.dof:
            return None
        _keep_connected(partition, kind)
    is_paying = assess(kind.job, cloud, candidate) and weigh_move(cloud, labelling, candidate)
    if is_paying and _is_covered(partition, kind):
        return partition.accept(kind, by_cells, generation)
    return None


def grow_flats(partition: Partition, kind: Kind) -> list[Region]:
    """Cover what can be covered with flat regions, from the flattest neighbourhoods on."""
    scene, regions = partition.scene, []
    seeds, is_tried, place = scene.flattest_first(), np.zeros(scene.size, bool), -1
    partition.start(kind)
    views = kind.job, scene.cloud, partition.labelling, partition.candidate
    while (place := next_flat(*views, seeds, is_tried, place + 1)) >= 0:
        regions.append(partition.accept(kind, False, 0))
    return regions


def _challenge(partition: Partition, region: Region, kinds: Sequence[Kind]) -> list[Region]:
    """Try each kind of shape on a region's points, and return the regions that come of it."""
    scene, own, members = partition.scene, region.kind, partition.members(region)
    if len(members) < own.dof + 3:
        return []
    generation, floor = region.generation + 1, scene.floor.item(members[0])
    noise = max(robust_noise(own.job, scene.cloud, members, region.params), floor)
    may_be_wrong = noise > floor and (region.correlated > 0 or len(members) < FEW_POINTS)
    by_cells = region.by_cells or own.span == 1 or region.share < CLUTTERED
    made = []
    for kind in kinds:
        is_simpler = kind.dof < own.dof
        is_worth_trying = is_simpler or may_be_wrong or (kind is own and noise > floor)
        if kind.span != own.span or kind.votes_by_pairs or not is_worth_trying:
            continue
        if len(members) < kind.dof + 3:
            break
        params, trials = partition.start(kind), ROBUST_TRIALS[kind.is_wanted]
        trials //= 1 if kind.family.is_compiled else ROBUST_TRIALS[0]
        found = fit_robustly(kind.job, scene.cloud, members, trials, kind.is_wanted or kind.is_flat, params)
        if max(found, floor) < (NEARLY if is_simpler else CLOSER) * noise:
            partition.candidate.noise = found
            if new := _try(partition, kind, members, by_cells, generation):
                made.append(new)
                noise = max(found, floor) if not is_simpler else noise
    if made:
        return made + [region] * (partition.count(region) > 0)
    if region.generation == 0 and (by_cells != region.by_cells or region.correlated > 0):
        # Its own shape may reach farther now that its noise is free to grow, or by cells.
        partition.start(own)[:] = region.params
        partition.candidate.noise = partition.noise(region)
        if new := _try(partition, own, members, by_cells, generation):
            return [new]
    return []


def challenge(partition: Partition, regions: Iterable[Region], kinds: Sequence[Kind]) -> None:
    """Challenge these regions, largest first, and those that replace them."""
    queue = [(-partition.count(region), region.label) for region in regions]
    heapq.heapify(queue)
    while queue:
        region = partition.regions[heapq.heappop(queue)[1]]
        if partition.count(region) and region.generation < MOST_GENERATIONS:
            for new in _challenge(partition, region, kinds):
                new.generation += new is region
                heapq.heappush(queue, (-partition.count(new), new.label))


def _open_points(partition: Partition, kind: Kind, takes_simpler: bool) -> Indices:
    """The free points and, if asked, those of regions that are simpler than this kind."""
    is_simpler = [takes_simpler and region.kind.dof < kind.dof for region in partition.regions]
    return np.flatnonzero(np.array([*is_simpler, True])[partition.labels])


def _search_neighbourhoods(
    partition: Partition, kind: Kind, kinds: Sequence[Kind], groups: list[Indices], widest: float
) -> None:
    scene, is_whole = partition.scene, len(groups) == 1
    trials = max(TRIALS // len(groups), FEWEST_TRIALS) // (1 if kind.family.is_compiled else SLOW_TRIAL)
    terms = Consensus(
        search=find_peak if isinstance(kind.task.method, Hough) or kind.votes_by_pairs else find_consensus,
        widest=widest,
        most_points=SEED_POINTS[is_whole],
        trials=min(trials, getattr(kind.task.method, "max_trials", None) or trials),
        least_share=LEAST_SHARES[is_whole],
        uses_estimate=kind.is_flat or len(groups) <= ESTIMATES,
    )
    is_open, before = np.ones(scene.size, bool), partition.labels.copy()
    for numbers in groups:
        failures = 0
        while failures < RETRIES[is_whole]:
            labels = partition.labels[numbers]
            numbers = numbers[is_open[numbers] & ((labels == before[numbers]) | (labels == FREE))]
            params = partition.start(kind)
            if not find_seed(kind.job, scene.cloud, terms, numbers, partition.candidate):
                break
            residuals = np.empty(len(numbers))
            distances(kind.job, scene.coords[: scene.dims].take(numbers, 1), params, residuals)
            first_band = numbers[np.abs(residuals) <= BAND * partition.candidate.noise]
            region = _try(partition, kind, numbers, True, 0)
            is_open[first_band] = is_open[partition.candidate_members] = False
            failures += region is None or not len(first_band)
            challenge(partition, [region] if region else [], kinds)


def search_by_consensus(partition: Partition, kinds: Sequence[Kind], takes_simpler: bool) -> None:
    """Look for the wanted shapes in neighbourhoods of every size, up to the whole scene."""
    scene, size = partition.scene, SMALLEST_NEIGHBOURHOOD
    waiting = [kind for kind in kinds if kind.is_wanted]
    waiting = [kind for kind in waiting if not takes_simpler or (kind.span == 1 and not kind.is_flat)]
    while waiting:
        for kind in list(waiting):
            pool = _open_points(partition, kind, takes_simpler)
            tree = KdTree.of(scene.coords[: scene.dims, pool], size)
            # The fullest first, since they are the likeliest to hold a large shape.
            leaves = sorted(tree.leaves().tolist(), key=lambda leaf: leaf[0] - leaf[1])
            groups = [pool[tree.order[start:stop]] for start, stop in leaves]
            for widest in WIDEST_BANDS[: 1 + (len(pool) <= size)]:
                _search_neighbourhoods(partition, kind, kinds, groups, widest)
            if len(pool) <= size:
                waiting.remove(kind)
        size *= GROWTH
