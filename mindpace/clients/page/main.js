// Wires the controls and the keyboard to the current call.

import { Call } from "./call.js";
import { byId } from "./dom.js";
import { Latency } from "./latency.js";
import { meter } from "./meter.js";
import { KeyError, needsKey } from "./socket.js";
import { Transcript } from "./transcript.js";

const STATUS = {
  idle: "Ready",
  connecting: "Connecting",
  asking: "Waiting for the microphone",
  connected: "Connected",
  listening: "Listening",
  hearing: "Hearing you",
  muted: "Muted",
  thinking: "Thinking",
  speaking: "Speaking",
  ended: "Call ended",
};

const transcript = new Transcript(byId("transcript"), byId("scroller"));
const latency = new Latency();
const onLevel = meter(byId("level"));
let call = null;
let think; // The user's choice of mode, which lasts from call to call.

// Rewriting a live region with the same words makes screen readers repeat them.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

const notify = (message) => setText("notice", message);

function render() {
  const state = call?.state ?? "idle";
  const microphone = call?.microphone;
  document.body.dataset.state = state;
  setText("status", STATUS[state]);
  setText("microphone-label", microphone ? (microphone.muted ? "Unmute" : "Mute") : "Start talking");
  byId("microphone").dataset.mode = microphone ? (microphone.muted ? "muted" : "live") : "off";
  // Unlike `disabled`, this leaves the keyboard's focus where it is.
  byId("stop").setAttribute("aria-disabled", state !== "thinking" && state !== "speaking");
  byId("end").setAttribute("aria-disabled", state === "idle" || state === "ended");
}

function askForKey() {
  byId("key-form").hidden = false;
  byId("key").focus();
  byId("key").select();
}

/** Starts a call unless one is under way, and resolves to whether it can be used now. */
async function ensureCall() {
  notify("");
  if (call && call.state !== "ended") return call.state !== "connecting";
  const onMode = (mode) => (byId("think").value = think ?? mode);
  const attempt = (call = new Call({ transcript, latency, onLevel, onMode, onChange: render, onProblem: notify }));
  render();
  try {
    await attempt.connect(byId("key").value.trim());
  } catch (error) {
    if (attempt.state === "ended") return false;
    attempt.end();
    call = null;
    render();
    notify(error.message);
    if (error instanceof KeyError) askForKey();
  }
  if (attempt.state === "ended") return false;
  attempt.think(think);
  byId("key-form").hidden = true;
  transcript.clear(); // The server starts each call with no memory of the last.
  latency.clear();
  return true;
}

byId("microphone").addEventListener("click", async () => {
  if (call?.microphone) call.toggleMute();
  else if (await ensureCall()) call.openMicrophone();
});
byId("stop").addEventListener("click", () => call?.stopReply());
byId("end").addEventListener("click", () => call?.end());
byId("think").addEventListener("change", (event) => {
  think = event.target.value;
  call?.think(think);
});

byId("compose").addEventListener("submit", async (event) => {
  event.preventDefault();
  const box = byId("message");
  if (!box.value.trim() || !(await ensureCall())) return;
  call.say(box.value.trim());
  box.value = "";
});

byId("key-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await ensureCall()) byId("microphone").focus();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  if (event.key === "Escape") return call?.stopReply();
  if (event.target instanceof HTMLInputElement) return;
  if (event.key.toLowerCase() === "m") call?.toggleMute();
  if (event.key === "/") {
    event.preventDefault();
    byId("message").focus();
  }
});

render();
needsKey().then(
  (needed) => needed && !call && askForKey(),
  (error) => notify(error.message),
);
