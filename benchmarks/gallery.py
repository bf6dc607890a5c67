"""Makes docs/gallery.md with its pictures, and the README's animation, from the shipped scenarios.

python benchmarks/gallery.py docs
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from testbed.export.flown import film
from testbed.loop.cameras import open_camera
from testbed.loop.simulation import Simulation
from testbed.reports.video import draw_boxes
from testbed.scenario.loading import load_scenario, shipped

STILL_AT_S = {
    "night_chase": 10,
    "occlusion": 14.6,
    "viewpoint": 15,
    "fog": 5.5,
    "search": 2,
    "hill_climb": 30,
    "street_canyon": 8,
    "forest_trail": 4,
}
CLIPS = (("night_chase", 8.5), ("occlusion", 5), ("hill_climb", 28), ("forest_trail", 2))


def pictures(name, start_s, count):
    """Fly without pictures, then film the wanted frames, with a second before them for the exposure to settle."""
    scenario = load_scenario(name, tracker="truth", settings={"autopilot.link": "direct"})
    with (
        closing(Simulation(scenario, pictures=False, oracle=True)) as flight,
        closing(open_camera(scenario, flight.world)) as camera,
    ):
        for number, flown in enumerate(film(flight)):
            shot = flown.shot
            if shot.t_s > start_s - 1:
                frame = camera.capture(shot.t_s, shot.pose, shot.velocity, shot.turn_rate)
                if shot.t_s >= start_s and number % 3 == 0:
                    yield Image.fromarray(draw_boxes(frame.image, frame.truth.box, None, None))
                    if not (count := count - 1):
                        return


def main(docs):
    (docs / "pictures").mkdir(exist_ok=True)
    cells = []
    for name in shipped():
        if (scenario := load_scenario(name)).renderer.backend == "embedded":
            next(pictures(name, STILL_AT_S.get(name, 12), 1)).save(docs / "pictures" / f"{name}.jpg", quality=82)
            cells.append(f"![](pictures/{name}.jpg)<br>**`{name}`** {scenario.description}")
    rows = "".join(f"| {' | '.join(pair)} |\n" for pair in np.reshape(cells + [""] * (len(cells) % 2), (-1, 2)))
    intro = (
        "One frame of each shipped scenario on the embedded renderer, with the true box, from `benchmarks/gallery.py`."
    )
    (docs / "gallery.md").write_text(f"# Gallery\n\n{intro}\n\n| | |\n| --- | --- |\n{rows}", encoding="utf-8")
    first, *rest = (
        each.resize((480, 360), Image.LANCZOS) for name, start_s in CLIPS for each in pictures(name, start_s, 28)
    )
    first.save(docs / "pictures" / "chases.webp", save_all=True, append_images=rest, duration=100, loop=0, quality=55)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
