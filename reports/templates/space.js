// A flight among obstacles: its lanes, and the plan and the mapped points on the map.
const CLOSE_SCALE_M = 5;  // the length of the scale bar when the map is close to the drone

const sentenceLane = (title, lane, otherwise) => lane && {
  title, height: 10, mark: (i) => (lane.codes[i] < 0 ? "well" : "amber"), read: (i) => lane.sentences[lane.codes[i]] ?? otherwise,
};
const spaceLanes = [sentenceLane("Collision prevention", run.prevention, "not acting"), sentenceLane("Stops", run.stops, "none now")];

const newest = (times_s, frame) => times_s.findLastIndex((t_s) => t_s <= (frame + 0.5) / run.fps);

function seenDots(wanted) {
  const { cell_m, cells: [x, y, first, last] } = run.seen;
  return x.map((_, i) => (wanted(first[i], last[i]) ? `M${x[i] * cell_m} ${y[i] * cell_m}h0` : "")).join("");
}

let seenShown = null;
function drawSpace(frame) {
  if (run.plans) $("#map-plan").setAttribute("points", run.plans.paths[newest(run.plans.t_s, frame)]?.map((dm) => dm / 10).join(" ") ?? "");
  const now = run.seen && newest(run.seen.t_s, frame);
  if (!run.seen || now === seenShown) return;
  if (seenShown === null) $("#map-ever-seen").setAttribute("d", seenDots(() => true));
  $("#map-seen").setAttribute("d", seenDots((first, last) => first <= now && now <= last));
  seenShown = now;
}

// The map shows the whole flight, or what is around `centre`. Its marks keep their size on the screen.
function frameMap(centre) {
  const svg = $("#map"), [left, top, width, height] = svg.dataset.view.split(" ").map(Number);
  const scale_m = Number(svg.dataset.scale), zoom = centre ? Math.min(CLOSE_SCALE_M / scale_m, 1) : 1;
  const [x, y] = centre ? [centre[0] - (width * zoom) / 2, centre[1] - (height * zoom) / 2] : [left, top];
  svg.setAttribute("viewBox", `${x} ${y} ${width * zoom} ${height * zoom}`);
  svg.classList.toggle("close", Boolean(centre));
  svg.style.setProperty("--zoom", zoom);
  for (const who of ["drone", "target"]) $(`#map-${who}`).setAttribute("r", 0.011 * width * zoom);
  $("#map-key").setAttribute("transform", `translate(${x} ${y}) scale(${zoom}) translate(${-left} ${-top})`);
  $("#map-scale").textContent = `${Number((scale_m * zoom).toPrecision(2))} m`;
}
