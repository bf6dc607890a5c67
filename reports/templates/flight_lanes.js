// What the timeline shows of a real flight, and of a replay of it.
const shown = (value, unit) => (value === null ? "none" : `${value.toFixed(1)} ${unit}`);

function pairLane(title, unit, first, second, guides = []) {
  const lines = [{ values: first, colour: "blue" }, second && { values: second, colour: "amber", base: null }].filter(Boolean);
  const all = lines.flatMap((line) => line.values);
  return {
    title, height: 40, lines, guides, low: -largest(all.filter((value) => value < 0), 0), high: 1.05 * largest([...all, ...guides], 1),
    read: (i) => lines.map((line) => shown(line.values[i], unit)).join(", "),
  };
}

const shareLane = (title, colour, values, none) => values && {
  title, height: 28, colour, values, low: 0, high: largest(values, 1), read: (i) => values[i]?.toFixed(2) ?? none,
};

const lanes = [
  shareLane("The replay's overlap with the flight's box", "blue", run.agreement, "not compared"),
  shareLane("Its overlap with the label", "green", run.overlap, "no label"),
  run.difference && pairLane("Its command's difference from the flight's", "m/s", run.difference),
  shareLane("Tracker's confidence in flight", "pink", run.confidence, "none given"),
  pairLane("Range, as estimated", "m", run.range, null, [run.wanted_range_m]),
  pairLane(run.beneath ? "Height above home (blue), and the range finder (amber)" : "Height above home", "m", run.height, run.beneath),
  pairLane("Speed (blue), and as asked for (amber)", "m/s", run.speed, run.asked),
  {
    title: "Flown by the stack (amber where the envelope acted)", height: 10, mark: (i) => (run.flown[i] ? (run.limited[i] ? "amber" : "green") : "well"),
    read: (i) => `${run.flown[i] ? "yes" : "no"} · ${run.states[run.state[i]]}`,
  },
  ...spaceLanes,
  { title: run.agreement ? "Departures and events" : "Losses and events", height: 10, events: true, read: (i) => happening(i).join(" · ") },
].filter(Boolean);
