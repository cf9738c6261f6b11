// Gapless playback of one reply, which knows how much of it has been heard.

import { WIRE_RATE } from "./pcm.js";
import { Resampler } from "./resampler.js";

// The server sends ahead of real time, so the only buffering needed is for the audio thread to see a chunk in time.
const HEADROOM_S = 0.02;

export class Player {
  #context;
  #onDrained;
  #resampler;
  #queued = new Set();
  #endFrame = 0; // Whole frames, so that rounding never opens a gap between chunks.
  #totalFrames = 0;

  constructor(context, onDrained) {
    this.#context = context;
    this.#onDrained = onDrained;
    this.#resampler = new Resampler(WIRE_RATE, context.sampleRate);
  }

  get started() {
    return this.#totalFrames > 0;
  }

  get playing() {
    return this.#queued.size > 0;
  }

  play(wireSamples) {
    const samples = this.#resampler.process(wireSamples);
    if (!samples.length) return;
    const { currentTime, sampleRate, destination } = this.#context;
    const buffer = this.#context.createBuffer(1, samples.length, sampleRate);
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(destination);
    source.onended = () => {
      this.#queued.delete(source);
      if (!this.playing) this.#onDrained();
    };

    if (this.#endFrame <= currentTime * sampleRate) this.#endFrame = Math.ceil((currentTime + HEADROOM_S) * sampleRate);
    source.start(this.#endFrame / sampleRate);
    this.#queued.add(source);
    this.#endFrame += samples.length;
    this.#totalFrames += samples.length;
  }

  /** Falls silent, and returns the milliseconds played. Audio already handed to the device still comes out. */
  stop() {
    for (const source of this.#queued) {
      source.onended = null;
      source.stop();
    }
    this.#queued.clear();
    const { currentTime, sampleRate } = this.#context;
    const unplayed = Math.max(0, this.#endFrame - currentTime * sampleRate);
    return Math.round((1000 * Math.max(0, this.#totalFrames - unplayed)) / sampleRate);
  }
}
