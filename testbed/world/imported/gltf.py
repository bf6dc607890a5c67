"""glTF 2.0, as text or binary: its default scene at rest, with each material's base colour."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from testbed.core.geometry import Array
from testbed.world.imported.parts import (
    GREY,
    Files,
    ModelError,
    Part,
    Pixels,
    check_count,
    needed,
    read_texture,
)

Json = dict[str, Any]

# By the start of their names. Those for materials and lights change only the shine, which is not drawn.
EXTENSIONS = ("KHR_materials_", "KHR_lights_", "KHR_mesh_quantization", "KHR_texture_transform", "EXT_texture_webp")
_NUMBERS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_TRIANGLES, _STRIP, _FAN, _CLAMPED = 4, 5, 6, 33071


def read_gltf(path: Path, files: Files) -> list[Part]:
    return list(_Document(path, files).parts())


class _Document:
    def __init__(self, path: Path, files: Files) -> None:
        self._folder, self._files, self._binary = path.parent, files, b""
        text = files.read(path)
        if text.startswith(b"glTF"):
            end = 20 + struct.unpack_from("<I", text, 12)[0]
            text, self._binary = text[20:end], text[end + 8 :]
        self._json: Json = json.loads(text)
        if not str(self._json["asset"]["version"]).startswith("2"):
            raise ModelError("it is not glTF 2.0")
        _refuse([name for name in self._json.get("extensionsRequired", ()) if not name.startswith(EXTENSIONS)])
        self._buffer, self._image = cache(self._read_buffer), cache(self._read_image)

    def parts(self) -> Iterator[Part]:
        placed, triangles = self._placed_nodes(), 0
        for index in placed:
            node = self._json["nodes"][index]
            _refuse([name for name in node.get("extensions", ()) if name == "EXT_mesh_gpu_instancing"])
            mesh = self._json["meshes"][node["mesh"]] if "mesh" in node else {"primitives": []}
            for primitive in mesh["primitives"]:
                if primitive.get("mode", _TRIANGLES) >= _TRIANGLES and "POSITION" in primitive["attributes"]:
                    points = self._points(primitive, node.get("weights", mesh.get("weights", ())))
                    skinned = "skin" in node and "JOINTS_0" in primitive["attributes"]
                    matrix = self._skin(node["skin"], primitive["attributes"], placed) if skinned else placed[index]
                    points = (matrix[..., :3, :3] @ points[..., None])[..., 0] + matrix[..., :3, 3]
                    faces = self._faces(primitive, len(points))
                    check_count(triangles := triangles + len(faces))
                    yield self._painted(primitive, points, faces)

    def _placed_nodes(self) -> dict[int, Array]:
        """Each node of the scene, with its matrix in the scene."""
        nodes = self._json.get("nodes", [])
        children = {child for node in nodes for child in node.get("children", ())}
        scenes = self._json.get("scenes") or [{"nodes": [i for i in range(len(nodes)) if i not in children]}]
        waiting: list[tuple[int, Array]] = [
            (root, np.eye(4)) for root in scenes[self._json.get("scene", 0)].get("nodes", ())
        ]
        placed: dict[int, Array] = {}
        for index, parent in waiting:
            if index in placed:
                raise ModelError(f"its node {index} has two parents")
            node = nodes[index]
            own = np.array(node.get("matrix", np.eye(4)), float).reshape(4, 4).T
            if "matrix" not in node:
                own[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
                own[:3, 3] = node.get("translation", 0)
            placed[index] = parent @ own
            waiting += [(child, placed[index]) for child in node.get("children", ())]
        return placed

    def _points(self, primitive: Json, weights: list[float]) -> Array:
        position = primitive["attributes"]["POSITION"]
        if not {"bufferView", "sparse"} & set(self._json["accessors"][position]):
            _refuse(list(primitive.get("extensions", ())))
            raise ModelError("one of its meshes has no vertices in the file")
        morphs = zip(primitive.get("targets", ()), weights, strict=False)
        moves = (weight * self._values(morph["POSITION"]) for morph, weight in morphs if weight and "POSITION" in morph)
        return sum(moves, self._values(position))

    def _skin(self, index: int, attributes: Json, placed: dict[int, Array]) -> Array:
        """A matrix for each vertex."""
        skin = self._json["skins"][index]
        joints = np.array([placed[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            joints = joints @ self._values(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT[: len(joints)]
        which, weights = self._values(attributes["JOINTS_0"]).astype(int), self._values(attributes["WEIGHTS_0"])
        return np.asarray(np.einsum("vj,vjab->vab", weights / weights.sum(axis=1, keepdims=True), joints[which]))

    def _faces(self, primitive: Json, points: int) -> NDArray[np.int_]:
        order = self._values(primitive["indices"])[:, 0].astype(int) if "indices" in primitive else np.arange(points)
        if primitive.get("mode") == _STRIP:
            return np.c_[order[:-2], order[1:-1], order[2:]]
        if primitive.get("mode") == _FAN:
            return np.c_[np.full_like(order[2:], order[0]), order[1:-1], order[2:]]
        return order.reshape(-1, 3)

    def _painted(self, primitive: Json, points: Array, faces: NDArray[np.int_]) -> Part:
        attributes = primitive["attributes"]
        material = self._json["materials"][primitive["material"]] if "material" in primitive else {}
        older = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
        base = material.get("pbrMetallicRoughness", {})
        colours = np.ones((len(points), 4)) * older.get("diffuseFactor", base.get("baseColorFactor", 1))
        if "COLOR_0" in attributes:
            tints = self._values(attributes["COLOR_0"], normalised=True)
            colours[:, : tints.shape[1]] *= tints
        colours[:, :3] = np.sqrt(colours[:, :3].clip(0, 1))  # glTF's are linear light
        if "material" not in primitive and "COLOR_0" not in attributes:
            colours[:] = GREY
        uv: Array = np.zeros((len(points), 2))
        pixels, repeats = None, True
        if use := older.get("diffuseTexture", base.get("baseColorTexture")):
            texture = self._json["textures"][use["index"]]
            source = texture.get("source", texture.get("extensions", {}).get("EXT_texture_webp", {}).get("source"))
            if source is None:
                _refuse(list(texture.get("extensions", ())))
            uv, pixels = self._uv(use, attributes, uv), self._image(source)
            repeats = "sampler" not in texture or self._json["samplers"][texture["sampler"]].get("wrapS") != _CLAMPED
        mode = material.get("alphaMode", "OPAQUE")
        least_alpha = material.get("alphaCutoff", 0.5) if mode == "MASK" else Part.least_alpha
        return Part(points[faces], colours[faces], uv[faces], pixels, repeats, mode != "OPAQUE", least_alpha)

    def _uv(self, use: Json, attributes: Json, otherwise: Array) -> Array:
        change = use.get("extensions", {}).get("KHR_texture_transform", {})
        name = f"TEXCOORD_{change.get('texCoord', use.get('texCoord', 0))}"
        uv = self._values(attributes[name]) if name in attributes else otherwise
        cos, sin = np.cos(change.get("rotation", 0)), np.sin(change.get("rotation", 0))
        return np.asarray((uv * change.get("scale", 1)) @ np.array([(cos, -sin), (sin, cos)]) + change.get("offset", 0))

    def _values(self, index: int, normalised: bool = False) -> Array:
        """An accessor's rows."""
        accessor = self._json["accessors"][index]
        kind, shape = np.dtype(_NUMBERS[accessor["componentType"]]), (accessor["count"], _WIDTHS[accessor["type"]])
        check_count(shape[0] // 3)
        values = self._rows(accessor, kind, shape).astype(float) if "bufferView" in accessor else np.zeros(shape)
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], _NUMBERS[sparse["indices"]["componentType"]], (sparse["count"], 1))
            values[rows[:, 0]] = self._rows(sparse["values"], kind, (sparse["count"], shape[1]))
        if kind.kind != "f" and (normalised or accessor.get("normalized")):
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def _rows(self, where: Json, kind: Any, shape: tuple[int, int]) -> Any:
        size = np.dtype(kind).itemsize
        stride = self._json["bufferViews"][where["bufferView"]].get("byteStride") or size * shape[1]
        return np.ndarray(shape, kind, self._view(where["bufferView"]), where.get("byteOffset", 0), (stride, size))

    def _view(self, index: int) -> memoryview:
        view = self._json["bufferViews"][index]
        data = memoryview(self._buffer(view["buffer"]))[view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) < view["byteLength"]:
            _refuse(list(view.get("extensions", ())))
            raise ModelError("its data is cut short")
        return data

    def _read_buffer(self, index: int) -> bytes:
        uri = self._json["buffers"][index].get("uri")
        return self._at(uri) if uri else self._binary if index == 0 else b""

    def _read_image(self, index: int) -> Pixels:
        image = self._json["images"][index]
        data = self._at(image["uri"]) if "uri" in image else bytes(self._view(image["bufferView"]))
        return read_texture(data, str(image.get("name") or image.get("uri", index))[:60])

    def _at(self, uri: str) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        return self._files.read(needed(uri, self._folder))


def _refuse(extensions: list[str]) -> None:
    if extensions:
        raise ModelError(f"it needs the extension {' and '.join(extensions)}. Export it again without that")
