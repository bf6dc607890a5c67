"""Draw the `progress.csv` of `examples/train_ppo.py`.

python benchmarks/learning_curve.py controllers/policies/ppo.csv docs/pictures/learning-curve.svg
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from testbed.reports.charts import HEIGHT, PALETTE, WIDTH, Axes, Line, svg_points
from testbed.reports.pages import render

EPISODE_STEPS, MOST_A_STEP = 600, 1.5

progress = pd.read_csv(sys.argv[1])
millions = progress["time/total_timesteps"] / 1e6
axes = Axes("PPO on Follow-v0", np.array([0, np.ceil(millions.max())]), "Million steps", "Mean of 100 episodes")
shares = {
    "Time before it is lost, as a share of 60 s": progress["rollout/ep_len_mean"] / EPISODE_STEPS,
    "Return, as a share of the most possible": progress["rollout/ep_rew_mean"] / (EPISODE_STEPS * MOST_A_STEP),
}
lines = [
    (Line(label, [], colour), svg_points(millions / axes.x[-1] * WIDTH, (1 - share) * HEIGHT), [])
    for (label, share), colour in zip(shares.items(), PALETTE, strict=False)
]
chart = render("chart.html", axes=axes, lines=lines, labels=[[label] for label in shares], width=WIDTH, height=HEIGHT)
Path(sys.argv[2]).write_text(chart.replace("<svg ", '<svg width="480" style="background:white" ', 1), encoding="utf-8")
