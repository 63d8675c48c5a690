// One session: who came, and the places of its replay, timeline and findings. While it is open, the page follows it.

import { Assessment } from "./assessment.js";
import { ask, between, card, copyButton, dateTime, duration, exportLinks, h, link, plural } from "./dom.js";
import { exact } from "./exact.js";
import { changes, files, indicators } from "./findings.js";
import { keepFresh } from "./live.js";
import { Player } from "./player.js";
import { redraw, Unfolded } from "./redraw.js";
import { Timeline } from "./timeline.js";

export async function session(prefix, query, signal) {
  const load = (id) => Promise.all(["", "/replay"].map((part) => ask(`sessions/${encodeURIComponent(id)}${part}`, {}, signal)));
  let [visit, replay] = await load(prefix);
  let kin = "";
  const id = visit.metadata.session;
  const address = new Address(`/sessions/${id}`, query, signal);
  const player = new Player(signal, (at) => address.change({ at, command: null }));
  const timeline = new Timeline(address, replayFrom);
  const assessment = new Assessment(id, signal);
  const unfolded = new Unfolded(drawCards);
  const [heading, visitor, found, captured, left] = ["div.heading", "div", "div", "div", "div"].map((each) => h(each));

  function replayFrom(command) {
    address.change({ command, at: null });
    player.element.scrollIntoView({ block: "nearest" });
    player.seekCommand(command);
    player.play();
  }

  function currentLink() {
    if (player.isPlaying) address.change({ at: player.at, command: null });
    return location.href;
  }

  function drawCards() {
    redraw(heading, h("h1", "Session ", h("code", id)), visit.sealed ? h("span.tag", "sealed") : h("span.tag.live", "open"),
      h("span.quiet", `from ${visit.metadata.src_ip}`),
      h("span.actions", copyButton("Copy link", currentLink),
        exportLinks([["archive", "Archive"], ["stix", "STIX"], ["jsonl", "JSONL"], ...(replay.moments.length ? [["asciicast", "Asciicast"]] : [])], { id })));
    redraw(visitor, card("Visitor", null, h("dl.facts", about(visit, kin), h("dt", "Script"), h("dd", { "data-key": "script" }, script(kin)))));
    redraw(found, indicators(() => visit.metadata.indicators, unfolded));
    redraw(captured, files(visit, unfolded));
    redraw(left, changes(visit, unfolded));
  }

  function draw() {
    drawCards();
    player.load(replay);
    timeline.load(visit.timeline);
  }

  async function drawKin() {
    kin = await assessment.load().catch(() => "unknown");
    drawCards();
  }

  draw();
  drawKin();
  if (query.at) player.seekTime(Number(query.at));
  else if (query.command) player.seekCommand(Number(query.command));
  whenShown(heading, signal, () => timeline.scrollToTarget());
  // Another analyst may mark it, and others may run its script.
  keepFresh(signal, 10e3, async () => {
    kin = await assessment.load();
    drawCards();
  });
  if (!visit.sealed) {
    const state = () => JSON.stringify([visit, replay.moments.length, replay.moments.at(-1)]);
    keepFresh(signal, 700, async () => {
      const before = state();
      [visit, replay] = await load(id);
      if (state() !== before) draw();
      if (visit.sealed) await drawKin();
      return !visit.sealed;
    });
  }
  return [heading, h("div.session",
    h("div.stack", player.element, timeline.element, left),
    h("aside.stack", assessment.element, found, visitor, captured))];
}

/** The page's address. A change of it builds no new view, and adds nothing to the browser's history. */
class Address {
  constructor(path, query, signal) {
    Object.assign(this, { path, query, signal });
  }

  link(query) {
    return link(this.path, query);
  }

  change(changes) {
    this.query = { ...this.query, ...changes };
    if (!this.signal.aborted) history.replaceState(history.state, "", this.link(this.query));
  }
}

/** A view is built before it is put on the page. */
function whenShown(element, signal, then) {
  requestAnimationFrame(() => signal.aborted || (element.isConnected ? then() : whenShown(element, signal, then)));
}

/** `kin` is the session's row in the list, or a word in its place. */
function script(kin) {
  if (typeof kin === "string") return kin;
  const seen = kin.script_sessions;
  if (seen > 1) return h("a", { href: link("/sessions", { script: kin.script }) }, `run by ${plural(seen, "session")}`);
  return seen ? h("span.tag.novel", "seen once") : "none";
}

function about({ metadata, timeline, agent }, { country, asn, network }) {
  const login = timeline.find((item) => item.event_type === "login.accepted");
  const sessions = (text, filter) => text && h("a", { href: link("/sessions", filter) }, h("code", text));
  const code = (text) => text != null && h("code", text);
  const list = (texts, draw) => texts.length > 0 && h("ul", texts.map((text) => h("li", draw(text))));
  const password = login && exact(login, "password");
  const rows = [
    ["Source", sessions(metadata.src_ip, { source: metadata.src_ip })],
    ["From", [country, asn && `AS${asn}`, network].filter(Boolean).join(" ")],
    ["User", sessions(metadata.username, { user: metadata.username })],
    ["Password", sessions(password, { password: login?.password }) || code(password)],
    ["Key", code(login?.fingerprint)],
    ["Planted by", login?.planted_by && h("a", { href: link(`/sessions/${encodeURIComponent(login.planted_by)}`) }, code(login.planted_by))],
    ["Client", sessions(metadata.client_version, { search: metadata.client_version })],
    ["User agent", list(agent.user_agents, (text) => sessions(text, { search: text }))],
    ["Credentials", list(agent.credentials, code)],
    ["Left out", agent.clipped && "Each request's headers have more."],
    ["HASSH", code(metadata.hassh)],
    ["Honeypot", `${metadata.namespace}/${metadata.honeypot}, over ${metadata.protocol.toUpperCase()}`],
    ["Started", `${dateTime(metadata.started)} UTC`],
    ["Lasted", metadata.ended && duration(between(metadata.started, metadata.ended))],
    ["Ended by", code(metadata.end_reason)],
  ];
  return rows.filter(([, value]) => value).map(([name, value]) => [h("dt", { "data-key": name }, name), h("dd", { "data-key": name }, value)]);
}
