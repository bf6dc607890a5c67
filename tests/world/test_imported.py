import base64
import itertools
import json

import numpy as np
import PIL.Image
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.world.imported.reading import model_files, read_model
from testbed.world.mesh import COLOUR
from tests.world.test_cast import cast_of

BOX = trimesh.creation.box((2, 1.5, 5))  # wide, tall, long
SHEET = np.array([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, -1), (1, 0, 1), (-1, 0, 1)]) * 6.0 - (0, 0.75, 0)
RED = {"pbrMetallicRoughness": {"baseColorFactor": [0.81, 0.01, 0.01, 1]}}


class Gltf:
    def __init__(self, folder):
        self.path, self.data = folder / "van.gltf", b""
        lists = ("nodes", "meshes", "materials", "accessors", "bufferViews", "images", "textures")
        self.json = {"asset": {"version": "2.0"}} | {name: [] for name in lists}

    def put(self, name, item):
        self.json[name].append(item)
        return len(self.json[name]) - 1

    def accessor(self, values, kind="f4"):
        values = np.asarray(values, kind)
        view = self.put("bufferViews", {"buffer": 0, "byteOffset": len(self.data), "byteLength": values.nbytes})
        self.data += values.tobytes()
        shape = "MAT4" if values.shape[1] == 16 else f"VEC{values.shape[1]}"
        number = {"f4": 5126, "u2": 5123}[kind]
        return self.put("accessors", {"bufferView": view, "componentType": number, "type": shape, "count": len(values)})

    def add(self, points=BOX.triangles, material=RED, node=(), **attributes):
        attributes["POSITION"] = self.accessor(np.reshape(points, (-1, 3)))
        primitive = {"attributes": attributes, "material": self.put("materials", material)}
        self.put("nodes", {"mesh": self.put("meshes", {"primitives": [primitive]}), **dict(node)})
        return primitive

    def textured(self, pixels, name="a.png", **pbr):
        PIL.Image.fromarray(np.uint8(pixels)).save(self.path.with_name(name))
        index = self.put("textures", {"source": self.put("images", {"uri": name.replace(" ", "%20")})})
        return {"pbrMetallicRoughness": {"baseColorTexture": {"index": index}, **pbr}}

    def read(self, body="van", forward=None, up=None):
        uri = "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
        self.path.write_text(json.dumps({"buffers": [{"uri": uri}]} | self.json))
        return read_model(self.path, body, forward, up)


@pytest.fixture
def gltf(tmp_path):
    return Gltf(tmp_path)


def assert_is_the_red_box(model):
    corners, colours = model
    assert np.ptp(corners, axis=(0, 1)) == pytest.approx((5, 2, 1.5))
    np.testing.assert_allclose(colours - (0.9, 0.1, 0.1), 0, atol=0.01)


def test_a_factor_tints_a_texture_with_an_escaped_name(gltf):
    white = gltf.textured([[(255, 255, 255, 0)]], "my paint.png", **RED["pbrMetallicRoughness"])
    gltf.add(material=white, TEXCOORD_0=gltf.accessor(np.zeros((36, 2))))
    assert_is_the_red_box(gltf.read())
    assert [path.name for path in model_files(gltf.path)] == ["van.gltf", "my paint.png"]
    gltf.path.with_name("my paint.png").unlink()
    with pytest.raises(BadInputError, match=r"needs the file 'my paint\.png'"):
        gltf.read()


def test_vertex_colours_count_beside_a_material(gltf):
    gltf.add(material={}, COLOR_0=gltf.accessor([(53083, 655, 655, 65535)] * 36, "u2"))
    assert_is_the_red_box(gltf.read())


def test_a_pattern_shows_on_a_flat_side(gltf):
    stripe = gltf.textured([[(255, 0, 0), (0, 0, 255), (255, 0, 0), (255, 0, 0)]])
    gltf.add(material=stripe, TEXCOORD_0=gltf.accessor(BOX.triangles.reshape(-1, 3)[:, [2, 0]] / 5.01 + 0.5))
    corners, colours = gltf.read()
    blue = corners[(colours[..., 2] > 0.5).all(axis=1)][..., 0]
    assert (blue.min(), blue.max()) == pytest.approx((-1.25, 0), abs=0.2)


@pytest.mark.parametrize(("mode", "alpha"), [("BLEND", 0), ("BLEND", 0.5), ("BLEND", 1), ("MASK", 0.4), ("OPAQUE", 1)])
def test_a_shadow_or_floor_is_no_part_of_the_model(gltf, mode, alpha):
    gltf.add()
    gltf.add(SHEET, {"alphaMode": mode, "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, alpha]}})
    assert_is_the_red_box(gltf.read())


def test_a_floor_of_the_models_own_material_is_left_out(gltf):
    gltf.add(np.concatenate([BOX.triangles.reshape(-1, 3), SHEET]))
    assert_is_the_red_box(gltf.read())


def test_shoes_are_no_floor(gltf):
    gltf.add(BOX.triangles * (0.25, 1.1, 0.04) + (0, 0.9, 0))
    gltf.add(BOX.triangles * (0.15, 0.05, 0.06) + (0, 0.04, 0))
    assert len(gltf.read("person")[0]) == 24


def test_a_slightly_clear_body_is_drawn_over_solid_wheels(gltf):
    gltf.add(material={"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0.81, 0.01, 0.01, 0.8]}})
    gltf.add(BOX.triangles * (1, 0.2, 0.6) - (0, 0.6, 0))
    assert_is_the_red_box(gltf.read())


def test_strides_sparse_values_and_strips(gltf):
    side = np.array([(0, 0, 0, 9), (0, 0, 5, 9), (0, 1, 0, 9), (7, 7, 7, 9)])
    gltf.add()["mode"] = 5
    points, row, value = (gltf.accessor(*each) for each in ((side,), ([(3, 0)], "u2"), ([(0, 1, 5)],)))
    gltf.json["meshes"][0]["primitives"][0]["attributes"]["POSITION"] = points
    gltf.json["bufferViews"][points]["byteStride"] = 16
    sparse = {"count": 1, "indices": {"bufferView": row, "componentType": 5123}, "values": {"bufferView": value}}
    gltf.json["accessors"][points] |= {"type": "VEC3", "sparse": sparse}
    corners, _ = gltf.read("van", "+z", "+y")
    assert corners[..., ::2].tolist() == [[[0, 0], [5, 0], [0, 1]], [[5, 0], [0, 1], [5, 1]]]


def test_glass_is_drawn_and_a_beam_of_light_is_not(gltf):
    clear = {"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 1, 0.3]}}
    gltf.add()
    gltf.add(BOX.triangles * (1.01, 0.3, 0.3), clear)
    gltf.add(BOX.triangles[:4] * 0.5 + (0, 0, 6), clear)
    corners, _ = gltf.read()
    assert len(corners) == 24 and np.ptp(corners[..., 0]) == 5


def test_nodes_and_joints_place_their_meshes(gltf):
    lying = BOX.triangles[..., [0, 2, 1]] * 100
    gltf.add(lying, node={"scale": [0.01] * 3})
    weights = {"JOINTS_0": gltf.accessor(np.zeros((36, 4)), "u2"), "WEIGHTS_0": gltf.accessor([(1, 0, 0, 0)] * 36)}
    gltf.add(lying, node={"skin": 0, "translation": [9, 9, 9]}, **weights)
    gltf.json["skins"] = [{"joints": [0], "inverseBindMatrices": gltf.accessor(np.eye(4).reshape(1, 16))}]
    gltf.put("nodes", {"children": [0], "rotation": [-(0.5**0.5), 0, 0, 0.5**0.5], "translation": [3, 0, 0]})
    assert_is_the_red_box(gltf.read())


@pytest.mark.parametrize("declared", [True, False])
def test_a_compressed_mesh_is_refused_by_its_extension(gltf, declared):
    gltf.add()
    gltf.add()["extensions"] = {"KHR_draco_mesh_compression": {}}
    del gltf.json["accessors"][-1]["bufferView"]
    gltf.json["extensionsRequired"] = ["KHR_draco_mesh_compression"] * declared
    with pytest.raises(BadInputError, match="KHR_draco_mesh_compression"):
        gltf.read()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[1:])
def test_a_car_on_other_axes_is_refused_until_they_are_named(gltf, order):
    gltf.add(BOX.triangles[..., order])
    with pytest.raises(BadInputError, match=r"target\.model_forward and target\.model_up"):
        gltf.read("sedan")
    assert_is_the_red_box(gltf.read("sedan", "+" + "xyz"[order.index(2)], "+" + "xyz"[order.index(1)]))


def test_a_van_that_stands_askew_is_refused(gltf):
    gltf.add(node={"rotation": [0, np.sin(0.25), 0, np.cos(0.25)]})
    with pytest.raises(BadInputError, match="askew"):
        gltf.read()


def test_the_settings_turn_a_model_without_mirroring_it(tmp_path):
    box = trimesh.creation.box((5, 2, 1.5))
    box.visual.vertex_colors = (box.vertices > 0) * np.uint8(255)  # red ahead, green to the left, blue above
    box.export(tmp_path / "van.glb")
    turned = {"target__model": str(tmp_path / "van.glb"), "target__model_forward": "X", "target__model_up": "+z"}
    mesh = cast_of("day_chase", target__kind="van", world__traffic=0, **turned).models[0].poses[0]
    np.testing.assert_array_equal(mesh[..., COLOUR], mesh[..., :3] * (1, -1, -1) > (0, 0, 0.1))


def write_obj(folder, materials):
    lines = ["mtllib my van.mtl"]
    for name, scale in (("paint", 1), ("tyre", 0.5)):
        lines += [f"v {x} {y} {z}" for x, y, z in BOX.vertices * scale] + ["vt 0.5 0.75", f"usemtl {name}"]
        lines += ["f " + " ".join(f"{corner - 8}/-1" for corner in face) for face in BOX.faces]
    (folder / "van.obj").write_text("\r\n".join(lines))
    if materials:
        (folder / "my van.mtl").write_text(materials)
    return folder / "van.obj"


@pytest.mark.parametrize("start", range(8))
def test_a_concave_face_keeps_its_hollow_and_takes_the_only_material(tmp_path, start):
    side = np.roll([(0, 0), (5, 0), (5, 2), (3, 2), (3, 1), (1, 1), (1, 2), (0, 2)], start, axis=0)
    (tmp_path / "maps").mkdir()
    PIL.Image.new("RGB", (1, 1), "red").save(tmp_path / "maps/a.png")
    (tmp_path / "a.mtl").write_text("newmtl scan\nmap_Kd C:\\van\\maps\\a.png")
    (tmp_path / "a.obj").write_text("mtllib a.mtl\n" + "".join(f"v 0 {y} {z}\n" for z, y in side) + "f 1 2 3 4 5 6 7 8")
    corners, colours = read_model(tmp_path / "a.obj", "van", "+z", "+y")
    assert trimesh.triangles.area(corners).sum() == pytest.approx(8) and (colours == (1, 0, 0)).all()


@pytest.mark.parametrize("paint", ["Kd 0.8 0.2 0.2", "Kd 1 1 1\nmap_Kd -s 1 1 1 C:\\Users\\me\\RED paint.png"])
def test_an_obj_has_its_materials(tmp_path, paint):
    PIL.Image.fromarray(np.uint8([[(204, 51, 51)], [(0, 0, 0)]])).save(tmp_path / "red paint.png")
    path = write_obj(tmp_path, f"newmtl paint\n{paint}\nTr 1\nnewmtl tyre\nKd 0.05 0.05 0.05\nTr 1")
    corners, colours = read_model(path, "van", None, None)
    assert [np.ptp(part[..., 0]) for part in (corners[:12], corners[12:])] == [5, 2.5]
    np.testing.assert_allclose(colours[[0, -1], 0], [(0.8, 0.2, 0.2), (0.05, 0.05, 0.05)])


@pytest.mark.parametrize(
    ("materials", "message"),
    [
        ("", r"needs the file 'my van\.mtl'"),
        ("newmtl paint\nKd 1 0 0", "the material 'tyre'"),
        ("newmtl paint\nmap_Kd gone.png\nnewmtl tyre", r"needs the file 'gone\.png'"),
        ("newmtl paint\nd 0\nnewmtl tyre\nTr 1", "all of it is transparent"),
    ],
)
def test_what_an_obj_lacks_is_named(tmp_path, materials, message):
    with pytest.raises(BadInputError, match=message):
        read_model(write_obj(tmp_path, materials), "van", None, None)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["glb", "obj"]), st.floats(0, 1), st.binary(max_size=2), st.booleans())
def test_a_damaged_file_gives_a_model_or_a_message(tmp_path_factory, suffix, share, junk, cut):
    path = tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    BOX.export(path)
    data = path.read_bytes()
    at = int(share * len(data))
    path.write_bytes(data[:at] + junk + data[at + len(junk) :] * (not cut))
    try:
        assert np.isfinite(read_model(path, "van", None, None)).all()
    except BadInputError as error:
        assert path.name in str(error)
