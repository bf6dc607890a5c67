"""A headless OpenGL context, and shader programs from the files beside this one."""

import os
import sys
from importlib.resources import files

import moderngl

from testbed.core.errors import CouldNotFinishError

INSTALL_OPENGL = "sudo apt-get install -y libegl1 libgl1 libgl1-mesa-dri libegl-mesa0"


def open_context() -> moderngl.Context:
    # Mesa's CPU driver would start a thread for each core, and those do not survive a fork. The CLI asks for some.
    os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        backend = {"backend": "egl"} if sys.platform == "linux" else {}
        return moderngl.create_context(standalone=True, require=330, **backend)  # type: ignore[arg-type]
    except Exception as error:
        raise CouldNotFinishError(
            f"Headless OpenGL 3.3 is not available ({error}). On Debian or Ubuntu, run: {INSTALL_OPENGL}"
        ) from error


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
