"""A headless OpenGL context, and shader programs from the files beside this one."""

import os
import sys
from importlib.resources import files

import moderngl

from testbed.core.errors import CouldNotFinishError
from testbed.core.forks import forks

INSTALL_OPENGL = "sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri libegl-mesa0"
THREADS = "LP_NUM_THREADS"  # of Mesa's CPU driver
_threads = "0"


def draw_on_threads() -> None:
    """For a process that will not fork, before it draws. Any other draws on one thread, whatever is set."""
    global _threads
    _threads = os.environ.get(THREADS, str(min(os.cpu_count() or 1, 4)))


def open_context() -> moderngl.Context:
    if forks.opengl_is_dead:
        raise CouldNotFinishError(
            "This process was forked after its parent had used OpenGL on a GPU or on threads, so drawing would hang. "
            "Start it afresh: vector_kwargs={'context': 'spawn'} in Gymnasium, or start_method='spawn' in SB3."
        )
    theirs, os.environ[THREADS] = os.environ.get(THREADS), _threads
    try:
        backend = {"backend": "egl"} if sys.platform == "linux" else {}
        context = moderngl.create_context(standalone=True, require=330, **backend)  # type: ignore[arg-type]
    except Exception as error:
        raise CouldNotFinishError(
            f"Headless OpenGL 3.3 is not available ({error}). On Debian or Ubuntu, run: {INSTALL_OPENGL}"
        ) from error
    finally:
        os.environ.pop(THREADS) if theirs is None else os.environ.update({THREADS: theirs})
    forks.opengl_would_die |= not context.info["GL_RENDERER"].startswith(("llvmpipe", "softpipe"))  # on a GPU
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
