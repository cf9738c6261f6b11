// Streaming polyphase resampling, with under a millisecond of delay at the usual rates.
//
// The page converts rates itself because its AudioContext has to run at the device's rate: Firefox and Safari may
// refuse a microphone at any other, and a browser that resamples each chunk separately clicks at the joins.

const HALF_WIDTH = 16; // In samples of the slower rate.
const BANDWIDTH = 0.9; // Of the slower rate's Nyquist frequency, leaving room for the filter to roll off.

const gcd = (a, b) => (b ? gcd(b, a % b) : a);
const sinc = (x) => (x ? Math.sin(Math.PI * x) / (Math.PI * x) : 1);

function lowPass(half, cutoff, fraction) {
  const taps = Float32Array.from({ length: 2 * half }, (_, i) => {
    const distance = i - (half - 1) - fraction;
    return sinc(cutoff * distance) * (1 + Math.cos((Math.PI * distance) / half));
  });
  const gain = taps.reduce((sum, tap) => sum + tap);
  return taps.map((tap) => tap / gain);
}

export class Resampler {
  #filters; // One for each fraction of an input sample at which an output sample can fall.
  #step;
  #history;
  #position = 0; // Of the next output sample, in those fractions.

  constructor(from, to) {
    const phases = to / gcd(from, to);
    const slowdown = Math.max(1, from / to);
    const half = Math.ceil(HALF_WIDTH * slowdown);
    this.#filters = Array.from({ length: phases }, (_, phase) => lowPass(half, BANDWIDTH / slowdown, phase / phases));
    this.#step = from / gcd(from, to);
    this.#history = new Float32Array(2 * half - 1);
  }

  process(samples) {
    const input = new Float32Array(this.#history.length + samples.length);
    input.set(this.#history);
    input.set(samples, this.#history.length);

    const phases = this.#filters.length;
    const end = samples.length * phases;
    const output = new Float32Array(Math.max(0, Math.ceil((end - this.#position) / this.#step)));
    for (let n = 0; n < output.length; n++, this.#position += this.#step) {
      const first = Math.floor(this.#position / phases);
      const taps = this.#filters[this.#position % phases];
      let sum = 0;
      for (let i = 0; i < taps.length; i++) sum += taps[i] * input[first + i];
      output[n] = sum;
    }
    this.#position -= end;
    this.#history = input.slice(samples.length);
    return output;
  }
}
