"""Share a stage's independent parts among threads. No result depends on how they are shared."""

from collections.abc import Callable

import numpy as np

from steadfit.images.scene import Scene
from steadfit.jit import Vec, call_python, inline, kernel
from steadfit.jit.intrinsics import take_ticket
from steadfit.runtime.threads import in_threads

PARTS_PER_THREAD = 4  # so that a thread that starts late still finds some
LEAST_PART = 40_000  # nanoseconds of work: a thread's parts then outlast the time to wake it


@kernel
def count_parts(scene: Scene, nanoseconds: float) -> int:
    """Into how many parts to cut a stage that takes about this long on one thread."""
    parts = min(int(nanoseconds / LEAST_PART), PARTS_PER_THREAD * scene.threads)
    return parts if scene.threads > 1 and parts >= 2 * PARTS_PER_THREAD else 1


@kernel
def share_out(scene: Scene, work: Callable[[Scene, int], None], parts: int) -> None:
    """Call `work(scene, part)` for each part. It may not allocate from the scene's arena."""
    scene.work, scene.parts = work, parts
    if parts == 1:
        work(scene, 0)
    else:
        call_python(scene.run_on_threads)


@inline
def chains_of(scene: Scene, part: int) -> tuple[int, int]:
    """The range of chains that falls to one part."""
    chains = scene.chain_ends.size
    return chains * part // scene.parts, chains * (part + 1) // scene.parts


@kernel
def _work(scene: Scene, counter: Vec) -> None:
    while True:
        part = take_ticket(counter)
        if part >= scene.parts:
            return
        scene.work(scene, part)


def new_scene() -> Scene:
    """An empty scene, which can call on other threads."""
    scene = Scene()

    def run() -> None:
        counter, threads = np.zeros(1), scene.parts // PARTS_PER_THREAD
        in_threads(lambda: _work(scene, counter), threads)

    scene.run_on_threads = run
    return scene
