"""A headless OpenGL context, and shader programs from the files beside this one."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import moderngl

from testbed.core.errors import CouldNotFinishError

INSTALL_OPENGL = "sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri libegl-mesa0"
THREADS = "LP_NUM_THREADS"  # of Mesa's CPU driver


@dataclass
class _Driver:
    """A driver starts once in a process, and its threads and its hold on a GPU do not survive a fork."""

    threads: str = "0"
    survives_a_fork: bool = True
    is_dead: bool = False

    def before_fork(self) -> None:
        """Another library may have started it, with threads."""
        with suppress(OSError):  # a thread may end meanwhile
            if any(name.read_bytes().startswith(b"llvmpipe-") for name in Path("/proc/self/task").glob("*/comm")):
                self.survives_a_fork = False

    def after_fork(self) -> None:
        self.is_dead = not self.survives_a_fork


_driver = _Driver()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_driver.before_fork, after_in_child=_driver.after_fork)


def draw_on_threads() -> None:
    """For a process that will not fork, before it draws. Any other draws on one thread, whatever is set."""
    _driver.threads = os.environ.get(THREADS, str(min(os.cpu_count() or 1, 4)))


def open_context() -> moderngl.Context:
    if _driver.is_dead:
        raise CouldNotFinishError(
            "This process was forked after its parent had used OpenGL on a GPU or on threads, so drawing would hang. "
            "Start it afresh: vector_kwargs={'context': 'spawn'} in Gymnasium, or start_method='spawn' in SB3."
        )
    theirs, os.environ[THREADS] = os.environ.get(THREADS), _driver.threads
    try:
        backend = {"backend": "egl"} if sys.platform == "linux" else {}
        context = moderngl.create_context(standalone=True, require=330, **backend)  # type: ignore[arg-type]
    except Exception as error:
        raise CouldNotFinishError(
            f"Headless OpenGL 3.3 is not available ({error}). On Debian or Ubuntu, run: {INSTALL_OPENGL}"
        ) from error
    finally:
        os.environ.pop(THREADS) if theirs is None else os.environ.update({THREADS: theirs})
    _driver.survives_a_fork &= context.info["GL_RENDERER"].startswith(("llvmpipe", "softpipe"))
    return context


def program(context: moderngl.Context, *names: str, **defines: float) -> moderngl.Program:
    """From those files, joined. Each holds both stages, under VERTEX and FRAGMENT."""
    folder = files("testbed.render") / "shaders"
    source = "\n".join((folder / f"{name}.glsl").read_text(encoding="utf-8") for name in ("common", *names))
    header = "#version 330\n" + "".join(f"#define {key} {value + 0}\n" for key, value in defines.items())
    return context.program(
        vertex_shader=f"{header}#define VERTEX\n{source}", fragment_shader=f"{header}#define FRAGMENT\n{source}"
    )


def set_uniforms(shader: moderngl.Program, **values: object) -> None:
    """The compiler drops uniforms that a variant does not use, so those are skipped."""
    for name, value in values.items():
        if isinstance(uniform := shader.get(name, None), moderngl.Uniform):
            if isinstance(value, bytes):
                uniform.write(value)
            else:
                uniform.value = value
