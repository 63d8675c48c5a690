// Plays a replay. The server has run the emulator, so a moment holds only lines of text with their looks.

import { fill, h } from "./dom.js";

const LONGEST_PAUSE = 1500;
const NAMED = ["#2b2823", "#f0776c", "#9fcf7a", "#f2c063", "#7db3f0", "#d79bea", "#73cfd0", "#d9d3c7",
  "#7d766a", "#ff9489", "#b8e596", "#ffd98a", "#9ccaff", "#e9b8f7", "#98e5e5", "#fffaf0"];
const STYLES = { 1: "bold", 2: "faint", 3: "italic", 4: "underline", 7: "inverse", 9: "struck" };

function indexed(index) {
  if (index < 16) return NAMED[index];
  const cube = [36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6).map((level) => level && 55 + 40 * level);
  return `rgb(${index < 232 ? cube : Array(3).fill(8 + 10 * (index - 232))})`;
}

function span({ text, look }) {
  if (!look) return text;
  const [codes, classes, vars] = [look.split(";").map(Number), [], {}];
  while (codes.length) {
    const code = codes.shift();
    if (code in STYLES) classes.push(STYLES[code]);
    else vars[code === 38 ? "ink" : "ground"] = codes.shift() === 5 ? indexed(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
  }
  return h(["span", ...classes].join("."), { vars }, text);
}

const clock = (millis) => `${Math.floor(millis / 60e3)}:${String(Math.floor(millis / 1000) % 60).padStart(2, "0")}`;

export class Player {
  moments = [];
  /** When each moment is played, in milliseconds. */
  times = [];
  lines = new Map();
  applied = 0;
  position = 0;
  frame = null;

  constructor(signal) {
    this.screen = h("div.screen", { role: "img", "aria-label": "The visitor's screen" });
    this.button = h("button.play", { onclick: () => this.toggle(), "aria-label": "Play" });
    const oninput = () => this.seek(this.slider.valueAsNumber);
    this.slider = h("input", { type: "range", min: 0, step: 1, "aria-label": "Position", oninput });
    this.speed = h("select", { "aria-label": "Speed" }, [0.5, 1, 2, 4, 8].map((value) => h("option", { value, selected: value === 1 }, `${value}×`)));
    this.skip = h("input", { type: "checkbox", checked: true, onchange: () => this.retime() });
    [this.marks, this.clock, this.note] = [h("div.marks"), h("span.clock"), h("p.clipped", "The replay is too long for this page; skep replay plays all of it.")];
    this.element = h("section.player", { "aria-label": "Replay" }, h("div.glass", this.screen),
      h("div.controls", this.button, h("div.track", this.marks, this.slider), this.clock, this.speed, h("label", this.skip, " Skip pauses")), this.note);
    addEventListener("keydown", (event) => this.key(event), { signal });
    signal.addEventListener("abort", () => this.pause());
  }

  get length() {
    return this.times.at(-1) ?? 0;
  }

  /** A player that is at the end stays there, so that it follows an open session. */
  load({ moments, clipped }) {
    const atEnd = this.position >= this.length;
    this.element.hidden = !moments.length;
    this.note.hidden = !clipped;
    // The last moment may have grown, so the screen is built anew.
    Object.assign(this, { moments, applied: Infinity });
    this.measure();
    this.seek(atEnd ? this.length : this.position);
  }

  measure() {
    const longest = this.skip.checked ? LONGEST_PAUSE : Infinity;
    let [sum, last] = [0, null];
    this.times = this.moments.map(({ time }) => {
      const now = Date.parse(time);
      // At least a millisecond apart, so that each can be sought.
      if (last !== null) sum += Math.min(Math.max(now - last, 1), longest);
      last = now;
      return sum;
    });
    this.slider.max = this.length;
    const starts = this.times.filter((_, index) => this.moments[index].command_id).slice(0, 500);
    fill(this.marks, starts.map((time) => h("i", { vars: { at: time / (this.length || 1) } })));
  }

  retime() {
    this.measure();
    this.seek(this.times[this.applied - 1] ?? 0);
  }

  seek(position) {
    this.position = Math.max(0, Math.min(position, this.length));
    const wanted = this.times.findLastIndex((time) => time <= this.position) + 1;
    if (wanted !== this.applied) {
      if (wanted < this.applied) Object.assign(this, { lines: new Map(), applied: 0 });
      for (; this.applied < wanted; this.applied++) {
        for (const [number, spans] of this.moments[this.applied].lines) this.lines.set(number, spans);
      }
      if (wanted) this.draw(this.moments[wanted - 1]);
    }
    this.slider.value = this.position;
    this.slider.style.setProperty("--done", this.length ? this.position / this.length : 1);
    this.slider.ariaValueText = fill(this.clock, `${clock(this.position)} / ${clock(this.length)}`).textContent;
  }

  seekCommand(id) {
    const index = this.moments.findIndex((moment) => moment.command_id === id);
    if (index >= 0) this.seek(this.times[index]);
  }

  draw({ top, rows, columns, cursor: [line, column], cursor_visible: visible }) {
    this.screen.style.setProperty("--columns", columns);
    const cursor = visible && h("i.cursor", { vars: { row: line - top, column } });
    fill(this.screen, Array.from({ length: rows }, (_, row) => h("div", (this.lines.get(top + row) ?? []).map(span))), cursor);
  }

  toggle() {
    if (this.frame !== null) return this.pause();
    if (this.position >= this.length) this.seek(0);
    this.play();
  }

  play() {
    this.pause();
    let last;
    const tick = (now) => {
      this.seek(this.position + (now - (last ?? now)) * this.speed.value);
      last = now;
      if (this.position < this.length) this.frame = requestAnimationFrame(tick);
      else this.pause();
    };
    this.frame = requestAnimationFrame(tick);
    this.button.ariaLabel = "Pause";
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.button.ariaLabel = "Play";
  }

  key(event) {
    const typing = event.target.matches("input:not([type=range], [type=checkbox]), select");
    if (typing || this.element.hidden || event.ctrlKey || event.metaKey || event.altKey) return;
    const stride = Math.min(5000, Math.ceil(this.length / 10));
    if (event.key === "p") this.toggle();
    else if (event.key === "ArrowLeft") this.seek(this.position - stride);
    else if (event.key === "ArrowRight") this.seek(this.position + stride);
    else return;
    event.preventDefault();
  }
}
