// Runs on the audio thread: gathers the microphone's samples into 20 ms blocks and posts them to the page.

const BLOCK = Math.round(sampleRate * 0.02);
const SILENCE = new Float32Array(128);

class Capture extends AudioWorkletProcessor {
  #block = new Float32Array(BLOCK);
  #filled = 0;

  process([channels]) {
    // A muted input may have no channel at all, yet the server needs the silence to end the turn.
    for (const sample of channels[0] ?? SILENCE) {
      this.#block[this.#filled++] = sample;
      if (this.#filled === BLOCK) {
        this.port.postMessage(this.#block);
        this.#filled = 0;
      }
    }
    return true;
  }
}

registerProcessor("capture", Capture);
