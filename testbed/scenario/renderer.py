"""The `renderer` section."""

from typing import Annotated, Literal

from testbed.scenario.fields import AnyCase, Section


class RendererSettings(Section):
    backend: Annotated[Literal["embedded"], AnyCase] = "embedded"
    """OpenGL, on a GPU or on Mesa's CPU driver."""
    samples: Literal[1, 4] = 1
    """4 turns on multisampling, for cleaner edges."""
