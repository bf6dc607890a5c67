"""Files of a site, made with pyproj and so apart from the testbed's own conversion."""

from datetime import datetime, timedelta, timezone
from xml.sax.saxutils import quoteattr

import numpy as np
import pyproj
import pytest
import rasterio

from testbed.scenario.loading import load_scenario


class Files:
    def __init__(self, folder, origin=(46.5, 7.9)):
        self.folder, self.origin = folder, origin
        self.projection = pyproj.Proj(proj="aeqd", lat_0=origin[0], lon_0=origin[1], ellps="WGS84")
        self._nodes, self._ways, self._rest = {}, [], []

    def at(self, origin):
        return Files(self.folder, origin)

    def degrees(self, spots):
        north, east = np.array(spots, float).T[:2]
        return np.c_[self.projection(east.tolist(), north.tolist(), inverse=True)[::-1]]

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8")
        return str(self.folder / name)

    def points(self, spots, t_s=None, tag="trkpt"):
        """Spots may have heights. A time of NaN is left out."""
        rows, began = [], datetime(2024, 5, 1, 23, 59, 40, tzinfo=timezone.utc)
        for i, (lat, lon) in enumerate(self.degrees(spots)):
            height = f"<ele>{spots[i][2]}</ele>" if len(spots[i]) > 2 else ""
            known = t_s is not None and np.isfinite(t_s[i])
            time = f"<time>{(began + timedelta(seconds=float(t_s[i]))).isoformat()}</time>" if known else ""
            rows.append(f'<{tag} lat="{lat:.8f}" lon="{lon:.8f}">{height}{time}</{tag}>')
        return "".join(rows)

    def gpx(self, body):
        return self.write("a.gpx", f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>')

    def track(self, spots, t_s=None):
        return self.gpx(f"<trk><trkseg>{self.points(spots, t_s)}</trkseg></trk>")

    def way(self, spots, **tags):
        """None stands for a node that the file lacks."""
        refs = [self._nodes.setdefault(spot, len(self._nodes) + 1) if spot else 10**6 for spot in spots]
        self._ways.append((refs, tags))
        return len(self._ways)

    def ring(self, south, west, north, east, **tags):
        return self.way([(south, west), (north, west), (north, east), (south, east), (south, west)], **tags)

    def node(self, spot, **tags):
        ((lat, lon),) = self.degrees([spot])
        self._rest.append(f'<node id="{10**5 + len(self._rest)}" lat="{lat:.7f}" lon="{lon:.7f}">{_tags(tags)}</node>')

    def multipolygon(self, ways, **tags):
        members = "".join(f'<member type="way" ref="{way}" role=""/>' for way in ways)
        self._rest.append(
            f'<relation id="{len(self._rest) + 1}">{members}{_tags(tags | {"type": "multipolygon"})}</relation>'
        )

    def osm(self, sign=1, ways_first=False):
        places = enumerate(self.degrees(list(self._nodes)), 1)
        nodes = [f'<node id="{sign * i}" lat="{lat:.7f}" lon="{lon:.7f}"/>' for i, (lat, lon) in places]
        ways = [
            f'<way id="{i}">' + "".join(f'<nd ref="{sign * ref}"/>' for ref in refs) + f"{_tags(tags)}</way>"
            for i, (refs, tags) in enumerate(self._ways, 1)
        ]
        body = "\n".join((ways + nodes if ways_first else nodes + ways) + self._rest)
        return self.write("a.osm", f'<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6">\n{body}\n</osm>')

    def tif(self, heights_m, crs, cell, cells=120, unit=None, nodata=None):
        """`heights_m` is a function of north and east, and gives the file's own values."""
        to_crs = pyproj.Transformer.from_crs(4326, pyproj.CRS(crs).to_2d(), always_xy=True)
        x, y = to_crs.transform(*self.origin[::-1])
        axis = (np.arange(cells) + 0.5 - cells / 2) * cell
        east, north = self.projection(*to_crs.transform(*np.meshgrid(x + axis, y - axis), direction="INVERSE"))
        transform = rasterio.Affine(cell, 0, x - cells / 2 * cell, 0, -cell, y + cells / 2 * cell)
        with rasterio.open(
            self.folder / "a.tif", "w", "GTiff", cells, cells, 1, crs, transform, "float32", nodata
        ) as file:
            file.write(heights_m(north, east).astype("float32"), 1)
            file.units = (unit,)
        return str(self.folder / "a.tif")

    def scenario(self, name="day_chase", site=None, **settings):
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        if site is not None:
            settings["world.site"] = {"origin_deg": list(self.origin)} | site
        return load_scenario(name, settings={"duration_s": 20, "world.traffic": 0, "world.size_m": 300} | settings)


def _tags(tags):
    return "".join(f'<tag k="{key.replace("__", ":")}" v={quoteattr(str(value))}/>' for key, value in tags.items())


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "testbed.world.sites.store.cache_folder",
        lambda name: (tmp_path / name).mkdir(parents=True, exist_ok=True) or tmp_path / name,
    )
    return Files(tmp_path)
