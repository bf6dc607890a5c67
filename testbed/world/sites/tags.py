"""What OpenStreetMap's tags mean for a world."""

import re
from typing import NamedTuple

from testbed.world.textures import Texture

Tags = dict[str, str]
KEYS = {"highway", "railway", "waterway", "building", "building:part", "natural", "landuse", "leisure", "amenity"}
KEYS |= {"man_made", "power", "aerialway"}
TOWERS = ("silo", "storage_tank", "gasometer", "chimney", "tower", "water_tower")
FOOT_M, LANE_M = 0.3048, 3.2
_NUMBER = r"(\d+(?:[.,]\d+)?|\.\d+)"
_METRIC = re.compile(rf"~? ?{_NUMBER} ?(?:m|met(?:er|re)s?)?\.?")
_IMPERIAL = re.compile(
    rf"~? ?{_NUMBER} ?(?:'|\N{{PRIME}}|\u2019|ft\.?|feet|foot) ?(?:{_NUMBER} ?(?:\"|''|\u2033|in\.?)?)?"
)


class Class(NamedTuple):
    width_m: float  # both ways, unless its tags say
    surface: Texture
    users: dict[str, float]  # how much each of `motor`, `cyclist` and `person` would rather go elsewhere


_FAST, _MAIN, _SIDE = {"motor": 0.0}, {"motor": 0.0, "cyclist": 1.0}, {"motor": 0.3, "cyclist": 0.3, "person": 2.5}
_SHARED, _LIGHT = {"motor": 2.5, "cyclist": 1.0, "person": 1.0}, {"cyclist": 0.5, "person": 0.0}
CLASSES = {
    "motorway": Class(15, Texture.ASPHALT, _FAST),
    "trunk": Class(11, Texture.ASPHALT, _FAST),
    "primary": Class(9, Texture.ASPHALT, _MAIN),
    "secondary": Class(8, Texture.ASPHALT, _MAIN),
    "tertiary": Class(7.5, Texture.ASPHALT, _SIDE),
    "unclassified": Class(6.5, Texture.ASPHALT, _SIDE),
    "residential": Class(6.5, Texture.ASPHALT, _SIDE),
    "road": Class(6.5, Texture.ASPHALT, _SIDE),
    "raceway": Class(10, Texture.ASPHALT, _MAIN),
    "busway": Class(6.5, Texture.ASPHALT, {}),
    "living_street": Class(5, Texture.PAVING, _SHARED),
    "service": Class(4.5, Texture.ASPHALT, _SHARED),
    "track": Class(3.5, Texture.EARTH, _SHARED),
    "pedestrian": Class(6, Texture.PAVING, _LIGHT),
    "cycleway": Class(2.5, Texture.ASPHALT, {"cyclist": 0.0, "person": 1.0}),
    "footway": Class(2.5, Texture.PAVING, {"person": 0.0}),
    "path": Class(1.8, Texture.SOIL, _LIGHT),
    "bridleway": Class(2, Texture.SOIL, _LIGHT),
    "steps": Class(2.5, Texture.PAVING, {}),
}
SURFACES = {
    surface: texture
    for texture, surfaces in (
        (Texture.ASPHALT, "asphalt chipseal"),
        (Texture.PAVING, "concrete paving_stones concrete:plates stone"),
        (Texture.SETTS, "sett cobblestone unhewn_cobblestone bricks"),
        (Texture.EARTH, "unpaved gravel fine_gravel compacted pebblestone sand"),
        (Texture.SOIL, "ground dirt earth mud woodchips grass"),
    )
    for surface in surfaces.split()
}
LANDS = {
    (key, value): land
    for land, key, values in (
        ("water", "natural", "water"),
        ("water", "landuse", "reservoir basin pond"),
        ("water", "waterway", "riverbank dock"),
        ("water", "leisure", "swimming_pool"),
        ("wood", "natural", "wood"),
        ("wood", "landuse", "forest"),
        ("scrub", "natural", "scrub heath wetland"),
        ("park", "leisure", "park garden golf_course"),
        ("park", "landuse", "cemetery orchard village_green recreation_ground allotments"),
        ("grass", "landuse", "grass meadow"),
        ("grass", "natural", "grassland"),
        ("pitch", "leisure", "pitch"),
        ("crop", "landuse", "farmland vineyard"),
        ("bare", "natural", "sand beach bare_rock scree shingle"),
        ("bare", "landuse", "construction quarry brownfield railway farmyard"),
        ("bare", "leisure", "playground"),
        ("yard", "landuse", "industrial commercial retail garages"),
        ("parking", "amenity", "parking"),
    )
    for value in values.split()
}
STREAMS_M = {"river": 12.0, "canal": 10.0, "stream": 2.5, "ditch": 1.2, "drain": 1.2}


def length_m(text: str | None) -> float | None:
    """Of `12`, `12 m`, `12,5`, `40'`, `7'4"` or `40 ft`. Of several values, the first."""
    text = (text or "").split(";")[0].strip().lower()
    if found := _METRIC.fullmatch(text):
        return float(found[1].replace(",", "."))
    if found := _IMPERIAL.fullmatch(text):
        feet, inches = (float((each or "0").replace(",", ".")) for each in found.groups())
        return (feet + inches / 12) * FOOT_M
    return None


def says(tags: Tags, key: str) -> bool:
    return tags.get(key, "no") not in ("no", "false", "0")


def is_tunnel(tags: Tags) -> bool:
    """A passage through a building is at the ground."""
    return says(tags, "tunnel") and tags["tunnel"] != "building_passage"


def is_buried(tags: Tags) -> bool:
    """Or indoors."""
    sunk = (
        "building" in tags and tags.get("layer", "").startswith("-") and not tags.keys() & {"height", "building:levels"}
    )
    below = "underground" in (tags.get("location"), tags.get("parking"))
    return is_tunnel(tags) or sunk or below or says(tags, "indoor")


def is_wire(tags: Tags) -> bool:
    return tags.get("power") in ("line", "minor_line") or tags.get("aerialway", "station") != "station"


def is_area(tags: Tags) -> bool:
    """Of a way that is closed."""
    line = tags.keys() & {"highway", "railway"} or tags.get("natural") in ("coastline", "tree_row")
    return "building" in tags or says(tags, "area") or not (line or tags.get("waterway") in STREAMS_M)


def land_of(tags: Tags) -> str | None:
    if tags.get("highway") in (*CLASSES, "platform") or tags.get("railway") == "platform":
        return "square"
    return next((land for pair in tags.items() if (land := LANDS.get(pair))), None)


def class_of(tags: Tags) -> Class | None:
    return CLASSES.get(tags.get("highway", "").removesuffix("_link"))


def one_way(tags: Tags) -> int:
    """1 along its nodes, -1 against them, and 0 for both ways."""
    implied = tags.get("highway") == "motorway" or tags.get("junction") in ("roundabout", "circular")
    return {"yes": 1, "true": 1, "1": 1, "-1": -1, "no": 0}.get(tags.get("oneway", ""), int(implied))


def width_m(tags: Tags, usual: Class) -> float:
    given, lanes, driven = length_m(tags.get("width")), length_m(tags.get("lanes")), "motor" in usual.users
    if given and 0.5 <= given <= 40:
        return max(given, 2.5 * driven)
    if driven and lanes and 1 <= lanes <= 10:
        return LANE_M * lanes + 1
    return max(0.6 * usual.width_m, min(usual.width_m, 5)) if driven and one_way(tags) else usual.width_m
