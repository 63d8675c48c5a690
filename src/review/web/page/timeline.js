// A session's events in order. Many of one sort between two commands fold into one row, and a filter picks a kind.

import { card, h, number, plural } from "./dom.js";
import { entry } from "./entry.js";
import { exact } from "./exact.js";
import { redraw, Unfolded } from "./redraw.js";

const FIRST_ROWS = 300;
const FOLD_OVER = 8;
const FIRST_OF_FOLD = 50;
const KINDS = { command: "Commands", file: "Files", network: "Network", alert: "Alerts", process: "Processes", session: "Session" };
const ROUTINE = ["channel.requested", "sandbox.claimed", "session.opened"];

const keyOf = (item) => `${item.connection}-${item.seq}`;
const clock = (item) => item.time.slice(11, 19);

export class Timeline {
  element = h("div");
  items = [];
  hasDetails = false;
  unfolded = new Unfolded(() => this.draw());
  /** The rows that the reader has used. A fold that forms around one of them starts open. */
  used = new Set();

  /** `address` reads, links to and changes the page's query; `replay` plays from a command. */
  constructor(address, replay) {
    Object.assign(this, { address, replay });
    for (const type of ["click", "focusin"]) this.element.addEventListener(type, ({ target }) => this.used.add(target.closest("li")?.dataset.key));
  }

  load(items) {
    this.items = items;
    this.draw();
  }

  /** The event that the address names. A command's end is part of its row. */
  get target() {
    const { event } = this.address.query;
    const item = event && this.items.find((each) => keyOf(each) === event);
    return item?.event_type === "command.finished" ? this.items.find((each) => each.event_type === "command.started" && each.command_id === item.command_id) : item;
  }

  scrollToTarget() {
    this.element.querySelector("li[aria-current], .lost")?.scrollIntoView({ block: "center" });
  }

  draw() {
    const { target } = this;
    const kind = Object.hasOwn(KINDS, this.address.query.kind) ? this.address.query.kind : null;
    const events = this.items.filter((item) => item.event_type !== "command.finished");
    const isListed = (item) => this.hasDetails || !(item.row_detail || ROUTINE.includes(item.event_type));
    // Whoever asks for processes means the details too.
    const byKind = Object.groupBy(events.filter((item) => isListed(item) || item.row_kind === "process"), (item) => item.row_kind);
    const ofKind = new Set(byKind[kind]);
    const shown = events.filter((item) => item === target || (kind ? ofKind.has(item) : isListed(item)));
    const groups = kind ? shown.map((item) => ({ items: [item] })) : grouped(shown);
    const list = `timeline ${kind}`;
    this.unfolded.reach(list, through(groups, ({ items }) => items.includes(target)), FIRST_ROWS);
    const [first, more] = this.unfolded.cut(list, groups, FIRST_ROWS);
    const onchange = (event) => {
      this.hasDetails = event.target.checked;
      this.draw();
    };
    redraw(this.element, card("Timeline", h("label.quiet", h("input", { type: "checkbox", onchange }), " Processes and details"),
      this.filter(byKind, kind),
      Boolean(this.address.query.event) && !target && h("p.none.lost", "The link names an event that this session does not have."),
      h("ol.timeline", first.map((group) => (group.name ? this.fold(group, target) : this.row(group.items[0], target)))), more));
  }

  filter(byKind, chosen) {
    const choice = (kind, text, count) => {
      const onclick = () => {
        this.address.change({ kind, event: null });
        this.draw();
      };
      return h("button", { "data-key": text, "aria-pressed": String(kind === chosen), onclick }, text, count != null && h("span", number(count)));
    };
    const kinds = Object.entries(KINDS).filter(([kind]) => byKind[kind] || kind === chosen);
    return h("div.kinds", { role: "group", "aria-label": "Kind of event" }, choice(null, "All"), kinds.map(([kind, text]) => choice(kind, text, byKind[kind]?.length ?? 0)));
  }

  row(item, target, classes = "") {
    const key = keyOf(item);
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      // To follow the link would build the page anew.
      event.preventDefault();
      this.address.change({ event: key });
      this.draw();
    };
    const time = h("time", { datetime: item.time }, clock(item));
    return h(`li.${item.tone}${classes}`, { "data-key": key, "aria-current": item === target && "true" },
      h("a.when", { href: this.address.link({ event: key }), title: `Link to this event, of ${item.time}`, tabindex: -1, onclick }, time),
      h("span.label", item.label),
      h("div", entry(item, { key, request: this.items[item.request], unfolded: this.unfolded, replay: this.replay })));
  }

  /** Its rows are its siblings, so that each stays the same element when the fold forms. */
  fold({ name, items }, target) {
    const { unfolded } = this;
    if (!unfolded.counts.has(name)) {
      const wanted = through(items, (item) => item === target || this.used.has(keyOf(item)));
      unfolded.reach(name, wanted && Math.max(wanted, FIRST_OF_FOLD), 0);
    }
    const [shown, more] = unfolded.cut(name, items, 0);
    const onclick = () => unfolded.set(name, unfolded.count(name, 0) ? 0 : FIRST_OF_FOLD);
    const [first, last] = [items[0], items.at(-1)];
    const isOpen = shown.length > 0;
    return [
      h(`li.fold.${first.tone}`, { "data-key": name }, h("time", { datetime: first.time }, clock(first)), h("span.label", first.label),
        h("div", h("button", { "aria-expanded": String(isOpen), "data-row": true, onclick }, h("b", plural(items.length, first.label === "file" ? "file" : "event")),
          h("code.quiet", [first, last].map((item) => (item.event_type === "file.captured" ? exact(item, "path") : item.text).slice(0, 48)).join(" … "))))),
      shown.map((item) => this.row(item, target, ".folded")),
      isOpen && more && h("li.folded.rest", { "data-key": `rest of ${name}` }, h("div", more))];
  }
}

/** How many of a list to show, so that the last match is there with a few after it. */
function through(all, isWanted) {
  const index = all.findLastIndex(isWanted);
  return index < 0 ? 0 : index + 10;
}

/** A fold has a `name`, and stands where its first event does. Any other group is one event. */
function grouped(items) {
  let command = "start";
  const names = items.map((item) => (item.tone === "command" ? (command = keyOf(item)) : `${item.label} after ${command}`));
  const runs = Map.groupBy(items, (_, index) => names[index]);
  return items.flatMap((item, index) => {
    const run = runs.get(names[index]);
    if (run.length <= FOLD_OVER) return { items: [item] };
    return item === run[0] ? { name: names[index], items: run } : [];
  });
}
