// One reply's thought and speech against one clock, which starts at the end of the caller's turn.

import { element } from "./dom.js";

const ENDS = { thought: /\n|[.?!]\s*$/, speech: /[.?!]["')]?\s*$/ };

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

export class Timeline {
  #rows = element("ol");
  #end = element("span");
  #open = { thought: null, speech: null }; // The step and the sentence that are still growing.
  #totalMs = 0;
  #thoughtMs = null; // When the last piece of thought was written.
  #origin = null; // The clock's zero, on the browser's clock.
  #chunk = { start: 0, end: 0 }; // When the newest audio plays.
  #sentence = null; // The row that this audio belongs to.

  constructor() {
    const key = element("span", "key", ...Object.keys(ENDS).map((lane) => element("span", `swatched ${lane}`, lane)));
    const axis = element("span", "axis", element("span", "", "0"), this.#end);
    this.node = element("div", "timeline", element("p", "", key, axis), this.#rows);
    this.node.hidden = true; // A reply without thought has nothing to compare.
  }

  think(text, atMs) {
    this.node.hidden = false;
    for (const piece of text.split(/(?<=\n)/)) {
      const row = this.#write("thought", piece, this.#thoughtMs ?? atMs);
      if (row) this.#extend(row, atMs);
      this.#thoughtMs = atMs;
    }
  }

  /** Audio plays after the audio before it, or on arrival if there was a gap. The first brings the server's time. */
  sound(durationMs, firstPacketMs = 0) {
    this.#origin ??= performance.now() - firstPacketMs;
    const start = Math.max(this.#chunk.end, performance.now() - this.#origin);
    this.#chunk = { start, end: start + durationMs };
    if (this.#sentence) this.#extend(this.#sentence, this.#chunk.end);
  }

  /** Words come straight after the audio in which they start. */
  say(text) {
    this.#sentence = this.#write("speech", text, this.#chunk.start) ?? this.#sentence;
    if (this.#sentence) this.#extend(this.#sentence, this.#chunk.end);
  }

  #write(lane, text, startMs) {
    if (!this.#open[lane] && !text.trim()) return null;
    const row = (this.#open[lane] ??= this.#addRow(lane, Math.max(0, startMs)));
    row.words.append(text);
    // A full stop after a digit may be a decimal point.
    if (ENDS[lane].test(text) && !(lane === "thought" && /\d\.$/.test(row.words.textContent))) this.#open[lane] = null;
    return row;
  }

  #addRow(lane, startMs) {
    const words = element("span", "text");
    const span = element("span", "span");
    const node = element("li", lane, words, element("span", "lane", span));
    node.style.setProperty("--start", startMs);
    span.setAttribute("role", "img");
    const later = [...this.#rows.children].find((row) => Number(row.style.getPropertyValue("--start")) > startMs);
    this.#rows.insertBefore(node, later ?? null);
    return { node, words, span, lane, startMs };
  }

  #extend(row, endMs) {
    row.node.style.setProperty("--end", endMs);
    row.span.title = `${row.lane} from ${seconds(row.startMs)} to ${seconds(endMs)}`;
    this.#totalMs = Math.max(this.#totalMs, endMs);
    this.node.style.setProperty("--length", this.#totalMs);
    this.#end.textContent = seconds(this.#totalMs);
  }
}
