// Where the time before each reply went, as the server measured it, and the call's medians.

import { byId, element } from "./dom.js";

const STAGES = {
  detect: "Noticing the silence",
  recognise: "Finishing the transcript",
  prefill: "Reading it into the model",
  generate: "Writing the first phrase",
  synthesise: "Turning it into speech",
  wait: "Making sure you are done",
};
const MIN_SCALE_MS = 300;

function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

const rounded = (ms) => (Number.isFinite(ms) ? String(Math.round(ms)) : "–");

function forStage(stage, node) {
  node.dataset.stage = stage;
  return node;
}

function chart({ first_packet_ms: total, stages_ms: stages }) {
  const bar = element("div", "bar");
  bar.style.setProperty("--total", total);
  const legend = element("ul", "legend");
  for (const [stage, ms] of Object.entries(stages)) {
    if (Math.round(ms) <= 0) continue; // A typed turn, for one, has nothing to detect or recognise.
    const segment = forStage(stage, element("span"));
    segment.style.flexGrow = ms;
    bar.append(segment);
    legend.append(forStage(stage, element("li", "swatched", `${stage} `, element("b", "", rounded(ms)))));
  }
  const caption = element("figcaption", "", element("b", "", `${rounded(total)} ms`), " to first audio");
  return element("figure", "latency", caption, element("div", "track", bar), legend);
}

export class Latency {
  #timings = new Map();

  constructor() {
    this.#summarise();
  }

  /** Returns the reply's chart. A reply's later figures replace its earlier ones. */
  record(responseId, timing) {
    this.#timings.set(responseId, timing);
    this.#summarise();
    return chart(timing);
  }

  clear() {
    this.#timings.clear();
    this.#summarise();
  }

  #summarise() {
    const timings = [...this.#timings.values()];
    const totals = timings.map((timing) => timing.first_packet_ms);
    const count = totals.length;
    // All bars share one scale, so that replies can be compared at a glance.
    byId("transcript").style.setProperty("--scale", Math.max(MIN_SCALE_MS, ...totals));
    byId("summary").classList.toggle("empty", !count);
    byId("median").textContent = rounded(median(totals));
    byId("sample").textContent = count ? `Median of ${count} ${count === 1 ? "reply" : "replies"}` : "No replies yet";
    const rows = Object.entries(STAGES).map(([stage, meaning]) => {
      const ms = median(timings.map((timing) => timing.stages_ms[stage] ?? 0));
      const name = forStage(stage, element("dt", "swatched", stage));
      return element("div", "", name, element("dd", "value", rounded(ms)), element("dd", "meaning", meaning));
    });
    byId("stages").replaceChildren(...rows);
  }
}
