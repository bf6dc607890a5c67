"""Wavefront OBJ, with the colours, textures and transparency of its MTL files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from testbed.core.geometry import Array
from testbed.world.imported.parts import GREY, Files, ModelError, Part, Pixels, check_count, find, needed, read_texture

Corner = tuple[int, int]  # the numbers of its vertex and of its place on the texture
Material = tuple[Path, dict[str, str]]  # the folder of its file, and its statements

MOST_CUT_CORNERS = 200  # a larger face becomes a fan
_NO_MATERIAL = ("", "none", "(null)", "default", "initialshadinggroup")  # as exporters name it
_MAP_OPTION = re.compile(r"-(\w+)((?:\s+(?:[-+]?[\d.]+|on|off|[rgbmlz])(?=\s))+)\s+")


def read_obj(path: Path, files: Files) -> list[Part]:
    points: list[list[float]] = []
    uv = [[0.0, 0.0]]  # the first is for corners that have none
    faces: dict[str, list[tuple[Corner, ...]]] = defaultdict(list)
    materials: dict[str, Material] = {}
    material, triangles = "", 0
    for word, rest in _statements(files.read(path)):
        if word == "v":
            values = [float(each) for each in rest.partition("#")[0].split()]
            points.append(values[:6] if len(values) >= 6 else [*values[:3], np.nan, np.nan, np.nan])
        elif word == "vt":
            uv.append([float(each) for each in [*rest.split(), "0"][:2]])
        elif word == "f":
            polygon = [_corner(each, len(points), len(uv)) for each in rest.partition("#")[0].split()]
            check_count(triangles := triangles + len(polygon) - 2)
            faces[material] += _triangles(polygon, points)
        elif word == "usemtl":
            material = rest
        elif word == "mtllib":
            for name in [rest] if find(rest, path.parent) else re.split(r"(?i)(?<=\.mtl)\s+", rest):
                materials |= _read_materials(needed(name, path.parent), files)
        elif word == "surf":
            raise ModelError("it has free-form surfaces. Export it as polygons")
    if unknown := [name for name in faces if name not in materials and name.lower() not in _NO_MATERIAL]:
        raise ModelError(f"it uses the material '{unknown[0]}', and names no MTL file that has it")
    if len(materials) == 1:  # scanners name the file, and never the material
        materials[""] = next(iter(materials.values()))
    vertices, places = np.array(points), np.array(uv)
    if points and (vertices[:, 3:] > 1).any():
        vertices[:, 3:] /= 255
    corners = {name: np.array(each) for name, each in faces.items() if each}
    return [
        _part(vertices[each[..., 0]], places[each[..., 1] * (len(uv) > 1)], materials.get(name, (path, {})), files)
        for name, each in corners.items()
    ]


def _statements(data: bytes) -> Iterator[tuple[str, str]]:
    for line in re.sub(r"\\\r?\n", " ", data.decode("utf-8-sig", "replace")).splitlines():
        if words := line.partition(" # ")[0].split(None, 1):
            yield words[0].lower(), "".join(words[1:]).strip().strip('"')


def _corner(text: str, points: int, uv: int) -> Corner:
    """A negative number counts back from the last one read."""
    point, place = (int(each or 0) for each in f"{text}/".split("/")[:2])
    if not point or point < -points:
        raise ModelError(f"a face has the corner '{text}', which is no vertex")
    return point - 1 if point > 0 else points + point, place if place >= 0 else uv + place


def _triangles(polygon: list[Corner], points: list[list[float]]) -> list[tuple[Corner, ...]]:
    """A fan would fill the hollows of a concave face, such as a pickup's side, so its ears are cut off one by one."""
    ears: list[tuple[Corner, ...]] = []
    if 4 < len(polygon) <= MOST_CUT_CORNERS and max(polygon)[0] < len(points):
        ring = np.array([points[point][:3] for point, _ in polygon])
        normal = np.cross(ring - ring[0], np.roll(ring, -1, axis=0) - ring[0]).sum(axis=0)
        while (ear := _ear(ring, normal)) is not None:
            ears.append((polygon[ear - 1], polygon[ear], polygon[(ear + 1) % len(polygon)]))
            polygon, ring = polygon[:ear] + polygon[ear + 1 :], np.delete(ring, ear, axis=0)
    return ears + [(polygon[0], *pair) for pair in pairwise(polygon[1:])]


def _ear(ring: Array, normal: Array) -> int | None:
    """A corner whose triangle holds no other. There is none to cut once the ring is convex."""
    before, after = np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0)
    turns = np.cross(ring - before, after - ring) @ normal
    hollows = ring[turns < 0]
    for index in np.flatnonzero(turns > 0).tolist() if len(hollows) else ():
        ear = np.array([before[index], ring[index], after[index]])
        others = hollows[(hollows[:, None] != ear).any(axis=2).all(axis=1), None]
        if not (np.cross(np.roll(ear, -1, axis=0) - ear, others - ear) @ normal >= 0).all(axis=1).any():
            return int(index)
    return None


def _read_materials(path: Path, files: Files) -> dict[str, Material]:
    materials: dict[str, Material] = {}
    statements: dict[str, str] = {}
    for word, rest in _statements(files.read(path)):
        if word == "newmtl":
            materials[rest] = path.parent, (statements := {})
        statements[word] = rest
    if all(float(said.get("tr", 0)) == 1 for _, said in materials.values()):  # MeshLab's way to say opaque
        for _, said in materials.values():
            del said["tr"]
    return materials


def _part(vertices: Array, uv: Array, material: Material, files: Files) -> Part:
    folder, said = material
    colours = np.ones((*vertices.shape[:2], 4))
    diffuse = [float(each) for each in said.get("kd", "").split()]
    texture, options = _map(said["map_kd"], folder, files) if said.get("map_kd") else (None, {})
    if texture is None:
        colours[..., :3] = np.where(np.isnan(vertices[..., 3:]), diffuse or GREY[:3], vertices[..., 3:])
    elif any(diffuse):  # some exporters write black beside a texture
        colours[..., :3] = diffuse
    colours[..., 3] = float(said["d"].split()[-1]) if "d" in said else 1 - float(said.get("tr", 0))
    if texture is not None:
        texture[..., 3] = 255
    if said.get("map_d"):
        mask, options = _map(said["map_d"], folder, files)
        texture = np.full_like(mask, 255) if texture is None else texture
        rows, columns = (np.arange(texture.shape[axis]) * mask.shape[axis] // texture.shape[axis] for axis in (0, 1))
        same_file = said["map_d"] == said.get("map_kd")
        texture[..., 3] = mask[rows[:, None], columns, 3 if same_file or mask[..., 3].min() < 255 else 0]
    scale, offset = (np.array([*options.get(key, []), rest, rest][:2], float) for key, rest in (("s", 1), ("o", 0)))
    from_top = (uv * scale + offset) * (1, -1) + (0, 1)
    see_through = bool(colours[..., 3].min() < 1 or said.get("map_d"))
    return Part(vertices[..., :3], colours.clip(0, 1), from_top, texture, options.get("clamp") != ["on"], see_through)


def _map(statement: str, folder: Path, files: Files) -> tuple[Pixels, dict[str, list[str]]]:
    options = {}
    while option := _MAP_OPTION.match(statement):
        options[option[1]], statement = option[2].split(), statement[option.end() :].strip('"')
    return read_texture(files.read(needed(statement, folder)), statement), options
