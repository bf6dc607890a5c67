// One current frame, shown by the picture, the timeline and the map alike.
const timeline = $("#timeline");
const view = { first: 0, count: run.planned };
const DRAG_PX = 8;  // a finger that has moved less may yet scroll the page
let frame = 0;
let playing = false;
let animation = 0;
let press = null;

const redraw = () => drawTimeline($("#timeline canvas"), view);
const speed = () => Number($("#speed").value);

function show(wanted, recentre = false) {
  frame = within(wanted, 0, run.frames - 1);
  if (recentre || frame < view.first || frame >= view.first + view.count) {
    view.first = within(frame - Math.round(view.count / 4), 0, run.planned - view.count);
    redraw();
  }
  const time = `${(frame / run.fps).toFixed(2)} s`;
  $("#clock").textContent = `${time} · frame ${run.video_frame?.[frame] ?? frame}`;
  $("#cursor").style.left = `${(100 * (frame + 0.5 - view.first)) / view.count}%`;
  timeline.ariaValueNow = frame;
  timeline.ariaValueText = time;
  readLanes(frame);
  if (map) moveOnMap(frame);
  drawPicture(frame);
}

function seek(wanted) {
  show(wanted);
  if (!playing || !inVideo(frame)) video?.pause();
  if (!inVideo(frame)) return;
  video.currentTime = (frame + 0.5) / run.fps;  // the middle of the frame, so that rounding never shows its neighbour
  video.playbackRate = speed();
  if (playing) video.play().catch((error) => error.name === "AbortError" || setPlaying(false));
}

// The video keeps the time while it plays, and the browser's clock wherever there is none.
function advance(before, owed) {
  animation = requestAnimationFrame((now) => {
    if (inVideo(frame)) {
      show(video.ended ? videoFrames : videoFrame());
    } else {
      owed += ((now - (before ?? now)) / 1000) * run.fps * speed();
      show(frame + Math.floor(owed));
    }
    if (frame === run.frames - 1) setPlaying(false);
    else advance(now, owed % 1);
  });
}

// A paused video stops some frames after the last that the page heard of, so both ways end in a seek.
function setPlaying(on) {
  if (on === playing) return;
  playing = on;
  $("#play").textContent = on ? "Pause" : "Play";
  cancelAnimationFrame(animation);
  seek(on && frame === run.frames - 1 ? 0 : frame);
  if (on) advance(null, 0);
}

function stopAt(wanted) {
  setPlaying(false);
  seek(wanted);
}

function scrub(event) {
  const { left, width } = timeline.getBoundingClientRect();
  seek(view.first + within(Math.floor(((event.clientX - left) / width) * view.count), 0, view.count - 1));
}

timeline.onpointerdown = (event) => {
  if (event.button) return;
  timeline.setPointerCapture(event.pointerId);
  press = { x: event.clientX, y: event.clientY, dragging: event.pointerType === "mouse" };
  if (press.dragging) scrub(event);
};
timeline.onpointermove = (event) => {
  if (!press) return;
  press.dragging ||= Math.abs(event.clientX - press.x) > Math.max(DRAG_PX, Math.abs(event.clientY - press.y));
  if (press.dragging) scrub(event);
};
timeline.onpointerup = (event) => {
  if (press && !press.dragging && Math.abs(event.clientY - press.y) <= DRAG_PX) scrub(event);
  press = null;
};
timeline.onpointercancel = () => (press = null);

// The keys work while the player is in sight, and scroll the page as usual when it is not.
document.addEventListener("keydown", (event) => {
  const { top, bottom } = $("#player").getBoundingClientRect();
  if (bottom < 0 || top > innerHeight || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = event.shiftKey ? Math.max(1, Math.round(run.fps)) : 1;
  const ends = event.target === timeline ? { Home: 0, End: run.frames } : {};
  const wanted = { ArrowLeft: frame - step, ArrowRight: frame + step, ...ends }[event.key];
  if (wanted !== undefined) stopAt(wanted);
  else if (event.key !== " " || event.target.closest("button, summary")) return;
  else if (!event.repeat) setPlaying(!playing);
  event.preventDefault();
});
document.addEventListener("click", (event) => {
  const { step, frame: wanted, close } = event.target.closest("[data-step], [data-frame]")?.dataset ?? {};
  if (!step && !wanted) return;
  if (close && map) $("#map-zoom").value = "close";
  stopAt(step ? frame + Number(step) : Number(wanted));
  if (wanted) $("#player").scrollIntoView();
  if (wanted || event.detail) timeline.focus({ preventScroll: true });  // or Space would press the button again
});
$("#play").onclick = $(".screen").onclick = () => setPlaying(!playing);
$("#speed").onchange = () => seek(frame);
$("#zoom").onchange = () => {
  view.count = Math.min(run.planned, Math.ceil($("#zoom").value * run.fps));
  show(frame, true);
};
$("#map-zoom")?.addEventListener("change", () => show(frame));
map?.addEventListener("click", (event) => seek(frameUnder(event, frame) ?? frame));

addLabels(timeline);
if (map) markLossesOnMap();
show(0);
if (video) {
  // The browser's own menu and media keys move the video too.
  video.onseeked = () => inVideo(frame) && !video.seeking && !video.ended && show(videoFrame());
  video.onplay = video.onpause = () => inVideo(frame) && !video.ended && setPlaying(!video.paused);
  loadVideo(() => seek(frame));
}
new ResizeObserver(redraw).observe(timeline);
addEventListener("resize", () => readLanes(frame, true));
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
