// Everything that is written over the picture. Names come from users and cameras, so they are only ever set as text.

const CAMERA_SILENT = 0.4; // seconds without a frame at the station, after which the camera is to blame
const LOW_DISK = 2e9; // bytes
const TOAST = 2500; // ms

export const $ = (id) => document.getElementById(id);
export const percent = (value) => `${Math.round(100 * value)}%`;

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Unchanged text is left alone, so that it can be selected and is not announced again. */
function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function writeOrHide(target, text) {
  target.hidden = !text;
  write(target, text || "");
}

function list(target, lines) {
  if (target.textContent !== lines.join("")) target.replaceChildren(...lines.map((line) => element("li", line)));
}

function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const pad = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(Math.floor(seconds) % 60)}`;
}

function bytes(count) {
  return count < 1e9 ? `${Math.floor(count / 1e6)} MB` : `${(count / 1e9).toFixed(count < 1e10 ? 1 : 0)} GB`;
}

let toastTimer;
export function toast(text, refused = false) {
  writeOrHide($("toast"), text);
  $("toast").classList.toggle("refused", refused);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), refused ? 2 * TOAST : TOAST);
}

/** Why the picture cannot be trusted, or null if it can. */
function alarm(link, status, picture) {
  // A hidden tab gets no frames. With the alarm already up, its old picture is not taken for live on its return.
  if (document.hidden) return { title: "Not live", detail: "This tab was in the background." };
  if (link.refused) return { title: "Old link", detail: "The station has restarted. Open the link that it printed." };
  if (!status) return { title: "Connecting", detail: "" };
  if (!link.alive) return { title: "No connection", detail: "The station does not answer. Trying again." };
  if (status.playback) return status.problem ? { title: "No picture", detail: status.problem } : null;
  if (picture.live) return null;
  if (status.problem || status.silence === null || status.silence > CAMERA_SILENT) {
    return { title: "No camera", detail: `${status.source}: ${status.problem || "no frame arrives"}` };
  }
  return { title: "Picture is late", detail: "The camera works, but its frames do not reach this screen in time." };
}

function showState(link, status, picture) {
  const lost = alarm(link, status, picture);
  const { header } = picture;
  const playback = status?.playback;
  let [state, label] = ["live", "Live"];
  if (lost) [state, label] = ["lost", "Not live"];
  else if (playback?.paused) [state, label] = ["paused", "Paused, not live"];
  else if (playback) [state, label] = ["playing", "Playback"];
  if (document.body.dataset.state !== state) document.body.dataset.state = state;
  write($("state"), label);
  write($("alarm-title"), lost?.title ?? "");
  write($("alarm-detail"), lost?.detail ?? "");
  write($("alarm-age"), lost && header ? `This picture is ${clock((performance.now() - header.time) / 1000)} old` : "");
  return state;
}

function showFigures(status, picture, moving) {
  const figures = moving && picture.figures;
  write($("rate"), figures ? figures.rate.toFixed(0) : "-");
  write($("delay"), figures ? figures.delay.toFixed(0) : "-");
  write($("drops"), String(status.dropped + picture.skipped));
  $("drops-detail").title = `${status.dropped} on the way to the station or in it, ${picture.skipped} on this screen only`;
  write($("disk"), status.free === null ? "-" : bytes(status.free));
  $("disk-detail").classList.toggle("low", status.free < LOW_DISK);
}

function note(status, header, view) {
  if (status.playback?.seeking) return "Seeking";
  if (header?.tracking) return "Tracking picture, on this screen only";
  if (view.tracking) return "Preparing the tracking picture";
  if (!status.settings.enabled) return "Enhancement is off";
  return status.preparing;
}

function showOutputs({ outputs, recording, warnings, folder }, alive) {
  const files = outputs.filter((output) => output.is_file);
  const failing = !alive || files.some((output) => output.problem);
  writeOrHide($("recording"), files.length && (failing ? "REC?" : `REC ${recording === null ? "" : clock(recording)}`));
  $("recording").classList.toggle("failing", failing);
  write($("record-label"), recording === null ? "Record" : "Stop");
  const describe = ({ name, problem }) => `${name}: ${problem || "working"}`;
  list($("problems"), [...warnings, ...outputs.filter((output) => output.problem).map(describe)]);
  list($("outputs"), [...outputs.map(describe), `Snapshots and recordings go to ${folder}`]);
}

export function display(link, status, picture, view) {
  const state = showState(link, status, picture);
  if (!status) return;
  const title = `${state === "lost" ? "NOT LIVE: " : ""}${status.source} - p2uie`;
  if (document.title !== title) document.title = title;
  write($("source"), status.source);
  writeOrHide($("note"), link.alive && note(status, picture.header, view));
  write($("divider-right"), picture.header?.tracking ? "Tracking" : status.settings.enabled ? "Enhanced" : "Camera");
  showFigures(status, picture, state === "live" || state === "playing");
  showOutputs(status, link.alive);

  const { enabled, desnow } = status.settings;
  const pressed = { enabled, desnow, ...view, record: status.recording !== null, adjust: !$("sliders").hidden, help: !$("sheet").hidden };
  for (const [id, on] of Object.entries(pressed)) {
    if ($(id).getAttribute("aria-pressed") !== String(on)) $(id).setAttribute("aria-pressed", on);
  }
  for (const name of Object.keys(status.limits)) write($(name).parentNode.querySelector("output"), percent(status.settings[name]));

  write($("command"), status.command);
  $("redacted").hidden = !status.redacted;
  $("batch").hidden = !status.batch_command;
  write($("batch-command"), status.batch_command ?? "");
  $("transport").hidden = !status.playback;
  if (status.playback) {
    write($("position"), clock(status.playback.position));
    write($("duration"), clock(status.playback.duration));
    $("pause").ariaLabel = status.playback.paused ? "Play" : "Pause";
  }
}
