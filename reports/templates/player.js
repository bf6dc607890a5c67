// One current frame, shown by the video, the timeline and the map alike.
const $ = (selector) => document.querySelector(selector);
const timeline = $("#timeline"), sketch = $("#sketch"), map = $("#map");
const view = { first: 0, count: run.planned };
let video = $("video");
let frame = 0;
let playing = false;

const redraw = () => drawTimeline($("#timeline canvas"), view);
const place = (who, i) => (run[who][0][i] === null ? null : [run[who][0][i], run[who][1][i]]);

function drawSketch() {
  [sketch.width, sketch.height] = run.size;
  const pen = sketch.getContext("2d");
  pen.lineWidth = Math.max(1, run.size[0] / 320);
  for (const [name, sides] of Object.entries(run.boxes)) {
    pen.strokeStyle = run.colours[name];
    if (sides[0][frame] !== null) pen.strokeRect(...sides.map((side) => side[frame]));
  }
}

function moveOnMap() {
  ["drone", "target"].forEach((who, end) => {
    place(who, frame)?.forEach((value, axis) => {
      $(`#map-${who}`).setAttribute(`c${"xy"[axis]}`, value);
      $("#map-sight").setAttribute(`${"xy"[axis]}${end + 1}`, value);
    });
  });
}

function markLossesOnMap() {
  const stride = Math.ceil(run.fps / 5);
  const strokes = run.losses.map((loss) => {
    const points = [], stop = Math.min(frameAt(loss.end_s), run.frames);
    for (let i = frameAt(loss.start_s); i < stop; i += stride) points.push(place("drone", i));
    const known = points.filter(Boolean);
    return known.length ? `M${known[0]}L${known.join(" ")}` : "";
  });
  $("#map-losses").setAttribute("d", strokes.join(""));
}

function show(wanted, recentre = false) {
  frame = within(wanted, 0, run.frames - 1);
  if (recentre || frame < view.first || frame >= view.first + view.count) {
    view.first = within(frame - Math.round(view.count / 4), 0, run.planned - view.count);
    redraw();
  }
  const time = `${(frame / run.fps).toFixed(2)} s`;
  $("#clock").textContent = `${time} · frame ${frame}`;
  $("#cursor").style.left = `${(100 * (frame + 0.5 - view.first)) / view.count}%`;
  timeline.ariaValueNow = frame;
  timeline.ariaValueText = time;
  for (const lane of lanes) lane.readout.textContent = lane.read(frame);
  if (map) moveOnMap();
  if (!video) drawSketch();
}

function seek(wanted) {
  show(wanted);
  // The middle of the frame, so that rounding never shows its neighbour.
  if (video) video.currentTime = (frame + 0.5) / run.fps;
}

function setPlaying(on) {
  if (on === playing) return;
  if (on && (frame === run.frames - 1 || video?.ended)) seek(0);
  playing = on;
  $("#play").textContent = on ? "Pause" : "Play";
  if (!on) return video?.pause();
  video?.play().catch(() => setPlaying(false));
  let before = null, owed = 0;
  requestAnimationFrame(function advance(now) {
    if (!playing) return;
    if (video) {
      show(Math.floor(video.currentTime * run.fps));
    } else {
      owed += ((now - (before ?? now)) / 1000) * run.fps * $("#speed").value;
      show(frame + Math.floor(owed));
      [before, owed] = [now, owed % 1];
    }
    if (frame === run.frames - 1 || video?.ended) setPlaying(false);
    else requestAnimationFrame(advance);
  });
}

function withoutVideo() {
  video.remove();
  video = null;
  sketch.hidden = $("#no-video").hidden = false;
  show(frame);
}

function scrub(event) {
  if (event.type === "pointerdown") timeline.setPointerCapture(event.pointerId);
  else if (!timeline.hasPointerCapture(event.pointerId)) return;
  const { left, width } = timeline.getBoundingClientRect();
  seek(view.first + within(Math.floor(((event.clientX - left) / width) * view.count), 0, view.count - 1));
}

timeline.onpointerdown = timeline.onpointermove = scrub;
timeline.onkeydown = (event) => {
  const step = event.shiftKey ? Math.round(run.fps) : 1;
  const wanted = { ArrowLeft: frame - step, ArrowRight: frame + step, Home: 0, End: run.frames }[event.key];
  if (event.key === " ") setPlaying(!playing);
  else if (wanted !== undefined) seek(wanted);
  else return;
  event.preventDefault();
};
$("#play").onclick = $(".screen").onclick = () => setPlaying(!playing);
$("#speed").onchange = () => video && (video.playbackRate = $("#speed").value);
$("#zoom").onchange = () => {
  view.count = Math.min(run.planned, Math.ceil($("#zoom").value * run.fps));
  show(frame, true);
};
document.addEventListener("click", (event) => {
  const { step, frame: wanted } = event.target.closest("[data-step], [data-frame]")?.dataset ?? {};
  if (!step && !wanted) return;
  setPlaying(false);
  seek(step ? frame + Number(step) : Number(wanted));
  if (wanted) $("#player").scrollIntoView();
});
map?.addEventListener("click", (event) => {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  const away = (i) => Math.hypot((run.drone[0][i] ?? Infinity) - x, run.drone[1][i] - y);
  seek(run.drone[0].reduce((best, _, i) => (away(i) < away(best) ? i : best), 0));
});
if (video) {
  video.onerror = withoutVideo;
  // The browser's own controls move the video too. A killed run's video is shorter than its tables.
  video.onseeked = () => video.seeking || video.ended || show(Math.floor(video.currentTime * run.fps));
  video.onplay = () => setPlaying(!video.paused);
  video.onpause = () => setPlaying(!video.paused);
}

addLabels(timeline);
if (map) markLossesOnMap();
if (video?.error) withoutVideo();
show(0);
new ResizeObserver(redraw).observe(timeline);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
