"""Gymnasium environments.

`import testbed` registers them without importing Gymnasium, which would double the time of every quick command and is
not installed on a board. If Gymnasium is imported later, they are registered then.
"""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _register(gymnasium: ModuleType) -> None:
    gymnasium.register("testbed/Chase-v0", "testbed.envs.chase:ChaseEnv")
    gymnasium.register(
        "testbed/Follow-v0",
        "testbed.envs.surrogate.follow:FollowEnv",
        vector_entry_point="testbed.envs.surrogate.follow:FollowVectorEnv",
    )


class _AfterImport:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == "gymnasium" else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            spec.loader.exec_module = execute_and_register
        return spec


def register_with_gymnasium() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterImport())
