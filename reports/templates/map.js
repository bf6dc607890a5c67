// The drone and the target from above.
const map = $("#map");
const WHO = ["drone", "target"];
const REACH_PX = 24;  // a click further than this from both paths means no time

const place = (who, i) => (run[who][0][i] === null ? null : [run[who][0][i], run[who][1][i]]);

function moveOnMap(frame) {
  WHO.forEach((who, end) => {
    place(who, frame)?.forEach((value, axis) => {
      $(`#map-${who}`).setAttribute(`c${"xy"[axis]}`, value);
      $("#map-sight").setAttribute(`${"xy"[axis]}${end + 1}`, value);
    });
  });
  drawSpace(frame);
  frameMap($("#map-zoom").value === "close" ? place("drone", frame) : null);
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

// The frame at which either was nearest to a click, or null. Of equally near frames, the closest to `now`.
function frameUnder(event, now) {
  const toScreen = map.getScreenCTM();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScreen.inverse());
  let best = null, least = REACH_PX / toScreen.a;
  for (const who of WHO) {
    for (let i = 0; i < run.frames; i++) {
      const at = place(who, i), away = at ? Math.hypot(at[0] - x, at[1] - y) : Infinity;
      if (away < least || (away === least && Math.abs(i - now) < Math.abs(best - now))) [best, least] = [i, away];
    }
  }
  return best;
}
