// What the timeline shows of a simulated run.
// Its scale grows to hold the largest error, so that none is drawn smaller than it was.
function errorLane(name, values, band_m) {
  const high = largest(values, 2 * band_m) || 1;
  return {
    title: `${name} error, following within ±${band_m} m`, height: 34, colour: "blue", values, low: -high, high, guides: [-band_m, band_m],
    read: (i) => (values[i] === null ? "" : `${values[i] > 0 ? "+" : ""}${values[i].toFixed(1)} m`),
  };
}

// The ground below the drone, with the drone and the target over it.
function profileLane({ ground, target, drone }) {
  const known = [...ground, ...target, ...drone].filter((value) => value !== null);
  const scale = { low: known.reduce((a, b) => Math.min(a, b)) - 2, high: known.reduce((a, b) => Math.max(a, b)) + 1 };
  const metres = (value) => `${value.toFixed(1)} m`;
  return {
    title: "Height above home: drone (blue), target (green), ground below the drone", height: 64, ...scale,
    lines: [{ values: ground, colour: "earth", base: scale.low }, { values: target, colour: "green", base: null }, { values: drone, colour: "blue", base: null }],
    read: (i) => (drone[i] === null ? "" : `${metres(drone[i])}, ${metres(target[i])}, ${metres(ground[i])}`),
  };
}

const lanes = [
  {
    title: "Overlap with the truth", height: 34, colour: "amber", values: run.overlap, low: 0, high: 1,
    read: (i) => run.overlap[i]?.toFixed(2) ?? (run.has_boxes ? "not scored: hidden" : "no boxes reported"),
  },
  {
    title: "Tracker's confidence", height: 22, colour: "pink", values: run.confidence, low: 0, high: largest(run.confidence, 1),
    read: (i) => run.confidence[i]?.toFixed(2) ?? "none given",
  },
  {
    title: "Target visible", height: 22, colour: "green", values: run.visible, low: 0, high: 1,
    read: (i) => (run.visible[i] === null ? "outside the picture" : `${Math.round(100 * run.visible[i])}%`),
  },
  errorLane("Range", run.range_error, run.range_band_m),
  errorLane("Height", run.height_error, run.height_band_m),
  run.heights && profileLane(run.heights),
  {
    title: "Clearance", height: 22, colour: "grey", values: run.clearance, low: 0, high: run.clearance_sensed_m,
    read: (i) => (run.clearance[i] >= run.clearance_sensed_m ? `${run.clearance_sensed_m} m or more` : `${run.clearance[i]?.toFixed(1) ?? "n/a"} m`),
  },
  {
    title: "Following (amber at a limit)", height: 10, mark: (i) => (run.following[i] ? (run.limited[i] ? "amber" : "green") : "fail"),
    read: (i) => [run.following[i] ? "yes" : "no", run.limited[i] && "at a limit", run.states[run.state[i]]].filter(Boolean).join(" · "),
  },
  run.envelope && {
    title: "Safety envelope", height: 10, mark: (i) => (run.envelope[i] < 0 ? "well" : "amber"),
    read: (i) => run.envelopes[run.envelope[i]] ?? "not acting",
  },
  ...spaceLanes,
  { title: "Losses and events", height: 10, events: true, read: (i) => happening(i).join(" · ") },
].filter(Boolean);
