// One call: turns Realtime events into sound and transcript, and the caller's actions into events.

import { Microphone } from "./microphone.js";
import { decode, encode, WIRE_RATE } from "./pcm.js";
import { Player } from "./player.js";
import { connect } from "./socket.js";
import { Timeline } from "./timeline.js";

const MAX_BACKLOG_BYTES = 640_000; // About ten seconds of microphone audio.
const COMMIT_WAIT_MS = 400;

export class Call {
  microphone = null;

  // One context for both directions, so that the echo canceller hears what is played.
  #context = new AudioContext({ latencyHint: "interactive" });
  #view;
  #socket = null;
  #ended = false;
  #openingMicrophone = false;
  #hearing = false;
  #expectingReply = false;
  #reply = null; // The newest: { id, itemId, player, timeline, done, stopped }.
  #uncommitted = null; // Speech that has stopped and may prove to be noise: { id, timer }.

  /** Create it in a click or key handler, or the browser will not let it make sound. */
  constructor({ transcript, latency, onChange, onLevel, onMode, onProblem }) {
    this.#view = { transcript, latency, onChange, onLevel, onMode, onProblem };
    this.#context.resume().catch(() => {}); // Rejects only if the call ends first.
  }

  get state() {
    if (this.#ended) return "ended";
    if (!this.#socket) return "connecting";
    if (this.#replying) return this.#reply.player.started ? "speaking" : "thinking";
    if (this.#expectingReply) return "thinking";
    if (this.#openingMicrophone) return "asking";
    if (!this.microphone) return "connected";
    if (this.microphone.muted) return "muted";
    return this.#hearing ? "hearing" : "listening";
  }

  get #replying() {
    const reply = this.#reply;
    return reply !== null && !reply.stopped && (!reply.done || reply.player.playing);
  }

  async connect(key) {
    const socket = await connect(key, (event) => this.#receive(event));
    if (this.#ended) return socket.close();
    socket.onclose = ({ reason }) => this.#lose(reason);
    this.#socket = socket;
    this.#view.onChange();
  }

  async openMicrophone() {
    if (this.microphone || this.#openingMicrophone || this.#ended) return;
    this.#openingMicrophone = true;
    this.#view.onChange();
    try {
      this.microphone = await Microphone.open(this.#context, {
        onBlock: (samples) => this.#sendAudio(samples),
        onLost: () => {
          this.#closeMicrophone();
          this.#view.onProblem("The microphone was disconnected.");
          this.#view.onChange();
        },
      });
      if (this.#ended) this.#closeMicrophone();
      else await this.#context.resume(); // Safari suspends the context when it switches to recording.
    } catch (error) {
      if (!this.#ended) this.#view.onProblem(error.message);
    }
    this.#openingMicrophone = false;
    this.#view.onChange();
  }

  toggleMute() {
    if (!this.microphone) return;
    this.microphone.muted = !this.microphone.muted;
    this.#view.onChange();
  }

  /** Asks to be sent the thoughts. Without a mode, the server's own stays. */
  think(mode) {
    this.#send("session.update", { session: { type: "realtime", mindpace: { think: mode, thoughts: true } } });
  }

  say(text) {
    this.stopReply();
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    this.#send("conversation.item.create", { item });
    this.#send("response.create");
    this.#expectingReply = true;
    this.#view.onChange();
  }

  stopReply() {
    if (this.#expectingReply || (this.#replying && !this.#reply.done)) this.#send("response.cancel");
    this.#expectingReply = false;
    this.#cutReply();
    this.#view.onChange();
  }

  end() {
    if (this.#ended) return;
    this.#ended = true;
    if (this.#replying) this.#view.transcript.mark(this.#reply.itemId, "interrupted");
    this.#view.transcript.finishAll();
    this.#closeMicrophone();
    this.#socket?.close(1000);
    this.#context.close();
    this.#view.onChange();
  }

  #lose(reason) {
    if (this.#ended) return;
    this.end();
    this.#view.onProblem(`The connection was lost${reason ? ` (${reason})` : ""}. Talk or type to start a new call.`);
  }

  #closeMicrophone() {
    this.microphone?.close();
    this.microphone = null;
  }

  #send(type, fields) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  #sendAudio(samples) {
    if (this.#socket.bufferedAmount > MAX_BACKLOG_BYTES) return this.#lose("the network is too slow");
    this.#send("input_audio_buffer.append", { audio: encode(samples) });
    this.#view.onLevel(samples);
  }

  /** Silences the reply, and tells the server how much of it was heard. */
  #cutReply() {
    if (!this.#replying) return;
    const { player, itemId } = this.#reply;
    this.#reply.stopped = true;
    if (player.started) {
      this.#send("conversation.item.truncate", { item_id: itemId, content_index: 0, audio_end_ms: player.stop() });
    } else {
      this.#view.transcript.setText(itemId, "");
    }
    this.#view.transcript.mark(itemId, "interrupted");
  }

  /** A real turn is committed by the very next event after its speech stops; anything else means noise. */
  #resolveSpeech(committed) {
    if (!this.#uncommitted) return;
    clearTimeout(this.#uncommitted.timer);
    if (!committed) this.#view.transcript.remove(this.#uncommitted.id);
    this.#uncommitted = null;
  }

  #receive(event) {
    if (this.#ended) return;
    this.#resolveSpeech(event.type === "input_audio_buffer.committed");
    if (/^(response|mindpace\.thought)\./.test(event.type)) this.#onResponse(event);
    else this.#onConversation(event);
    this.#view.onChange();
  }

  #onConversation(event) {
    const { transcript, onMode, onProblem } = this.#view;
    const { item_id: id, item } = event;
    switch (event.type) {
      case "session.updated":
        onMode(event.session.mindpace.think);
        break;
      case "input_audio_buffer.speech_started":
        this.#hearing = true;
        this.#cutReply();
        transcript.add(id, "user");
        break;
      case "input_audio_buffer.speech_stopped":
        this.#hearing = false;
        // After noise the next event may be minutes away.
        this.#uncommitted = { id, timer: setTimeout(() => this.#resolveSpeech(false), COMMIT_WAIT_MS) };
        break;
      case "input_audio_buffer.committed":
        transcript.add(id, "user");
        break;
      case "conversation.item.input_audio_transcription.delta":
        transcript.appendText(id, event.delta);
        break;
      case "conversation.item.input_audio_transcription.completed":
        transcript.setText(id, event.transcript);
        transcript.finish(id);
        break;
      case "conversation.item.input_audio_transcription.failed":
        transcript.mark(id, "not understood");
        break;
      case "conversation.item.added":
        if (item.content?.[0]?.type !== "input_text") break;
        transcript.add(item.id, item.role);
        transcript.setText(item.id, wordsOf(item));
        transcript.finish(item.id);
        break;
      case "conversation.item.truncated":
        this.#send("conversation.item.retrieve", { item_id: id });
        break;
      case "conversation.item.retrieved":
        transcript.setText(item.id, wordsOf(item));
        break;
      case "error":
        // A cancel that crosses the reply's end on the wire is nobody's mistake.
        if (event.error.code === "response_cancel_not_active") break;
        this.#expectingReply = false;
        onProblem(`The server reported an error: ${event.error.message}`);
        break;
    }
  }

  #onResponse(event) {
    const { transcript, latency, onChange, onProblem } = this.#view;
    if (event.type === "response.created") {
      this.#cutReply();
      this.#expectingReply = false;
      const player = new Player(this.#context, onChange);
      const timeline = new Timeline();
      this.#reply = { id: event.response.id, itemId: null, player, timeline, done: false, stopped: false };
    }
    const reply = this.#reply;
    if (!reply || reply.id !== (event.response_id ?? event.response?.id)) return;
    if (reply.stopped && event.type !== "response.done") return; // Sent before the server knew.

    switch (event.type) {
      case "response.output_item.added":
        reply.itemId = event.item.id;
        transcript.add(reply.itemId, "assistant");
        transcript.attach(reply.itemId, reply.timeline.node);
        break;
      case "mindpace.thought.delta":
        reply.timeline.think(event.delta, event.at_ms);
        break;
      case "response.output_audio.delta": {
        const samples = decode(event.delta);
        reply.player.play(samples);
        reply.timeline.sound((1000 * samples.length) / WIRE_RATE, event.mindpace?.first_packet_ms);
        break;
      }
      case "response.output_audio_transcript.delta":
        transcript.appendText(reply.itemId, event.delta);
        reply.timeline.say(event.delta);
        break;
      case "response.done":
        reply.done = true;
        transcript.finish(reply.itemId);
        if (event.response.status === "failed") {
          transcript.mark(reply.itemId, "failed");
          onProblem(`The reply failed: ${reasonOf(event.response)}`);
        }
        break;
    }
    if (event.mindpace?.first_packet_ms != null) {
      transcript.setFooter(reply.itemId, latency.record(reply.id, event.mindpace));
    }
  }
}

function wordsOf(item) {
  return (item.content ?? []).map((part) => part.transcript ?? part.text ?? "").join(" ");
}

function reasonOf(response) {
  const error = response.status_details?.error;
  return error?.message ?? error?.code ?? error?.type ?? "the server gave no reason.";
}
