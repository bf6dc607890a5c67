// The lanes under the video. `run` holds a value for each stored frame, null where there is none.
const run = JSON.parse(document.getElementById("run-data").textContent);
const LABEL_PX = 22;
const AXIS_PX = 20;

const frameAt = (seconds) => Math.round(seconds * run.fps);
const rangeLimit = 2 * run.band_m;
const within = (value, low, high) => Math.min(Math.max(value, low), high);

function happening(frame) {
  const losses = run.losses.filter((loss) => frameAt(loss.start_s) <= frame && frame < frameAt(loss.end_s));
  const events = run.events.filter((event) => Math.abs(frameAt(event.t_s) - frame) <= run.fps / 2);
  return [...losses.map((loss) => `${loss.symptom}: ${loss.cause}`), ...events.map((event) => event.text)];
}

const lanes = [
  {
    title: "Overlap with the truth", height: 44, colour: "amber", values: run.overlap, low: 0, high: 1,
    read: (i) => run.overlap[i]?.toFixed(2) ?? "not scored: hidden",
  },
  {
    title: "Tracker's confidence", height: 30, colour: "pink", values: run.confidence, low: 0, high: 1,
    read: (i) => run.confidence[i]?.toFixed(2) ?? "none given",
  },
  {
    title: "Target visible", height: 30, colour: "green", values: run.visible, low: 0, high: 1,
    read: (i) => (run.visible[i] === null ? "outside the picture" : `${Math.round(100 * run.visible[i])}%`),
  },
  {
    title: `Range error, ±${run.band_m} m allowed`, height: 52, colour: "blue", values: run.range_error,
    low: -rangeLimit, high: rangeLimit, guides: [-run.band_m, run.band_m],
    read: (i) => (run.range_error[i] === null ? "" : `${run.range_error[i] > 0 ? "+" : ""}${run.range_error[i].toFixed(1)} m`),
  },
  {
    title: "Following (amber at a limit)", height: 10, mark: (i) => (run.following[i] ? (run.limited[i] ? "amber" : "green") : "fail"),
    read: (i) => [run.following[i] ? "yes" : "no", run.limited[i] && "at a limit", run.states[run.state[i]]].filter(Boolean).join(" · "),
  },
  { title: "Losses and events", height: 10, events: true, read: (i) => happening(i).join(" · ") },
];

function addLabels(timeline) {
  let top = 0;
  for (const lane of lanes) {
    const label = Object.assign(document.createElement("p"), { textContent: lane.title });
    label.style.top = `${top + 4}px`;
    lane.readout = label.appendChild(document.createElement("b"));
    timeline.append(label);
    lane.top = top + LABEL_PX;
    top = lane.top + lane.height;
  }
  timeline.style.height = `${top + AXIS_PX}px`;
}

// One column a pixel, with the extremes of its frames: a one-frame dip still shows in a ten-minute run.
function drawValues(pen, lane, columns, colour) {
  const y = (value) => lane.top + lane.height * (1 - (within(value, lane.low, lane.high) - lane.low) / (lane.high - lane.low));
  pen.fillStyle = colour(lane.colour);
  for (const { x, width, first, stop } of columns) {
    const known = lane.values.slice(first, stop).filter((value) => value !== null);
    if (!known.length) continue;
    const joined = x > 0 && width < 3 ? (lane.values[first - 1] ?? known[0]) : known[0];
    const upper = y(Math.max(...known, joined)), lower = y(Math.min(...known, joined));
    pen.globalAlpha = 0.18;
    pen.fillRect(x, y(0), width, (upper + lower) / 2 - y(0));
    pen.globalAlpha = 1;
    pen.fillRect(x, upper - 0.75, width, lower - upper + 1.5);
  }
  pen.fillStyle = colour("grey");
  for (const guide of lane.guides ?? []) {
    for (let x = 0; x < pen.canvas.clientWidth; x += 8) pen.fillRect(x, y(guide), 4, 0.6);
  }
}

function drawMarks(pen, lane, columns, colour) {
  const worstFirst = ["fail", "amber", "green"];
  for (const { x, width, first, stop } of columns) {
    const marks = new Set(Array.from({ length: stop - first }, (_, i) => lane.mark(first + i)));
    pen.fillStyle = colour(worstFirst.find((mark) => marks.has(mark)));
    pen.fillRect(x, lane.top, width, lane.height);
  }
}

function drawEvents(pen, lane, xOf, colour) {
  pen.fillStyle = colour("fail");
  for (const loss of run.losses) {
    const x = xOf(frameAt(loss.start_s));
    pen.fillRect(x, lane.top, Math.max(2, xOf(frameAt(loss.end_s)) - x), lane.height);
  }
  pen.fillStyle = colour("ink");
  for (const event of run.events) pen.fillRect(xOf(frameAt(event.t_s)) - 1, lane.top, 2, lane.height);
}

function drawAxis(pen, view, xOf, colour) {
  const { clientWidth: width, clientHeight: height } = pen.canvas;
  const step = [0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600].find((s) => xOf(s * run.fps) - xOf(0) > 60) ?? 1800;
  pen.fillStyle = colour("soft");
  pen.font = "11px system-ui, sans-serif";
  for (let s = Math.ceil(view.first / run.fps / step) * step; xOf(s * run.fps) < width - 30; s += step) {
    pen.fillRect(xOf(s * run.fps), height - AXIS_PX, 1, 14);
    pen.fillText(`${s} s`, xOf(s * run.fps) + 4, height - 5);
  }
  if (run.frames < run.planned && xOf(run.frames) < width - 70) {
    pen.fillText("not flown", xOf(run.frames) + 10, lanes[0].top + lanes[0].height / 2 + 4);
  }
}

// `view` is the stretch of planned frames on show: { first, count }.
function drawTimeline(canvas, view) {
  const style = getComputedStyle(canvas), cache = {};
  const colour = (name) => (cache[name] ??= style.getPropertyValue(`--${name}`));
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const xOf = (frame) => Math.round(((frame - view.first) / view.count) * canvas.width) / devicePixelRatio;
  const columns = [], end = Math.min(view.first + view.count, run.frames);
  for (let first = view.first, stop; first < end; first = stop) {
    for (stop = first + 1; stop < end && xOf(stop) === xOf(first); ) stop++;
    columns.push({ x: xOf(first), width: xOf(stop) - xOf(first), first, stop });
  }
  for (const lane of lanes) {
    pen.fillStyle = colour("well");
    pen.fillRect(0, lane.top, canvas.clientWidth, lane.height);
    if (lane.values) drawValues(pen, lane, columns, colour);
    else if (lane.mark) drawMarks(pen, lane, columns, colour);
    else drawEvents(pen, lane, xOf, colour);
  }
  drawAxis(pen, view, xOf, colour);
}
