// A session's interest and tags, and the marks that the owner sets on it.

import { reasons } from "./cells.js";
import { ask, card, fill, h, link, number } from "./dom.js";
import { redraw } from "./redraw.js";

export class Assessment {
  constructor(id, signal) {
    Object.assign(this, { id, signal, path: `sessions/${id}/mark`, findings: h("div"), status: h("span.quiet", { role: "status" }), changes: 0 });
    const toggle = (name) => h("input", { type: "checkbox", onchange: ({ target }) => this.change({ [name]: target.checked }) });
    this.switches = { reviewed: toggle("reviewed"), kept: toggle("kept") };
    this.note = h("textarea", { rows: 2, "aria-label": "Note", placeholder: "A note for yourself and other analysts" });
    this.controls = h("fieldset.mark", { disabled: true },
      h("label", this.switches.reviewed, " Reviewed"), h("label", this.switches.kept, " Keep from retention"), this.note,
      h("button", { onclick: () => this.change({ note: this.note.value }) }, "Save note"), this.status);
    this.element = h("div", { hidden: true }, card("Triage", (this.interest = h("span.quiet")), this.findings, this.controls));
    this.writable = ask(this.path, {}, signal).then(({ read_only: why }) => why, (error) => error.message);
  }

  /** Asks for the session's row in the list, shows what it says, and returns it. */
  async load() {
    const changes = this.changes;
    const [row = {}] = (await ask("sessions", { id: this.id }, this.signal)).sessions;
    if (!row.tags) return row;
    fill(this.interest, `interest ${number(row.interest)}`);
    const others = reasons({ reasons: row.reasons.filter(({ reason }) => !row.tags.some(({ tag }) => tag === reason)) }, true);
    redraw(this.findings, h("ul.tags", row.tags.map((tag) => this.tag(tag)), others.length > 0 && h("li.about", others)));
    // An answer that was on its way during a change is older than it.
    if (changes === this.changes) this.show(row);
    this.element.hidden = false;
    this.writable.then((why) => {
      this.controls.disabled = Boolean(why);
      if (why) fill(this.status, why);
    });
    return row;
  }

  tag({ tag, technique, interest, event }) {
    return h("li", { "data-key": tag },
      h("p.about", h("a", { href: link("/sessions", { tag }), title: "Sessions with this tag" }, reasons({ reasons: [{ reason: tag, points: interest }] }, true)),
        technique && h("span", `ATT&CK ${technique}`), h("time", event.time.slice(11, 19))),
      h("a.cause", { href: link(`/sessions/${this.id}`, { event: `${event.connection}-${event.seq}` }), title: "Show the event that earned it" }, h("code.ran", event.text)));
  }

  /** A note that is being written is left alone. */
  show(mark) {
    for (const [name, input] of Object.entries(this.switches)) input.checked = mark[name];
    if (this.note.value === (this.noted ?? "")) this.note.value = mark.note;
    [this.mark, this.noted] = [mark, this.note.value === mark.note.replace(/\r\n?/g, "\n") ? this.note.value : this.noted];
  }

  async change(change) {
    this.changes++;
    fill(this.status, "Saving…").className = "quiet";
    try {
      this.show(await ask(this.path, {}, undefined, change));
      fill(this.status, "Saved");
    } catch (error) {
      this.show(this.mark);
      fill(this.status, `Not saved: ${error.message}`).className = "failure";
    }
    this.changes++;
  }
}
