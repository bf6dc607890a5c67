"""Wavefront OBJ, with the colours, textures and transparency of its MTL files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from testbed.core.geometry import Array
from testbed.world.imported.parts import GREY, Files, ModelError, Part, Pixels, check_count, find, needed, read_texture

Material = tuple[Path, dict[str, str]]  # the folder of its file, and its statements

_NO_MATERIAL = ("", "none", "(null)", "default", "initialshadinggroup")  # as exporters name it
_MAP_OPTION = re.compile(r"-(\w+)((?:\s+(?:[-+]?[\d.]+|on|off|[rgbmlz])(?=\s))+)\s+")


def read_obj(path: Path, files: Files) -> list[Part]:
    points: list[list[float]] = []
    uv = [[0.0, 0.0]]  # the first is for corners that have none
    faces: dict[str, list[tuple[tuple[int, int], ...]]] = defaultdict(list)
    materials: dict[str, Material] = {}
    material, triangles = "", 0
    for word, rest in _statements(files.read(path)):
        if word == "v":
            values = [float(each) for each in rest.split()]
            points.append(values[:6] if len(values) >= 6 else [*values[:3], np.nan, np.nan, np.nan])
        elif word == "vt":
            uv.append([float(each) for each in [*rest.split(), "0"][:2]])
        elif word == "f":
            first, *others = (_corner(each, len(points), len(uv)) for each in rest.split())
            faces[material] += zip([first] * len(others), others, others[1:], strict=False)
            check_count(triangles := triangles + len(others) - 1)
        elif word == "usemtl":
            material = rest
        elif word == "mtllib":
            for name in [rest] if find(rest, path.parent) else re.split(r"(?i)(?<=\.mtl)\s+", rest):
                materials |= _read_materials(needed(name, path.parent), files)
        elif word == "surf":
            raise ModelError("it has free-form surfaces. Export it as polygons")
    if unknown := [name for name in faces if name not in materials and name.lower() not in _NO_MATERIAL]:
        raise ModelError(f"it uses the material '{unknown[0]}', and names no MTL file that has it")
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


def _corner(text: str, points: int, uv: int) -> tuple[int, int]:
    """A negative number counts back from the last one read."""
    point, place = (int(each or 0) for each in f"{text}/".split("/")[:2])
    if not point or point < -points:
        raise ModelError(f"a face has the corner '{text}', which is no vertex")
    return point - 1 if point > 0 else points + point, place if place >= 0 else uv + place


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
