"""Our server, on a thread of the test's process, so that a test can replace its calls to play a faulty AirSim."""

import asyncio
import json
import threading
from contextlib import ExitStack, closing, suppress

import pytest

from testbed.airsim.client import Client
from testbed.airsim.server.api import VEHICLE_NAME, handlers
from testbed.airsim.server.cameras import Cameras
from testbed.airsim.server.rpc import RpcServer
from testbed.airsim.server.simulator import Simulator
from testbed.scenario.loading import load_scenario

SMALL = {"camera.width": 160, "camera.height": 120, "duration_s": 2, "world.traffic": 2, "world.size_m": 250}


class Served:
    def __init__(self, name, dialect, settings):
        self.name, self.settings = name, SMALL | settings
        self._ready, self._stack = threading.Event(), ExitStack()
        self.simulator = Simulator(load_scenario(name, settings=self.settings), clock_speed=25)
        self._cameras = Cameras(self.simulator, dialect)
        self.handlers = dict(handlers(self.simulator, self._cameras, dialect))
        self._rpc = RpcServer(self.handlers, dialect, VEHICLE_NAME, self.simulator.catch_up)
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self._thread.start()
        assert self._ready.wait(120)

    async def _serve(self):
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        server = await asyncio.start_server(self._rpc.serve_client, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        self._ready.set()
        with closing(server), closing(self._cameras), suppress(asyncio.CancelledError):
            await self.simulator.keep_time()

    def client(self):
        return self._stack.enter_context(closing(Client("127.0.0.1", self.port, 120)))

    def link(self, changes=None):
        link = {"renderer.backend": "airsim", "renderer.airsim.port": self.port, "renderer.airsim.timeout_s": 120}
        return self.settings | link | (changes or {})

    def scenario(self, changes=None, name=None):
        return load_scenario(name or self.name, settings=self.link(changes))

    def wrap(self, method, wrapper):
        """`wrapper` gets the real handler, and then the call's arguments."""
        real = self.handlers[method]
        self.handlers[method] = lambda *given: wrapper(real, *given)

    def pose_as_unreal(self, settings=None):
        """The back end then cannot tell it from a user's AirSim."""
        self.client().call("simLoadLevel", self.simulator.level.replace("chase", "empty"))
        self.handlers["getSettingsString"] = lambda: json.dumps(settings or {"SimMode": "ComputerVision"})
        self.client().call("testbedDrawMargin", True)  # as settings.json would
        del self.handlers["simLoadLevel"], self.handlers["testbedDrawMargin"]
        return self

    def close(self):
        self._stack.close()
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(60)
        self.simulator.vehicle.close()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda name="day_chase", dialect="airsim", settings=None: stack.enter_context(
            closing(Served(name, dialect, settings or {}))
        )


@pytest.fixture
def unreal(serve):
    """A stand-in for a user's own level by day, with waypoints to follow."""
    return serve("airsim_fast_motion", settings={"world.traffic": 0}).pose_as_unreal()
