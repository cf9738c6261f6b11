// Audio on the wire: base64 of little-endian 16-bit mono PCM.

export const WIRE_RATE = 24000;

export function encode(samples) {
  let bytes = "";
  for (const sample of samples) {
    const value = Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
    bytes += String.fromCharCode(value & 0xff, (value >> 8) & 0xff);
  }
  return btoa(bytes);
}

export function decode(base64) {
  const bytes = atob(base64);
  const samples = new Float32Array(bytes.length >> 1);
  for (let i = 0; i < samples.length; i++) {
    const signedHigh = (bytes.charCodeAt(2 * i + 1) << 24) >> 16;
    samples[i] = (signedHigh | bytes.charCodeAt(2 * i)) / 32768;
  }
  return samples;
}
