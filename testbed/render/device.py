"""An OpenGL context with its shaders and textures. They take longer to make than a world, so they outlive one."""

import os
from functools import cache, partial
from typing import Protocol, TypeVar

import moderngl

from testbed.render.context import open_context, program
from testbed.world import textures
from testbed.world.mesh import Mesh
from testbed.world.surfaces import load_surfaces

SURFACES_UNIT, LIGHT_MAP_UNIT, FLOOR_MAP_UNIT, SCRATCH_UNIT, *COARSE_UNITS = range(6)


class _Resource(Protocol):
    def release(self) -> None: ...


Resource = TypeVar("Resource", bound=_Resource)


class Device:
    """One renderer has it at a time, so two never share any OpenGL state."""

    def __init__(self) -> None:
        self.context = context = open_context()
        self.program = cache(partial(program, context))
        self._owned: list[_Resource] = []
        self._vertices = context.buffer(reserve=1)
        context.front_face = "cw"  # the picture is drawn upside down
        context.default_texture_unit = SCRATCH_UNIT
        layers = load_surfaces()
        surfaces = context.texture_array((textures.SIZE, textures.SIZE, len(layers)), 4, layers)
        surfaces.build_mipmaps()
        surfaces.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        surfaces.use(SURFACES_UNIT)

    def own(self, resource: Resource) -> Resource:
        """It is released when the device is given back."""
        self._owned.append(resource)
        return resource

    def vertices(self, mesh: Mesh) -> moderngl.Buffer:
        """The one buffer for scenery, filled. Fresh memory of this size costs several times the copy."""
        if mesh.nbytes > self._vertices.size:
            self._vertices.orphan(mesh.nbytes * 5 // 4)
        self._vertices.write(mesh)
        return self._vertices

    def framebuffer(
        self, size: tuple[int, int], samples: int = 0, components: int = 4, dtype: str = "f1"
    ) -> moderngl.Framebuffer:
        colour = self.own(self.context.renderbuffer(size, components, samples=samples, dtype=dtype))
        depth = self.own(self.context.depth_renderbuffer(size, samples=samples))
        return self.own(self.context.framebuffer(colour, depth))

    def give_back(self) -> None:
        with self.context:
            while self._owned:
                self._owned.pop().release()
        if _spare:
            self.context.release()
        else:
            _spare.append(self)


_spare: list[Device] = []
if hasattr(os, "register_at_fork"):  # a driver's state does not survive a fork
    os.register_at_fork(after_in_child=_spare.clear)


def borrow_device() -> Device:
    try:
        return _spare.pop()
    except IndexError:
        return Device()
