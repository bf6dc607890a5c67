// The lanes under the video. `run` holds a value for each stored frame, null where there is none.
const $ = (selector) => document.querySelector(selector);
const run = JSON.parse($("#run-data").textContent);
const AXIS_PX = 20;

const frameAt = (seconds) => Math.round(seconds * run.fps);
const within = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values, least) => values.reduce((most, value) => Math.max(most, Math.abs(value)), least);

function happening(frame) {
  const near = (other) => Math.abs(other - frame) <= run.fps / 2;
  const losses = run.losses.filter((loss) => frameAt(loss.start_s) <= frame && frame < frameAt(loss.end_s));
  return [
    ...(run.collision && near(run.collision.frame) ? [run.collision.title] : []),
    ...(run.miss && near(run.miss.frame) ? [run.miss.title] : []),
    ...losses.map((loss) => `${loss.symptom}: ${loss.cause}`),
    ...run.events.filter((event) => near(frameAt(event.t_s))).map((event) => event.text),
  ];
}

function addLabels(timeline) {
  for (const lane of lanes) {
    lane.label = Object.assign(document.createElement("p"), { textContent: `${lane.title} ` });
    lane.label.style.marginBottom = `${lane.height}px`;
    lane.readout = lane.label.appendChild(document.createElement("b"));
    timeline.append(lane.label);
  }
  timeline.style.paddingBottom = `${AXIS_PX}px`;
}

// A read-out that needed a second line keeps it, so that the lanes do not jump about during play.
function readLanes(frame, afresh = false) {
  for (const lane of lanes) {
    lane.readout.textContent = lane.read(frame);
    if (afresh) lane.label.style.minHeight = "";
  }
  const heights = lanes.map((lane) => lane.label.offsetHeight);
  lanes.forEach((lane, i) => (lane.label.style.minHeight = `${heights[i]}px`));
}

// One column a pixel, with the extremes of its frames: a one-frame dip still shows in a ten-minute run.
function drawValues(pen, lane, columns, colour) {
  const y = (value) => lane.top + 1 + (lane.height - 2) * (1 - (within(value, lane.low, lane.high) - lane.low) / (lane.high - lane.low));
  const { base = 0 } = lane;  // the values are shaded down to it
  pen.fillStyle = colour(lane.colour);
  for (const { x, width, first, stop } of columns) {
    const known = lane.values.slice(first, stop).filter((value) => value !== null);
    if (!known.length) continue;
    const joined = x > 0 && width < 3 ? (lane.values[first - 1] ?? known[0]) : known[0];
    const upper = y(Math.max(...known, joined)), lower = y(Math.min(...known, joined));
    pen.globalAlpha = 0.18;
    if (base !== null) pen.fillRect(x, y(base), width, (upper + lower) / 2 - y(base));
    pen.globalAlpha = 1;
    pen.fillRect(x, upper - 0.75, width, lower - upper + 1.5);
  }
  pen.fillStyle = colour("grey");
  for (const guide of lane.guides ?? []) {
    for (let x = 0; x < pen.canvas.clientWidth; x += 8) pen.fillRect(x, y(guide), 4, 0.6);
  }
}

function drawMarks(pen, lane, columns, colour) {
  const worstFirst = ["fail", "amber", "green", "well"];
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
  pen.fillStyle = colour("amber");
  if (run.miss) pen.fillRect(xOf(run.miss.frame) - 2, lane.top, 4, lane.height);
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
}

function drawEnd(pen, xOf, colour) {
  const x = Math.min(xOf(run.frames), xOf(run.planned) - 3), middle = (lane) => lane.top + lane.height / 2 + 4;
  const hasRoom = x < pen.canvas.clientWidth - 70;
  if (run.frames < run.planned && hasRoom) pen.fillText("not flown", x + 10, middle(lanes[1]));
  if (!run.collision) return;
  pen.fillStyle = colour("fail");
  for (const lane of lanes) pen.fillRect(x, lane.top, 3, lane.height);
  pen.font = "bold 12px system-ui, sans-serif";
  pen.textAlign = hasRoom ? "left" : "right";
  pen.fillText("collision", x + (hasRoom ? 10 : -6), middle(lanes[0]));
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
    lane.top = lane.label.offsetTop + lane.label.offsetHeight;
    pen.fillStyle = colour("well");
    pen.fillRect(0, lane.top, canvas.clientWidth, lane.height);
    if (lane.values) drawValues(pen, lane, columns, colour);
    else if (lane.lines) for (const line of lane.lines) drawValues(pen, { ...lane, ...line }, columns, colour);
    else if (lane.mark) drawMarks(pen, lane, columns, colour);
    else drawEvents(pen, lane, xOf, colour);
  }
  drawAxis(pen, view, xOf, colour);
  drawEnd(pen, xOf, colour);
}
