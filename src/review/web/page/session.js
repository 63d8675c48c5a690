// One session: its replay, timeline, changes, files and indicators. While it is open, the page follows it.

import { ask, between, card, copyButton, dateTime, duration, exportLinks, fill, h, keepFresh, link, number, plural, size } from "./dom.js";
import { Player } from "./player.js";

const BATCH = 300;
const FOLDED_LINES = 12;

export async function session(prefix, query, signal) {
  const load = (id) => Promise.all(["", "/replay"].map((part) => ask(`sessions/${encodeURIComponent(id)}${part}`, {}, signal)));
  let [visit, replay] = await load(prefix);
  const id = visit.metadata.session;
  const player = new Player(signal);
  const [heading, facts, changes, side, kin] = ["div.heading", "dl.facts", "div.stack", "div.stack", "dd"].map((each) => h(each));
  const detail = h("input", { type: "checkbox", onchange: () => drawTimeline() });
  const entries = new Rows("ol.timeline", (item) => entry(item, seek));

  function seek(command) {
    history.replaceState(null, "", link(`/sessions/${id}`, { command }));
    player.element.scrollIntoView({ block: "nearest" });
    player.seekCommand(command);
    player.play();
  }

  function drawTimeline() {
    const minor = (item) => ["process.started", "file.original", "channel.requested", "sandbox.claimed", "session.opened"].includes(item.event_type);
    entries.show(visit.timeline.filter((item) => item.event_type !== "command.finished" && (detail.checked || !minor(item))));
  }

  function draw() {
    const { metadata, sealed } = visit;
    fill(heading, h("h1", "Session ", h("code", id)), sealed ? h("span.tag", "sealed") : h("span.tag.live", "open"),
      h("span.actions", copyButton("Copy link", () => location.href),
        exportLinks([["archive", "Archive"], ["stix", "STIX"], ["jsonl", "JSONL"], ...(replay.moments.length ? [["asciicast", "Asciicast"]] : [])], { id })));
    fill(facts, about(visit), h("dt", "Script"), kin);
    fill(changes, changed(visit));
    fill(side, files(visit), indicators(metadata.indicators));
    player.load(replay);
    drawTimeline();
  }

  async function drawKin() {
    const [{ script, script_sessions: seen } = {}] = (await ask("sessions", { id }, signal)).sessions;
    const others = h("a", { href: link("/sessions", { script }) }, `run by ${plural(seen ?? 0, "session")}`);
    fill(kin, seen > 1 ? others : seen ? h("span.tag.novel", "seen once") : "none");
  }

  draw();
  drawKin().catch(() => fill(kin, "unknown"));
  if (query.command) player.seekCommand(Number(query.command));
  if (!visit.sealed) {
    keepFresh(signal, 700, async () => {
      const before = JSON.stringify([visit, replay.moments.length]);
      [visit, replay] = await load(id);
      if (JSON.stringify([visit, replay.moments.length]) !== before) draw();
      if (visit.sealed) await drawKin();
      return !visit.sealed;
    });
  }
  return [heading, h("div.session",
    h("div.stack", player.element, card("Timeline", h("label.quiet", detail, " Processes and details"), entries.element), changes),
    h("aside.stack", card("Visitor", null, facts), side))];
}

/** A list that grows by batches, and on an update redraws only the rows that differ. */
class Rows {
  constructor(selector, draw) {
    Object.assign(this, { draw, list: h(selector), drawn: [], limit: BATCH });
    const onclick = () => {
      this.limit += BATCH;
      this.show(this.items);
    };
    this.more = h("button.more", { onclick });
    this.element = h("div", this.list, this.more);
  }

  show(items) {
    this.items = items;
    const states = items.slice(0, this.limit).map((item) => JSON.stringify(item));
    states.forEach((state, index) => {
      if (index >= this.drawn.length) this.list.append(this.draw(items[index]));
      else if (state !== this.drawn[index]) this.list.children[index].replaceWith(this.draw(items[index]));
    });
    while (this.list.children.length > states.length) this.list.lastChild.remove();
    this.drawn = states;
    fill(this.more, `Show more (${number(items.length - states.length)} left)`).hidden = items.length === states.length;
    return this.element;
  }
}

function about({ metadata, timeline }) {
  const login = timeline.find((item) => item.event_type === "login.accepted");
  const sessions = (text, filter) => text && h("a", { href: link("/sessions", filter) }, h("code", text));
  const code = (text) => text != null && h("code", text);
  const rows = [
    ["Source", sessions(metadata.src_ip, { source: metadata.src_ip })],
    ["User", sessions(metadata.username, { user: metadata.username })],
    ["Password", sessions(login?.password, { password: login?.password }) || code(login?.password)],
    ["Key", code(login?.fingerprint)],
    ["Planted by", login?.planted_by && h("a", { href: link(`/sessions/${encodeURIComponent(login.planted_by)}`) }, code(login.planted_by))],
    ["Client", sessions(metadata.client_version, { search: metadata.client_version })],
    ["HASSH", code(metadata.hassh)],
    ["Honeypot", `${metadata.namespace}/${metadata.honeypot}, over ${metadata.protocol.toUpperCase()}`],
    ["Started", `${dateTime(metadata.started)} UTC`],
    ["Lasted", metadata.ended && duration(between(metadata.started, metadata.ended))],
    ["Ended by", code(metadata.end_reason)],
  ];
  return rows.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]);
}

function entry(item, seek) {
  const time = h("time", { datetime: item.time, title: item.time }, item.time.slice(11, 19));
  const row = (...body) => h(`li.${item.tone}`, time, h("span.label", item.label), h("div", body));
  if (item.event_type === "file.captured") return row(h("code", item.path), " ", h("span.quiet.aside", `${size(item.size)}, by ${item.via}`), " ", download(item.sha256));
  if (item.event_type === "http.requested") {
    const answer = item.answered_by === "site" && item.response_sha256 && download(item.response_sha256);
    return row(h("code", item.text), " ", answer, h("details", h("summary.quiet", "Headers"), h("pre", item.headers)));
  }
  if (item.event_type !== "command.started") return row(h("code", item.text));

  const end = item.finished;
  const how = end && (end.timed_out ? "timed out" : end.signal ? `killed by ${end.signal}` : `exit ${end.exit_code ?? "unknown"}`);
  const notes = [item.cwd && `in ${item.cwd}`, end && duration(end.duration_ms), item.inferred && "read off the screen", item.clipped && "skep show --full has the rest"];
  return row(
    h("button.command", { onclick: () => seek(item.command_id), "data-row": true, title: "Replay from here" }, h("code", item.command)),
    lines(item.input, "input"), lines(item.output, "output"),
    h("p.about", h(`span.tag${end?.exit_code || end?.timed_out ? ".alarm" : ""}`, how ?? "not ended"), notes.filter(Boolean).map((note) => h("span", note))));
}

function lines(all, kind) {
  if (!all.length) return null;
  const folded = all.length > FOLDED_LINES + 3;
  const text = h(`pre.${kind}`, { "aria-label": kind }, (folded ? all.slice(0, FOLDED_LINES) : all).join("\n"));
  const onclick = ({ target }) => {
    fill(text, all.join("\n"));
    target.remove();
  };
  return [text, folded && h("button.more", { onclick }, `Show all ${number(all.length)} lines`)];
}

const download = (sha256) =>
  h("a.hash", { href: `api/files/${encodeURIComponent(sha256)}`, download: true, title: `Download ${sha256}` }, `↓ ${sha256.slice(0, 12)}`);

function changed({ changes, sealed }) {
  if (!sealed) return card("Changes at the end", null, h("p.none", "The box is compared with its image when the session ends."));
  const kinds = { "+": "added", "-": "deleted", "@": "quiet" };
  const diff = (text) => h("pre.diff", text.replace(/^--- .*\n\+\+\+ .*\n/, "").trimEnd().split("\n").map((line) => h(`span.${kinds[line[0]] ?? "same"}`, line)));
  const rows = new Rows("ol.changes", (change) =>
    h("li", h("p", h(`span.tag.${change.change}`, change.change), h("code", change.path, change.target != null && ` → ${change.target}`),
      h("span.quiet", `${change.kind}, ${change.mode}${change.truncated ? ", cut short" : ""}`), change.sha256 && download(change.sha256)),
    change.diff && diff(change.diff)));
  return card("Changes at the end", null, changes.length ? rows.show(changes) : h("p.none", "The box was left as it was found."));
}

function files({ timeline }) {
  const captures = timeline.filter((item) => item.event_type === "file.captured");
  const rows = new Rows("ul.files", (file) =>
    h("li", h("code", file.path === "-" ? "piped input" : file.path),
      h("p.about", download(file.sha256), h("span", size(file.size)), h("span", file.file_type), file.truncated && h("span.tag.alarm", "cut short"),
        h("a", { href: link("/sessions", { hash: file.sha256 }) }, "Sessions with it"))));
  return captures.length > 0 && card("Files", h("span.quiet", "may be malware"), rows.show(captures));
}

// Never links to them: a click must not take the owner to a visitor's server.
function indicators({ urls, addresses, domains, keys, hashes }) {
  const groups = [["URLs", urls], ["Addresses", addresses], ["Domains", domains], ["Keys", keys], ["Hashes", hashes]].filter(([, all]) => all.length);
  const copy = copyButton("Copy all", () => [...list.querySelectorAll("code")].map((each) => each.textContent).join("\n"));
  const list = h("dl.indicators", groups.map(([name, all]) => [h("dt", name), all.map((each) => h("dd", h("code", each)))]));
  return groups.length > 0 && card("Indicators", copy, list);
}
