"""A map's buildings as upright solids: their outlines, heights and looks, and the room that the chase needs."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor
from scipy import spatial

from testbed.core.geometry import Array
from testbed.world.props import ROOFS
from testbed.world.sites.shapes import Mask, Shapes, as_array, polygons_in
from testbed.world.sites.tags import TOWERS, Tags, length_m, says
from testbed.world.textures import Texture

STOREY_M, PLINTH_M, TALLEST_M = 3.2, 1.0, 850.0
CANOPY_M, CANOPY_THICK_M, TOWER_M = 5.0, 0.4, 15.0
NEIGHBOURS_M = 250.0
SIMPLER_M = 0.1
LOW = ("shed", "garage", "garages", "hut", "kiosk", "cabin", "service", "greenhouse", "bungalow", "container")
HOUSES = ("house", "detached", "semidetached_house", "terrace", "farm", "barn", "warehouse", "industrial", "hangar")
OPEN = ("roof", "carport", "canopy")
POINTED = ("dome", "onion", "pyramidal", "cone")
PAINTS = (
    *((0.95, 0.92, 0.85), (0.95, 0.85, 0.62), (0.9, 0.8, 0.65), (0.82, 0.82, 0.8), (0.88, 0.74, 0.64)),
    *((0.76, 0.8, 0.8), (0.93, 0.89, 0.76), (0.78, 0.74, 0.68)),
)
BRICK, SHEET_ROOFS = (0.66, 0.45, 0.37), ((0.3, 0.31, 0.34), (0.42, 0.44, 0.46), (0.5, 0.3, 0.25), (0.38, 0.52, 0.46))
MATERIALS = {"brick": Texture.BRICK, "glass": Texture.OFFICE, "stone": Texture.STONE, "plaster": Texture.PLASTER}


@dataclass(frozen=True)
class Buildings:
    """A row for each solid. Heights are above the ground."""

    outlines: Shapes
    foot_m: Array
    eaves_m: Array
    top_m: Array
    pointed: Mask
    facade: Array
    colour: Array
    roof_colour: Array
    guessed: Mask  # its height comes from the seed

    def __getitem__(self, rows: Any) -> "Buildings":
        return Buildings(*(getattr(self, each.name)[rows] for each in fields(self)))

    def reshaped(self, shapes: Shapes) -> "Buildings":
        """With those outlines, each of which may be in any number of parts."""
        outlines, rows = polygons_in(shapes)
        return replace(self[rows], outlines=outlines)

    def lowered(self, most_m: Array) -> "Buildings":
        lower = replace(self, eaves_m=np.minimum(self.eaves_m, most_m), top_m=np.minimum(self.top_m, most_m))
        return lower[lower.foot_m < lower.eaves_m]

    def opened(self, room: shapely.Geometry, up_m: float) -> tuple["Buildings", int]:
        """With nothing in the room up to that height, and how many had to give way."""
        shapely.prepare(room)
        hit = shapely.intersects(room, self.outlines) & (self.foot_m < up_m)
        whole, tall = self[hit], self.eaves_m[hit] > up_m + 1
        height_m = np.where(tall, up_m, whole.eaves_m)
        below = replace(whole, eaves_m=height_m, top_m=np.where(tall, up_m, whole.top_m))
        parts = (
            self[~hit],
            below.reshaped(shapely.difference(whole.outlines, room)),
            replace(whole, foot_m=height_m)[tall],
        )
        return Buildings(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(self))), int(
            hit.sum()
        )


def plan_buildings(mapped: list[tuple[Tags, shapely.Geometry]], rng: np.random.Generator) -> Buildings:
    """A part that has a height takes the place of its building there."""
    mapped = [(tags, shape) for tags, shape in mapped if "building" in tags or _height_m(tags)]
    tags, count = [each for each, _ in mapped], len(mapped)
    shapes = shapely.simplify(as_array([shape for _, shape in mapped]), SIMPLER_M)
    areas_m2, kinds = (
        shapely.area(shapes),
        np.array([each.get("building", each.get("building:part")) for each in tags], str),
    )
    given_m, is_open = np.array([_height_m(each) for each in tags], float), np.isin(kinds, OPEN)
    top_m = np.where(np.isnan(given_m), _guessed_m(shapes, kinds, given_m, rng), given_m)
    foot_m = np.array([_foot_m(each) for each in tags], float)
    top_m = np.where(np.isnan(given_m), np.maximum(top_m, foot_m + STOREY_M), top_m)
    foot_m = np.where(is_open | (foot_m >= top_m), np.maximum(top_m - CANOPY_THICK_M, 0), foot_m)
    forms = np.array([each.get("roof:shape", "") for each in tags], str)
    pointed, flat = np.isin(forms, POINTED), (forms == "flat") | is_open | ((forms == "") & (rng.random(count) < 0.25))
    roof_m = np.array([length_m(each.get("roof:height")) for each in tags], float)
    usual_m = np.where(pointed, 0.55 * np.sqrt(areas_m2), np.minimum(0.18 * np.sqrt(areas_m2), 2.4))
    roof_m = np.where(flat, 0, np.where(np.isnan(roof_m), np.minimum(usual_m, 0.4 * (top_m - foot_m)), roof_m))
    roof_m = np.minimum(roof_m, top_m - foot_m - 0.1).clip(0)
    by_storeys = np.array([not length_m(each.get("height")) for each in tags], bool)  # which do not count the roof
    top_m = top_m + roof_m * by_storeys
    looks = _looks(tags, top_m, rng)
    planned = Buildings(shapes, foot_m, top_m - roof_m, top_m, pointed, *looks, np.isnan(given_m))
    return planned.reshaped(
        _less_their_parts(shapes, np.array([says(each, "building:part") for each in tags], bool), foot_m, top_m)
    )


def _height_m(tags: Tags) -> float | None:
    levels, height_m = length_m(tags.get("building:levels")), length_m(tags.get("height"))
    found = height_m or (levels and PLINTH_M + STOREY_M * levels)
    return found if found and found <= TALLEST_M else None


def _foot_m(tags: Tags) -> float:
    return length_m(tags.get("min_height")) or STOREY_M * (length_m(tags.get("building:min_level")) or 0)


def _guessed_m(shapes: Shapes, kinds: Array, given_m: Array, rng: np.random.Generator) -> Array:
    """A large one is about as tall as the large ones around it that have a height, or as their crowding suggests."""
    middles, areas_m2 = shapely.get_coordinates(shapely.centroid(shapes)), shapely.area(shapes)
    near = spatial.cKDTree(middles).query_ball_point(middles, 100.0)
    crowding = np.array([areas_m2[rows].sum() for rows in near]) / (np.pi * 100**2)
    storeys = np.interp(crowding, (0.15, 0.55), (1.8, 5.5))
    known = np.flatnonzero(~np.isnan(given_m) & (areas_m2 > 200))
    if len(known) > 2:
        away_m, rows = spatial.cKDTree(middles[known]).query(middles, min(7, len(known)))
        like = (np.median(given_m[known][rows], axis=1) - PLINTH_M) / STOREY_M
        storeys = np.where(away_m[:, 2] < NEIGHBOURS_M, like.clip(1, 12), storeys)
    storeys = np.minimum(storeys + rng.normal(0, 0.2, len(shapes)) * storeys**0.7, 0.6 + areas_m2 / 55)
    storeys = np.rint(np.where(np.isin(kinds, LOW), 1, np.where(np.isin(kinds, HOUSES), storeys.clip(max=2), storeys)))
    usual_m = STOREY_M * storeys.clip(1) + PLINTH_M * (storeys > 2)
    return np.select([np.isin(kinds, OPEN), np.isin(kinds, TOWERS)], [CANOPY_M, TOWER_M], usual_m)


def _less_their_parts(shapes: Shapes, is_part: Mask, foot_m: Array, top_m: Array) -> Shapes:
    """A building stays whole under a part that stands on it."""
    shapes, parts, areas_m2 = shapes.copy(), np.flatnonzero(is_part), shapely.area(shapes)
    for part, whole in shapely.STRtree(shapes).query(shapely.point_on_surface(shapes[parts]), "within").T.tolist():
        smaller = shapes[parts[part]].area < 1.05 * areas_m2[whole]
        if smaller and not is_part[whole] and foot_m[parts[part]] < 1 and top_m[parts[part]] <= top_m[whole] + 0.5:
            shapes[whole] = (
                (shapes[whole] - shapes[parts[part]]).buffer(-0.2, join_style="mitre").buffer(0.2, join_style="mitre")
            )
    return shapes


def _looks(tags: list[Tags], top_m: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    count, tall = len(tags), top_m > 12
    facade = rng.choice(
        (Texture.PLASTER, Texture.BRICK, Texture.STONE, Texture.OFFICE), count, p=(0.3, 0.17, 0.43, 0.1)
    )
    facade = np.where(tall | (facade == Texture.BRICK), facade, Texture.PLASTER)
    facade = np.array(
        [MATERIALS.get(each.get("building:material", ""), drawn) for each, drawn in zip(tags, facade, strict=True)], int
    )
    colour = np.where((facade == Texture.BRICK)[:, None], BRICK, rng.choice(PAINTS, count)) * rng.uniform(
        0.9, 1.05, (count, 1)
    )
    roof_colour = np.where(
        tall[:, None], rng.choice(SHEET_ROOFS, count, p=(0.35, 0.3, 0.2, 0.15)), rng.choice(ROOFS, count)
    )
    for row, each in enumerate(tags):
        for colours, key in ((colour, "building:colour"), (roof_colour, "roof:colour")):
            try:
                colours[row] = 0.2 + 0.75 * np.divide(ImageColor.getrgb(each[key])[:3], 255)  # paint is never pure
            except (KeyError, ValueError):
                continue
    return facade, colour, roof_colour
