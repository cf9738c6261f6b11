// The microphone as a stream of 20 ms blocks at the wire's rate.

import { WIRE_RATE } from "./pcm.js";
import { Resampler } from "./resampler.js";

const PROBLEMS = {
  NotAllowedError: "Microphone access was denied. Allow it in the browser's site settings, or type instead.",
  NotFoundError: "No microphone was found. Connect one and try again, or type instead.",
  NotReadableError: "The microphone is busy or unreadable. Close other programs that use it, or type instead.",
};

export class Microphone {
  #track;
  #source;
  #capture;

  /** Rejects with a message fit to show. */
  static async open(context, handlers) {
    if (!window.isSecureContext) {
      throw new Error("Browsers allow the microphone only on HTTPS or localhost. Open the page there, or type instead.");
    }
    try {
      await context.audioWorklet.addModule(new URL("capture-worklet.js", import.meta.url));
      const stream = await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1, echoCancellation: true } });
      return new Microphone(context, stream, handlers);
    } catch (cause) {
      throw new Error(PROBLEMS[cause.name] ?? `The microphone could not be opened: ${cause.message}`, { cause });
    }
  }

  constructor(context, stream, { onBlock, onLost }) {
    [this.#track] = stream.getAudioTracks();
    this.#track.onended = onLost;
    try {
      this.#source = context.createMediaStreamSource(stream);
      this.#capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    } catch (error) {
      this.#track.stop(); // The call ended while the browser was asking for permission.
      throw error;
    }
    const resampler = new Resampler(context.sampleRate, WIRE_RATE);
    this.#capture.port.onmessage = ({ data }) => onBlock(resampler.process(data));
    // The node outputs silence, but some browsers only run nodes that lead to the speakers.
    this.#source.connect(this.#capture).connect(context.destination);
  }

  get muted() {
    return !this.#track.enabled;
  }

  set muted(muted) {
    this.#track.enabled = !muted;
  }

  close() {
    this.#track.stop();
    this.#capture.port.onmessage = null;
    this.#source.disconnect();
    this.#capture.disconnect();
  }
}
