// Plays a replay. The server has run the emulator, so a moment holds only lines of text with their looks.

import { fill, h, isTyping } from "./dom.js";

const LONGEST_PAUSE = 1500;
/** In pixels: the cursor's own line, and the padding around the screen. */
const CURSOR_MARGIN = 46;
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

function timesOf(moments, longestPause) {
  let [sum, last] = [0, null];
  return moments.map(({ time }) => {
    const now = Date.parse(time);
    // At least a millisecond apart, so that each can be sought.
    if (last !== null) sum += Math.min(Math.max(now - last, 1), longestPause);
    last = now;
    return sum;
  });
}

/** A time of one list as a time of the other, with the same moment on the screen. */
function convert(time, from, to) {
  const index = from.findLastIndex((each) => each <= time);
  return index < 0 ? 0 : Math.min(to[index] + time - from[index], (to[index + 1] ?? Infinity) - 1);
}

export class Player {
  moments = [];
  /** When each moment is played, in milliseconds. */
  times = [];
  /** When each happened, counted from the first. A link has this time, which skipping pauses does not change. */
  realTimes = [];
  lines = new Map();
  applied = 0;
  position = 0;
  frame = null;

  /** `onplace` is told the real time of each place that the reader has chosen. */
  constructor(signal, onplace) {
    this.report = () => onplace(this.at);
    this.screen = h("div.screen", { role: "img", "aria-label": "The visitor's screen" });
    this.button = h("button.play", { onclick: () => this.toggle(), "aria-label": "Play" });
    const oninput = () => this.seek(this.slider.valueAsNumber);
    this.slider = h("input", { type: "range", min: 0, step: 1, "aria-label": "Position", oninput, onchange: this.report });
    this.speed = h("select", { "aria-label": "Speed" }, [0.5, 1, 2, 4, 8].map((value) => h("option", { value, selected: value === 1 }, `${value}×`)));
    this.skip = h("input", { type: "checkbox", checked: true, onchange: () => this.retime() });
    [this.marks, this.clock, this.note] = [h("div.marks"), h("span.clock"), h("p.clipped", "The replay is too long for this page; skep replay plays all of it.")];
    this.glass = h("div.glass", { tabindex: 0 }, this.screen);
    const onclick = () => (document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen());
    const enlarge = document.fullscreenEnabled && h("button.enlarge", { onclick }, "Full screen");
    this.element = h("section.player", { "aria-label": "Replay" }, this.glass,
      h("div.controls", this.button, h("div.track", this.marks, this.slider), this.clock, this.speed, h("label", this.skip, " Skip pauses"), enlarge), this.note);
    new ResizeObserver(() => this.showCursor()).observe(this.glass);
    addEventListener("keydown", (event) => this.key(event), { signal });
    signal.addEventListener("abort", () => this.pause());
  }

  get length() {
    return this.times.at(-1) ?? 0;
  }

  get isPlaying() {
    return this.frame !== null;
  }

  /** The position, in real time. */
  get at() {
    return Math.floor(convert(this.position, this.times, this.realTimes));
  }

  /** A player that is at the end stays there, so that it follows an open session. */
  load({ moments, clipped }) {
    const atEnd = this.position >= this.length;
    const scrolledTo = !this.isCursorInView() && this.glass.scrollTop;
    this.element.hidden = !moments.length;
    this.note.hidden = !clipped;
    // The last moment may have grown, so the screen is built anew.
    Object.assign(this, { moments, applied: Infinity });
    // Room for the largest screen of the replay, so that a resize moves no control.
    for (const side of ["columns", "rows"]) this.element.style.setProperty(`--${side}`, moments.reduce((most, moment) => Math.max(most, moment[side]), 1));
    this.realTimes = timesOf(moments, Infinity);
    this.measure();
    this.seek(atEnd ? this.length : this.position);
    if (scrolledTo !== false) this.glass.scrollTop = scrolledTo;
  }

  measure() {
    this.times = this.skip.checked ? timesOf(this.moments, LONGEST_PAUSE) : this.realTimes;
    this.clock.style.setProperty("--digits", 2 * clock(this.length).length + 1);
    this.slider.max = this.length;
    const starts = this.times.filter((_, index) => this.moments[index].command_id).slice(0, 500);
    fill(this.marks, starts.map((time) => h("i", { vars: { at: time / (this.length || 1) } })));
  }

  retime() {
    const { at } = this;
    this.measure();
    this.seekTime(at);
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

  seekTime(at) {
    this.seek(convert(at, this.realTimes, this.times));
  }

  seekCommand(id) {
    const index = this.moments.findIndex((moment) => moment.command_id === id);
    if (index >= 0) this.seek(this.times[index]);
  }

  draw({ top, rows, cursor: [line, column], cursor_visible: visible }) {
    this.cursor = h(visible ? "i.cursor" : "i.cursor.off", { vars: { row: line - top, column } });
    fill(this.screen, Array.from({ length: rows }, (_, row) => h("div", (this.lines.get(top + row) ?? []).map(span))), this.cursor);
    this.showCursor();
  }

  isCursorInView() {
    const top = (this.cursor?.offsetTop ?? 0) - this.glass.scrollTop;
    return top >= -CURSOR_MARGIN && top <= this.glass.clientHeight;
  }

  /** Scrolls a screen that is higher than the player, and never the page. */
  showCursor() {
    const top = this.cursor?.offsetTop ?? 0;
    this.glass.scrollTop = Math.min(top, Math.max(this.glass.scrollTop, top + CURSOR_MARGIN - this.glass.clientHeight));
  }

  toggle() {
    if (this.isPlaying) {
      this.pause();
      return this.report();
    }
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
    if (isTyping(event) || this.element.hidden) return;
    const stride = Math.min(5000, Math.ceil(this.length / 10));
    // On the screen itself, the arrows scroll what is too wide.
    const scrolls = event.target === this.glass && this.glass.scrollWidth > this.glass.clientWidth;
    const step = !scrolls && { ArrowLeft: -stride, ArrowRight: stride }[event.key];
    if (event.key === "p") this.toggle();
    else if (step) {
      this.seek(this.position + step);
      this.report();
    } else return;
    event.preventDefault();
  }
}
