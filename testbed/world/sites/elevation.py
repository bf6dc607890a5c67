"""The heights of a GeoTIFF, at spots in metres."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import rasterio
from rasterio.fill import fillnodata
from rasterio.windows import Window
from scipy import ndimage

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.world.grading import HORIZON_M
from testbed.world.sites.extents import SPREAD, Extent, beside, check_file, corners_of
from testbed.world.sites.tags import FOOT_M

MOST_BYTES = 1_000_000_000
NEAR_CELLS, FAR_CELLS, MOST_READ = 1500, 400, 8000  # along each side: kept of the site, kept of the horizon, and read
POSSIBLE_M = (-450.0, 9000.0)  # anything else stands for no data
INLAND_M = 40.0  # where all else is higher than this, so does 0
LEAST_KNOWN = 0.5  # of the route
BLEND_CELLS = 8


class _Patch(NamedTuple):
    """A window of the raster, with its holes filled."""

    spline: Array
    known: Array
    first: Array  # row and column of its corner in the raster
    step: Array  # rows and columns of the raster in each of its cells

    def cells(self, pixels: Array) -> Array:
        return (pixels - self.first) / self.step - 0.5

    def heights_m(self, pixels: Array) -> Array:
        cells = self.cells(pixels).clip(0, np.subtract(self.known.shape, 1))
        return np.asarray(ndimage.map_coordinates(self.spline, cells.T, prefilter=False, mode="nearest"))


class Elevation:
    """Call it for metres above sea level. Holes are filled from their rims, and the edges run out level."""

    def __init__(self, path: Path, unit: str | None, place: Place, box: Array) -> None:
        self._path, self._place = path, place
        with _reading(path) as raster:
            self.extent, self._metres = _extent(raster), _metres_each(raster, unit, path)
            self._to_raster, self._to_pixels = _transformer(raster), ~raster.transform
            self._middle_deg = sum(raster.bounds[::2]) / 2 if raster.crs.is_geographic else None
            self._near = self._patch(raster, box, NEAR_CELLS)
            self._far = self._patch(raster, box + HORIZON_M * SPREAD, FAR_CELLS) or self._near

    def __call__(self, spots: Array) -> Array:
        assert self._near and self._far
        pixels = self._pixels(spots)
        cells = self._near.cells(pixels)
        beyond = (np.maximum(-cells, cells + 1 - self._near.known.shape).max(1) / BLEND_CELLS).clip(0, 1)
        return np.asarray((1 - beyond) * self._near.heights_m(pixels) + beyond * self._far.heights_m(pixels))

    def notes_on(self, route: Array) -> list[str]:
        """Refuses a route that it knows too little of."""
        known = 0.0
        if self._near:
            cells = np.floor(self._near.cells(self._pixels(route)) + 0.5).T
            known = float(ndimage.map_coordinates(self._near.known, cells, order=0).mean())
        if known < LEAST_KNOWN:
            raise BadInputError(
                f"{self._path} has heights for {known:.0%} of the target's route. The elevation model lies "
                f"{self.extent}, and the route {Extent.around(self._place.to_degrees(route))}."
            )
        lacking = f"{max(1 - known, 0.01):.0%} of the route is in holes of the elevation model, or beyond it"
        return [f"{lacking}, and has the heights that are nearest."] * (known < 1)

    def check_unit(self, waypoints: Array) -> None:
        """Many files in feet do not say so, and a track's own heights show it."""
        mine_m, theirs_m = np.median(self(waypoints[:, :2])), np.median(waypoints[:, 2])
        if self._metres == 1 and theirs_m > INLAND_M and abs(mine_m * FOOT_M / theirs_m - 1) < 0.15:
            raise BadInputError(
                f"{self._path} reads {mine_m:.0f} where the route is {theirs_m:.0f} m high, so it seems to be in feet. "
                "Set world.site.elevation_unit to ft or m."
            )

    def _pixels(self, spots: Array) -> Array:
        """Rows and columns, from the raster's corner."""
        latitudes, longitudes = self._place.to_degrees(spots).T
        longitudes = beside(longitudes, (self.extent.west + self.extent.east) / 2)
        x, y = self._to_raster.transform(longitudes.tolist(), latitudes.tolist())
        x = np.array(x) if self._middle_deg is None else beside(np.array(x), self._middle_deg)
        with np.errstate(invalid="ignore"):  # a projection has no answer far from its home
            pixels = np.c_[x, y, np.ones(len(x))] @ np.reshape(self._to_pixels[:6], (2, 3))[::-1].T
        return np.nan_to_num(pixels, nan=-1e9, posinf=-1e9, neginf=-1e9)

    def _patch(self, raster: Any, box: Array, most_cells: int) -> _Patch | None:
        pixels = self._pixels(corners_of(box))
        middle, half = pixels.mean(0), np.ptp(pixels, axis=0) / 2 + 3
        half = np.minimum(half, MOST_READ / 2) if most_cells == FAR_CELLS else half
        first, end = (np.rint(middle + way * half).clip(0, raster.shape).astype(int) for way in (-1, 1))
        if (end <= first).any():
            return None
        shape = np.minimum(end - first, most_cells)
        read = raster.read(1, window=Window(*first[::-1], *(end - first)[::-1]), out_shape=tuple(shape), masked=True)
        with np.errstate(over="ignore", invalid="ignore"):
            heights_m = (read.astype(float).filled(np.nan) * raster.scales[0] + raster.offsets[0]) * self._metres
        known = (heights_m > POSSIBLE_M[0]) & (heights_m < POSSIBLE_M[1])
        land = known & (heights_m != 0)
        known = land if land.any() and heights_m[land].min() > INLAND_M else known
        if not known.any():
            return None
        if not known.all():
            nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
            heights_m = fillnodata(heights_m[tuple(nearest)], known.astype(np.uint8), 60, 3)
        return _Patch(
            ndimage.spline_filter(heights_m, mode="nearest"), known.astype(np.uint8), first, (end - first) / shape
        )


def middle_of(path: Path) -> Place:
    with _reading(path) as raster:
        return _extent(raster).middle


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    check_file(path, "elevation", MOST_BYTES, "Cut out your site, as with `gdalwarp -te`.")
    pyproj.network.set_network_enabled(False)
    try:
        with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=64, GTIFF_REPORT_COMPD_CS=True):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(path.resolve(), driver="GTiff") as raster:  # other formats may name files on a network
                if not raster.crs or raster.transform.is_identity:
                    raise BadInputError(f"{path} does not say where it lies. Save it as a GeoTIFF with a projection.")
                if raster.count > 2:
                    raise BadInputError(f"{path} has {raster.count} bands, like a picture. It needs one, of heights.")
                yield raster
    except (rasterio.errors.RasterioError, pyproj.exceptions.ProjError) as error:
        raise BadInputError(f"{path} is not a whole GeoTIFF with a known projection: {str(error)[:300]}") from error


def _transformer(raster: Any) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(4326, pyproj.CRS(raster.crs.to_wkt()).to_2d(), always_xy=True, force_over=True)


def _extent(raster: Any) -> Extent:
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 9)] * 2), axis=2).reshape(-1, 2)
    x, y = np.reshape(raster.transform[:6], (2, 3)) @ np.c_[shares * raster.shape[::-1], np.ones(len(shares))].T
    degrees = np.c_[_transformer(raster).transform(x, y, direction="INVERSE")[::-1]]
    return Extent.around(np.roll(degrees, -(len(degrees) // 2), axis=0))


def _metres_each(raster: Any, unit: str | None, path: Path) -> float:
    """A file that is laid out in feet may have its heights in either."""
    if raster.dtypes[0] == "uint8" and raster.scales[0] == 1 and not (unit or raster.units[0]):
        raise BadInputError(
            f"{path} has values of 8 bits, like a picture of shaded hills. If they are heights, set "
            "world.site.elevation_unit."
        )
    axes = pyproj.CRS(raster.crs.to_wkt()).axis_info
    said = (unit or raster.units[0] or (axes[2].unit_name if len(axes) > 2 else "")).lower()
    if any(word in said for word in ("ft", "foot", "feet")):
        return FOOT_M
    if said in ("m", "metre", "metres", "meter", "meters") or not (said or "foot" in axes[0].unit_name.lower()):
        return 1.0
    cause = (
        f"gives its heights in '{said}'" if said else "is laid out in feet, and does not say what its heights are in"
    )
    raise BadInputError(f"{path} {cause}. Set world.site.elevation_unit to m or ft.")
