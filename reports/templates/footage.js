// The camera's picture: the video where it holds the frame, and otherwise the boxes alone.
const video = $("video"), sketch = $("#sketch");
const videoName = video?.getAttribute("src");
let videoFrames = 0;  // that can be sought. A killed run's video is shorter than its tables.
let noVideo = video ? "Loading the video" : "No video";

const inVideo = (frame) => frame < videoFrames;
const videoFrame = () => Math.floor(video.currentTime * run.fps);

function drawPicture(frame) {
  $("#no-video").hidden = inVideo(frame);
  sketch.hidden = inVideo(frame) && !run.bare;  // a real flight's video has no boxes in it
  sketch.style.background = inVideo(frame) ? "none" : "";
  if (sketch.hidden) return;
  $("#no-video").textContent = `${noVideo}: boxes only`;
  [sketch.width, sketch.height] = run.size;
  const pen = sketch.getContext("2d");
  pen.lineWidth = Math.max(1, run.size[0] / 320);
  for (const [name, sides] of Object.entries(run.boxes)) {
    pen.strokeStyle = run.colours[name];
    if (sides[0][frame] !== null) pen.strokeRect(...sides.map((side) => side[frame]));
  }
}

// Calls `changed` whenever other frames become available.
function loadVideo(changed) {
  function hold(frames, whyNoMore) {
    [videoFrames, noVideo] = [frames, whyNoMore];
    changed();
  }
  const fail = () => hold(0, `${videoName} is missing or cannot be played`);
  async function measure() {
    const end = video.seekable.length ? video.seekable.end(0) : 0;
    if (end > 0) return hold(Math.round(end * run.fps), "The video ends before this");
    if (video.src.startsWith("blob:")) return fail();
    // A server that sends no byte ranges, such as Python's, leaves a video unseekable. A copy in memory seeks.
    video.src = URL.createObjectURL(await (await fetch(video.src)).blob());
  }
  video.controls = false;
  video.onerror = fail;
  video.ondurationchange = () => measure().catch(fail);
  if (video.error) fail();
  else if (video.readyState) video.ondurationchange();
}
