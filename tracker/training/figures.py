"""Random jointed figures (people, riders, vehicles, boats, animals, buildings) as lists of rounded blocks.

A figure's frame is x forward, y left, z up, in any unit. Its pose changes from view to view and its build does not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

VIEWS = 8
BALL, SOFT, BLOCK = 1.0, 1.3, 1.75  # a part is the cube -1..1 cut by a ball of this radius


@dataclass(frozen=True)
class Part:
    start: Tensor  # figure x view x 3, like `end` and `colour`
    end: Tensor
    depth: Tensor  # figure x view, like `breadth` and `roundness`; half the thickness across the part and the y axis
    breadth: Tensor  # half the thickness along y
    roundness: Tensor
    colour: Tensor


class Builder:
    """Collects the parts of `count` figures of one kind."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.parts: list[Part] = []

    def fixed(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, 1)

    def moving(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.count, VIEWS)

    def maybe(self, chance: float) -> Tensor:
        """A factor that shrinks a part to nothing in the other figures."""
        return (self.fixed(0, 1) < chance) + 1e-3

    def paint(self) -> Tensor:
        """Mostly near black, white and grey, as clothes and cars are."""
        grey = (torch.rand(self.count, 1, 1) * 1.3 - 0.15).clamp(0.04, 0.97)
        return grey.lerp(torch.rand(self.count, 1, 3), (torch.rand(self.count, 1, 1) * 1.7 - 0.5).clamp(0.04, 1))

    def dark(self) -> Tensor:
        return self.paint() * 0.25

    def either(self, chance: float, first: Tensor, second: Tensor) -> Tensor:
        return torch.where(torch.rand(self.count, 1, 1) < chance, first, second)

    def at(self, x: Any, y: Any, z: Any) -> Tensor:
        return torch.stack([self._spread(value) for value in (x, y, z)], -1)

    def swing(self, length: Any, angle: Tensor, sideways: Any = 0.0) -> Tensor:
        """A limb that hangs down at angle 0 and points forward at a quarter turn."""
        return self.at(length * angle.sin(), length * sideways, -length * angle.cos())

    def add(self, start: Tensor, end: Tensor, depth: Any, breadth: Any, roundness: Any, colour: Tensor) -> None:
        sizes = (self._spread(value) for value in (depth, breadth, roundness))
        self.parts.append(Part(start, end, *sizes, colour=colour.expand(self.count, VIEWS, 3)))  # type: ignore[misc]

    def _spread(self, value: Any) -> Tensor:
        return value + torch.zeros(self.count, VIEWS)


def _body(b: Builder, lean: Tensor, crouch: Tensor, reach: Tensor) -> None:
    skin = b.at(0.85, 0.62, 0.5) * b.fixed(0.35, 1.1)[..., None]
    shirt, trousers, shoes, build = b.paint(), b.either(0.4, b.dark(), b.paint()), b.paint(), b.fixed(0.9, 1.45)
    sleeves, shins = b.either(0.5, skin, shirt), b.either(0.35, skin, trousers)
    stride = b.fixed(0.05, 0.7) * b.moving(0, 6.3).sin()
    hip = b.at(0, 0, 0.92)
    neck, crown = hip - b.swing(0.6, -lean), hip - b.swing(0.85, -lean * 0.9)
    b.add(hip - b.at(0, 0, 0.1), neck, 0.12 * build, 0.18 * build, 1.4, shirt)
    b.add(neck, crown, 0.1, 0.09, 1.1, skin)
    b.add(
        neck.lerp(crown, 0.35) - b.at(0.03, 0, 0),
        crown + b.at(0, 0, 0.03),
        0.11,
        0.1,
        1.1,
        b.either(0.7, b.dark(), shoes),
    )
    pack = b.maybe(0.2) * 0.13
    b.add(hip.lerp(neck, 0.3) - b.at(0.18, 0, 0), neck - b.at(0.18, 0, 0.05), pack, pack, SOFT, b.paint())
    for side in (-1, 1):
        top, shoulder = hip + b.at(0, side * 0.09, 0), neck + b.at(0, side * 0.21 * build, -0.06)
        knee = top + b.swing(0.46, side * stride + crouch, side * b.moving(0, 0.15))
        foot = knee + b.swing(0.46, side * stride - crouch / 2 - b.moving(0, 1) * stride.abs() * 1.6)
        raised = reach - side * stride + b.maybe(0.1) * b.moving(0, 2)
        elbow = shoulder + b.swing(0.31, raised, side * b.moving(0.05, 0.7) ** 2)
        b.add(top, knee.lerp(foot, 0.15), 0.09 * build, 0.085 * build, 1.4, trousers)
        b.add(knee, foot, 0.06 * build, 0.06 * build, 1.4, shins)
        b.add(foot - b.at(0.07, 0, 0), foot + b.at(0.17, 0, 0), 0.045, 0.05, SOFT, shoes)
        b.add(shoulder, elbow, 0.055 * build, 0.055 * build, 1.4, shirt)
        b.add(elbow, elbow + b.swing(0.34, raised + b.moving(0, 1.3)), 0.045, 0.045, 1.4, sleeves)


def person(b: Builder) -> None:
    _body(b, b.fixed(0, 0.15) + b.maybe(0.15) * b.moving(-0.4, 0.9), b.maybe(0.15) * b.moving(0, 1), b.fixed(0, 0.1))


def rider(b: Builder) -> None:
    """On two wheels or on a board."""
    _body(b, b.fixed(-0.3, 0.9) + b.moving(-0.1, 0.1), b.fixed(0.3, 1.1), b.fixed(0.6, 1.2))
    wheels, tyre, frame = b.maybe(0.75), b.fixed(0.015, 0.08), b.paint()
    for x in (-0.25, 0.8):
        b.add(b.at(x, 0, -0.05), b.at(x, 0, 0.6), 0.33 * wheels, tyre * wheels, BALL, b.dark())
    b.add(b.at(-0.3, 0, 0.4), b.at(0.75, 0, 0.8), 2 * tyre * wheels, 2 * tyre * wheels, SOFT, frame)
    b.add(
        b.at(-0.5, 0, 0.1), b.at(0.8, 0, 0.15), 0.03 * (wheels < 0.5) + 1e-4, 0.22 * (wheels < 0.5) + 1e-4, 1.1, frame
    )


def vehicle(b: Builder) -> None:
    paint, glass, tyres = b.paint(), b.dark() + b.fixed(0, 0.15)[..., None], b.dark() * 0.5
    lorry = b.maybe(0.25)
    half, wide, waist = b.fixed(1.7, 2.5) + lorry * b.fixed(0.3, 3), b.fixed(0.8, 1) + 0.2 * lorry, b.fixed(0.8, 1.15)
    roof = waist + b.fixed(0.4, 0.7) + 0.5 * lorry
    back, front = -half * b.fixed(0.4, 0.98), half * (b.fixed(0.3, 0.65) + 0.33 * lorry)
    b.add(
        b.at(-half, 0, waist / 2 + 0.12),
        b.at(half, 0, waist / 2 + 0.12),
        waist / 2 - 0.12,
        wide,
        b.fixed(1.3, 1.65),
        paint,
    )
    b.add(b.at(back, 0, waist), b.at(front, 0, waist), roof - waist, wide * 0.93, b.fixed(1.25, 1.6), glass)
    top = b.either(0.85, paint, b.paint())
    b.add(b.at(back * 0.85, 0, roof - 0.04), b.at(front * 0.6, 0, roof - 0.04), 0.07, wide * 0.8, 1.55, top)
    b.add(b.at(-0.3, 0, waist), b.at(-0.1, 0, waist), roof - waist, wide * 0.95, 1.6, paint)
    load = b.fixed(0.5, 1.3) * lorry
    b.add(b.at(-half, 0, waist + load), b.at(half - 1.7, 0, waist + load), load, wide * 1.04 * lorry, BLOCK, b.paint())
    for side in (-1, 1):
        for end, lamp in ((-1, b.at(0.7, 0.08, 0.05)), (1, b.at(0.95, 0.95, 0.85))):
            x, y = end * half, side * wide
            b.add(b.at(x * 0.62, y * 0.9, 0), b.at(x * 0.62, y * 0.9, 0.7), 0.35, 0.14, 1.1, tyres)
            b.add(b.at(x * 0.93, y * 0.62, waist - 0.3), b.at(x * 0.93, y * 0.62, waist - 0.1), 0.16, 0.2, SOFT, lamp)


def boat(b: Builder) -> None:
    hull, half = b.either(0.6, b.at(0.92, 0.92, 0.9), b.paint()), b.fixed(2.2, 4.5)
    b.add(b.at(-half, 0, 0.3), b.at(half, 0, 0.5), 0.55, 1.05, 1.08, hull)
    b.add(b.at(-half, 0, 0.3), b.at(0, 0, 0.35), 0.45, 1, 1.5, b.either(0.6, hull, b.paint()))
    for deck in range(5):
        x, z = half * b.fixed(-0.7, 0.3), 0.7 + deck * b.fixed(0.1, 0.35)
        end = b.at(x + half * b.fixed(0.1, 0.7), 0, z)
        b.add(b.at(x, 0, z), end, b.fixed(0.1, 0.3), b.fixed(0.3, 0.85), 1.5, b.either(0.5, hull, b.paint()))
    sail = b.maybe(0.2)
    b.add(b.at(0, 0, 0.8), b.at(0.4, 0, b.fixed(3, 8)), sail * half * 0.5, 0.05 * sail, BALL, hull)


def animal(b: Builder) -> None:
    """Legs, wings or rotor arms: the same jointed limbs, spread differently."""
    coat, girth, spread = b.paint(), b.fixed(0.12, 0.35), b.maybe(0.55)
    b.add(b.at(-0.6, 0, 0), b.at(0.6, 0, 0), girth, girth, 1.15, coat)
    head = b.at(0.75, b.moving(-0.15, 0.15), b.fixed(0, 0.4) + b.moving(-0.1, 0.1))
    b.add(b.at(0.4, 0, 0), head, girth / 2, girth / 2, SOFT, b.either(0.6, coat, b.paint()))
    b.add(b.at(-0.5, 0, 0), b.at(-b.fixed(0.6, 1.1), 0, b.moving(-0.2, 0.2)), 0.04, b.fixed(0.03, 0.2), 1.2, b.paint())
    for x in (-0.35, 0.3):
        length, thick, flap = b.fixed(0.15, 0.8), b.fixed(0.04, 0.1), b.moving(-1.1, 1.1) * b.fixed(0, 1)
        length = length * (1 + spread * b.fixed(0, 1.2))
        tips = b.either(0.5, coat, b.paint())
        for side in (-1, 1):
            joint = b.at(x, side * girth / 2, 0)
            for colour, bend in ((coat, 1.0), (tips, 0.3)):
                wing = b.at(0.2 * x, side * (flap * bend).cos(), (flap * bend).sin()) * length[..., None]
                tip = joint + b.swing(length * 0.6, b.moving(-0.5, 0.5)).lerp(wing, spread[..., None])
                b.add(joint, tip, thick, thick * (1 + 2 * spread), SOFT, colour)
                joint = joint.lerp(tip, 0.9)


def building(b: Builder) -> None:
    wall, tall = b.paint(), b.fixed(0.3, 2)
    for _ in range(10):
        x, y, sizes = b.fixed(-0.8, 0.8), b.fixed(-0.5, 0.5), (b.fixed(0.1, 0.8), b.fixed(0.1, 0.8))
        b.add(
            b.at(x, y, 0), b.at(x, y, tall * b.fixed(0.3, 1)), *sizes, b.fixed(1.4, 2.5), b.either(0.6, wall, b.paint())
        )


def heap(b: Builder) -> None:
    """Anything else."""
    main, sway = b.paint(), b.fixed(0, 0.25)
    for size in (0.6, 0.45, 0.4, 0.3, 0.2, 0.2, 0.15, 0.1):
        start = b.at(*(b.fixed(-0.4, 0.4) for _ in range(3)))
        end = b.at(*(b.fixed(-1, 1) + sway * b.moving(-1, 1) for _ in range(3)))
        thickness = (size * b.fixed(0.3, 1), size * b.fixed(0.3, 1))
        b.add(start, end, *thickness, b.fixed(1, 1.7), b.either(0.4, main, b.paint()))


# Each kind's share of the figures, how far its view may roll in radians, and how strongly it is textured.
KINDS: dict[Callable[[Builder], None], tuple[float, float, float]] = {
    person: (0.28, 0.08, 0.8),
    rider: (0.1, 0.2, 0.8),
    vehicle: (0.28, 0.06, 0.55),
    boat: (0.08, 0.08, 0.8),
    animal: (0.1, 0.4, 0.8),
    building: (0.06, 0.05, 1.0),
    heap: (0.1, 0.6, 1.2),
}
