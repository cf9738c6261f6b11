// The conversation on screen, one entry per item. Changes to an item that is not shown are ignored.

import { element } from "./dom.js";

const SPEAKERS = { user: "You", assistant: "mindpace" };
const FOLLOW_WITHIN_PX = 60;

export class Transcript {
  #list;
  #entries = new Map();

  constructor(list, scroller) {
    this.#list = list;
    // Follow new words, unless the reader has scrolled up to older ones.
    let following = true;
    let lastTop = 0;
    scroller.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = scroller;
      if (scrollHeight - scrollTop - clientHeight < FOLLOW_WITHIN_PX) following = true;
      else if (scrollTop < lastTop) following = false;
      lastTop = scrollTop;
    });
    const observer = new ResizeObserver(() => {
      if (following) scroller.scrollTop = scroller.scrollHeight;
    });
    observer.observe(list);
    observer.observe(scroller);
  }

  add(id, role) {
    if (this.#entries.has(id)) return;
    const tag = element("span", "tag");
    const words = element("p", "words");
    const footer = element("div", "footer");
    const root = element("li", `turn ${role}`, element("p", "speaker", SPEAKERS[role], tag), words, footer);
    root.setAttribute("aria-busy", "true"); // Screen readers wait for the whole turn.
    this.#entries.set(id, { root, tag, words, footer });
    this.#list.append(root);
  }

  appendText(id, text) {
    this.#entries.get(id)?.words.append(text);
  }

  setText(id, text) {
    const entry = this.#entries.get(id);
    if (entry) entry.words.textContent = text;
  }

  /** Puts a node between an entry's words and its footer. */
  attach(id, node) {
    this.#entries.get(id)?.footer.before(node);
  }

  setFooter(id, node) {
    this.#entries.get(id)?.footer.replaceChildren(node);
  }

  /** Finishes an entry with a word on what went amiss. */
  mark(id, label) {
    this.#entries.get(id)?.tag.replaceChildren(label);
    this.finish(id);
  }

  finish(id) {
    this.#entries.get(id)?.root.removeAttribute("aria-busy");
  }

  finishAll() {
    for (const id of this.#entries.keys()) this.finish(id);
  }

  remove(id) {
    this.#entries.get(id)?.root.remove();
    this.#entries.delete(id);
  }

  clear() {
    this.#entries.clear();
    this.#list.replaceChildren();
  }
}
