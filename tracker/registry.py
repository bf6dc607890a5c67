"""Make a tracker from its name. Heavy libraries are imported only for the tracker that needs them."""

from collections.abc import Mapping
from typing import Any

from testbed.core.plugins import load_class
from testbed.tracker.types import Tracker, as_seeker

BUILT_IN = ("ossl", "csrt", "kcf", "nanotrack", "vit", "dasiamrpn")
ENTRY_POINTS = "testbed.trackers"


def make_tracker(spec: str, options: Mapping[str, Any] | None = None, searching: bool = False) -> Tracker:
    """`spec` is a built-in name, an installed entry point, `module:Class` or `file.py:Class`.

    If it will be `searching`, one that needs a first box is refused at once.
    """
    from testbed.tracker.adapters import Guarded

    made = _make(spec, options or {})
    return Guarded(spec, as_seeker(made) if searching else made)


def _make(spec: str, options: Mapping[str, Any]) -> Tracker:
    if spec == "ossl":
        from testbed.tracker.ossl import Ossl
        from testbed.tracker.settings import read_settings

        return Ossl(read_settings(options))
    if spec in BUILT_IN:
        from testbed.tracker.opencv import built_in

        return built_in(spec, options)
    import cv2

    from testbed.tracker.adapters import adapt

    source, colon, name = spec.rpartition(":")
    outer, *inner = name.split(".") if colon else [name]  # as in cv2:TrackerMIL.create
    if source == "cv2" and not hasattr(cv2, outer) and hasattr(cv2.legacy, outer):
        source = "cv2.legacy"  # where OpenCV moved the trackers that most tutorials name
    factory = load_class(source + colon + outer, ENTRY_POINTS, BUILT_IN)
    for attribute in inner:
        factory = getattr(factory, attribute, None)
    return adapt(spec, factory, options)
