// The microphone's level. It moves in coarse steps, ten times a second, to leave the processor to the models.

const BLOCKS_PER_UPDATE = 5;
const RANGE_DB = 50;
const STEPS = 12;

export function meter(node) {
  let peak = 0;
  let blocks = 0;
  return (samples) => {
    for (const sample of samples) peak = Math.max(peak, Math.abs(sample));
    if (++blocks < BLOCKS_PER_UPDATE) return;
    const level = Math.max(0, Math.min(1, 1 + (20 * Math.log10(peak)) / RANGE_DB));
    node.style.transform = `scaleX(${Math.round(level * STEPS) / STEPS})`;
    peak = blocks = 0;
  };
}
