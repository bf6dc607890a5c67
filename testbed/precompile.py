"""Fills the caches of machine code, shaders and textures, so that no later command waits for them."""

import gc
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.batch.worker import Limits, Watchdog, Worker

# Between them they call every compiled function that a shipped scenario does. Each row starts with what the other
# needs last, or not at all.
FOLLOW = "testbed/Follow-v0"
SHARES = ("night_chase", "storm", "forest_trail"), (FOLLOW, "gentle_slope")
BRIEFLY = {"duration_s": 0.5, "camera.fps": 4, "autopilot.link": "direct"}
NO_LIMITS = Limits(math.inf, math.inf)


def precompile() -> None:
    """In two processes, since one compiles on a single core."""
    with ThreadPoolExecutor(len(SHARES)) as threads, ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker("testbed.loop.run"))) for _ in SHARES]
        list(threads.map(lambda worker, names: worker.call(partial(_fly, names), NO_LIMITS), workers, SHARES))


def _fly(names: tuple[str, ...], _: Watchdog) -> None:
    import gymnasium

    from testbed.loop.run import run_scenario
    from testbed.scenario.loading import load_scenario

    gc.disable()  # the compiler makes millions of objects, and this process ends soon
    for name in names:
        if name == FOLLOW:
            with closing(gymnasium.make_vec(FOLLOW, 1, courses=1)) as envs:
                envs.reset(seed=0)
                envs.step(envs.action_space.sample())
        else:
            with TemporaryDirectory() as folder:
                run_scenario(load_scenario(name, tracker="truth", settings=BRIEFLY), Path(folder), video=False)
