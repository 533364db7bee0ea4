// The pilot's controls: buttons, sliders and keys.

import { $, display, element, percent, toast } from "./display.js";
import { Link } from "./link.js";
import { Picture } from "./picture.js";

const TICK = 100; // ms between looks at the picture's age; every second one asks for the status
const IDLE = 4000; // ms without a touch, after which the controls fade
const FRAMES_IN_FLIGHT = 2; // one on its way while one is drawn
const STEP = 0.05; // of a setting, for each press of its key
const JUMP = 5; // seconds

const view = { wipe: false, tracking: false }; // this screen's own; all other settings are the station's
const picture = new Picture($("picture"), $("divider"));
let status = null;
let unanswered = 0; // changes on their way; until they arrive, a status is out of date
let held = null; // the slider under a finger
let waking = false; // this touch brought the controls back, and so must not press one
let touched = performance.now();

const link = new Link({
  open() {
    unanswered = 0;
    sendView();
    for (let count = 0; count < FRAMES_IN_FLIGHT; count++) link.send("frame");
  },
  async frame(buffer) {
    await picture.show(buffer);
    link.send("frame");
    if (document.body.dataset.state === "lost") refresh();
  },
  message(message) {
    if (message.status) {
      const { settings, playback } = unanswered && status ? status : message.status;
      status = { ...message.status, settings, playback };
      moveSliders();
      return refresh();
    }
    unanswered = Math.max(0, unanswered - 1);
    if (message.error || message.done) toast(message.error || message.done, Boolean(message.error));
  },
});

function refresh() {
  display(link, status, picture, view);
  const busy = held || !$("sliders").hidden || !$("sheet").hidden || document.body.dataset.state === "paused";
  document.body.classList.toggle("idle", !busy && performance.now() - touched > IDLE);
}

function sendView() {
  link.send("view", { ...view, visible: !document.hidden, width: Math.ceil(innerWidth * devicePixelRatio) });
}

/** Asks the station for a change. While it is lost nothing is queued, so nothing happens unexpectedly later. */
function request(action, fields) {
  if (!link.alive) {
    toast("No connection: nothing was changed", true);
    return false;
  }
  unanswered++;
  link.send(action, fields);
  return true;
}

function set(settings) {
  const sent = request("set", { settings });
  if (sent) Object.assign(status.settings, settings);
  return sent;
}

function nudge(name, direction) {
  const [low, high] = status.limits[name];
  const value = Math.min(Math.max(Number((status.settings[name] + direction * STEP).toFixed(2)), low), high);
  if (set({ [name]: value })) toast(`${$(name).parentNode.firstChild.textContent} ${percent(value)}`);
}

function seek(seconds) {
  if (!status.playback) return;
  const position = Math.min(Math.max(seconds, 0), status.playback.duration);
  if (request("seek", { position })) status.playback.position = position;
}

function toggleView(name) {
  view[name] = !view[name];
  sendView();
}

function moveSliders() {
  for (const [name, [min, max]] of Object.entries(status.limits)) {
    if (held !== $(name)) Object.assign($(name), { min, max, step: 0.01, value: status.settings[name] });
  }
  if (status.playback && held !== $("scrub")) {
    Object.assign($("scrub"), { max: status.playback.duration, value: status.playback.position });
  }
}

// By the id of each one's button.
const actions = {
  enabled: () => set({ enabled: !status.settings.enabled }),
  desnow: () => set({ desnow: !status.settings.desnow }),
  reset: () => set({ strength: 1, brightness: 1, saturation: 1, denoise: 1 }) && toast("All four sliders 100%"),
  adjust: () => ($("sliders").hidden = !$("sliders").hidden),
  wipe: () => toggleView("wipe"),
  tracking: () => toggleView("tracking"),
  snapshot: () => request("snapshot"),
  record: () => request("record", { on: status.recording === null }),
  fullscreen: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
  help: () => ($("sheet").hidden = !$("sheet").hidden),
  close: () => ($("sheet").hidden = $("sliders").hidden = true),
  pause() {
    const paused = !status.playback?.paused;
    if (status.playback && request("pause", { on: paused })) status.playback.paused = paused;
  },
  copy() {
    $("sheet").hidden = false;
    getSelection().selectAllChildren($("command"));
    if (document.execCommand("copy")) toast("Copied the command"); // navigator.clipboard needs HTTPS on a tablet
  },
};

// A row of two keys is down and up: its action gets -1 or 1, and repeats while the key is held.
const KEYS = [
  { keys: ["E"], does: "Enhancement on or off", run: actions.enabled },
  { keys: ["N"], does: "Remove marine snow", run: actions.desnow },
  { keys: ["1", "2"], does: "Strength", run: (direction) => nudge("strength", direction) },
  { keys: ["3", "4"], does: "Brightness", run: (direction) => nudge("brightness", direction) },
  { keys: ["5", "6"], does: "Saturation", run: (direction) => nudge("saturation", direction) },
  { keys: ["7", "8"], does: "Denoise", run: (direction) => nudge("denoise", direction) },
  { keys: ["0"], does: "Reset those four", run: actions.reset },
  { keys: ["A"], does: "Show their sliders", run: actions.adjust },
  { keys: ["W"], does: "Before-and-after wipe", run: actions.wipe },
  { keys: [",", "."], does: "Move the wipe, or drag it", run: (direction) => picture.moveWipe(direction * STEP) },
  { keys: ["T"], does: "Tracking picture", run: actions.tracking },
  { keys: ["S"], does: "Snapshot", run: actions.snapshot },
  { keys: ["R"], does: "Start or stop recording", run: actions.record },
  { keys: ["F"], does: "Full screen", run: actions.fullscreen },
  { keys: ["Space"], does: "Pause a video or bag", run: actions.pause },
  { keys: ["←", "→"], does: `Back or on by ${JUMP} seconds`, run: (direction) => seek(status.playback?.position + direction * JUMP) },
  { keys: ["C"], does: "Copy the command line", run: actions.copy },
  { keys: ["?"], does: "This help", run: actions.help },
  { keys: ["Esc"], does: "Close the panels", run: actions.close },
];
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

function perform(action, ...values) {
  if (!status) return;
  action(...values);
  moveSliders();
  refresh();
}

for (const { keys, does } of KEYS) {
  $("keys").append(element("dt", ...keys.map((key) => element("kbd", key))), element("dd", does));
}
addEventListener("keydown", (event) => {
  if (event.key === "Tab") touched = performance.now();
  const digit = !event.shiftKey && event.code.match(/^Digit(\d)/)?.[1]; // AZERTY types digits only with Shift
  const key = digit || KEY_NAMES[event.key] || event.key.toUpperCase();
  const row = KEYS.find(({ keys }) => keys.includes(key));
  // A control that was reached with Tab keeps the keys that work it.
  const taken = key === "Space" ? event.target.matches("button") : "←→".includes(key) && event.target.matches("#sliders input");
  if (!row || taken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (row.keys.length > 1 || !event.repeat) perform(row.run, key === row.keys[0] ? -1 : 1);
});

for (const [id, action] of Object.entries(actions)) {
  $(id).addEventListener("click", (event) => {
    if (event.detail) $(id).blur(); // or Space would press it again
    if (!(event.detail && waking)) perform(action);
  });
}
for (const slider of document.querySelectorAll("input")) {
  const move = () => (slider.id === "scrub" ? seek(slider.valueAsNumber) : set({ [slider.id]: slider.valueAsNumber }));
  slider.addEventListener("input", () => perform(move));
  slider.addEventListener("pointerdown", () => (held = slider));
}
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    held?.blur();
    held = null;
  });
}
for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, () => (touched = performance.now()));
  $("stage").addEventListener(type, (event) => view.wipe && event.buttons && picture.dragWipe(event.clientX));
}
addEventListener("pointerdown", (event) => {
  waking = event.pointerType === "touch" && document.body.classList.contains("idle");
});
$("stage").addEventListener("dblclick", actions.fullscreen);
addEventListener("resize", sendView);

function keepAwake() {
  if (!document.hidden) navigator.wakeLock?.request("screen").catch(() => {}); // a browser may decline
}
document.addEventListener("visibilitychange", () => {
  sendView();
  link.poll();
  keepAwake();
  refresh();
});
keepAwake();

let ticks = 0;
setInterval(() => {
  if (ticks++ % 2 === 0) link.poll();
  refresh();
}, TICK);
