"""Workers on a Ray cluster. Jobs and the user's files go out through Ray, and run folders come back through it."""

import logging
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from testbed.batch.pool import UnfitError
from testbed.batch.suite.job import Job
from testbed.batch.suite.local import LocalWorker
from testbed.batch.suite.own_network import INSIDE
from testbed.batch.suite.user_files import MODELS, moved
from testbed.batch.worker import LostError
from testbed.core.errors import CouldNotFinishError
from testbed.core.offline import OPT_OUTS
from testbed.reports.suite_record import Result

OBJECT_STORE_BYTES = 1_000_000_000  # it holds a few runs. Ray would take a third of all memory
NAMING_PATHS = ("scenario.yaml", "run.json", "report.html")


@contextmanager
def open_cluster(address: str, jobs: int | None, files: Path) -> Iterator[list["RayWorker"]]:
    """A worker for each of the cluster's cores, unless `jobs` says how many. Ray gives each node a copy of `files`."""
    with ExitStack() as stack:
        local = _local_settings(stack, jobs) if address == "local" else {}
        try:
            import ray

            _knock(address)
            environment = {"working_dir": str(files), "env_vars": OPT_OUTS}
            ray.init(address, runtime_env=environment, logging_level=logging.ERROR, log_to_driver=False, **local)
        except ImportError as error:
            raise CouldNotFinishError(f"--ray needs the extra 'cluster': {error}") from error
        except (OSError, RuntimeError, ValueError) as error:
            raise CouldNotFinishError(f"Cannot use Ray at {address}: {error}") from error
        stack.callback(ray.shutdown)
        yield [RayWorker() for _ in range(jobs or max(1, int(ray.cluster_resources().get("CPU", 0))))]


def _local_settings(stack: ExitStack, jobs: int | None) -> dict[str, Any]:
    if not os.environ.get(INSIDE):
        raise CouldNotFinishError("A local Ray needs a network of its own: call enter_own_network first.")
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # or Ray looks for an outward address, on Linux too
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - Ray's 15 starves a run beside any other busy process
    return {
        "num_cpus": jobs or len(os.sched_getaffinity(0)),
        "include_dashboard": False,
        "object_store_memory": OBJECT_STORE_BYTES,
        # Its own choice of folder, which holds sockets, is open to every user.
        "_temp_dir": stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)),
    }


def _knock(address: str) -> None:
    """Ray would go on trying a wrong address for many minutes."""
    if address not in ("local", "auto"):
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if not port.isdigit() or int(port) > 65535:
            raise ValueError("the address should be local, auto, HOST:PORT or ray://HOST:PORT.")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


class Node:
    """Runs on the cluster, in a process of Ray's."""

    def __init__(self, working_folder: Path, home: Path, models: Path | None) -> None:
        """The paths are those of the suite's machine. Ray starts this process in its copy of the user's files."""
        self._root, self._home, self._worker = Path.cwd(), home, LocalWorker()
        os.chdir(f"{self._root}{working_folder}")
        if models and Path(f"{self._root}{models}").is_dir():
            os.environ[MODELS] = f"{self._root}{models}"

    def machine(self) -> str:
        return self._worker.machine

    def fly(self, job: Job) -> tuple[Result, dict[str, bytes]] | LostError | UnfitError:
        job = moved(job, self._root, self._home)
        with tempfile.TemporaryDirectory(prefix="testbed-suite-") as scratch:
            folder = Path(scratch) / "run"
            try:
                result = self._worker.fly(job, folder, lambda _: None)
            except (LostError, UnfitError) as error:
                return error
            contents = {path.name: path.read_bytes() for path in folder.iterdir()}
        for name in contents.keys() & NAMING_PATHS:
            contents[name] = contents[name].replace(bytes(self._root), b"")
        result.cause = result.cause.replace(str(self._root), "")
        return result, contents

    def close(self) -> None:
        self._worker.close()


class RayWorker:
    """When its process or machine is lost, it asks the cluster for another."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._hire()

    def _hire(self) -> None:
        import ray

        remote: Any = ray.remote(Node)
        models = os.environ.get(MODELS) and Path(os.environ[MODELS]).expanduser().absolute()
        # A second thread lets `close` through while a run is in flight.
        self._node = remote.options(num_cpus=1, max_concurrency=2).remote(Path.cwd(), Path.home(), models)
        self._greeting: Any = None
        self.machine = ""

    def ready(self) -> bool:
        """It asks every time, or an idle worker on a dead machine would use up a run's attempts."""
        import ray

        if self._greeting is None:
            self._greeting = self._node.machine.remote()
        if ray.wait([self._greeting], timeout=0.5)[0]:
            greeting, self._greeting = self._greeting, None
            with suppress(LostError):
                self.machine = self._get(greeting)
                return True
        return False

    def _get(self, answer: Any) -> Any:
        import ray

        try:
            return ray.get(answer)
        except ray.exceptions.RayError as error:
            last_words = str(error).strip().splitlines()[-1]
            if isinstance(error, ray.exceptions.RayTaskError) or getattr(error, "actor_init_failed", False):
                raise CouldNotFinishError(
                    f"A Ray worker failed: {last_words} Every node needs the same uav-testbed as this machine."
                ) from error
            if not self.closed.is_set():
                ray.kill(self._node)  # it may only be out of reach, and would keep its core
                self._hire()
            raise LostError("its Ray worker died") from error

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> Result:
        if isinstance(answer := self._get(self._node.fly.remote(job)), Exception):
            raise answer
        result, contents = answer
        folder.mkdir()
        for name, content in contents.items():
            (folder / Path(name).name).write_bytes(content)
        return result

    def close(self) -> None:
        import ray

        if not self.closed.is_set():
            self.closed.set()
            if self.machine:
                ray.wait([self._node.close.remote()], timeout=10)
            ray.kill(self._node)
