// One captured file: what it is, who brought it, and its content as text that nothing can run.

import { count } from "./cells.js";
import { ask, card, choices, dateTime, fill, h, link, number, plural, size } from "./dom.js";

const VIEWS = { text: "Text", hex: "Hex", strings: "Strings" };

export async function file(prefix, { view, honeypot }, signal) {
  const first = await ask(`files/${encodeURIComponent(prefix)}/content`, { view }, signal);
  const { sha256, program } = first;
  // A file that only the image or Skep itself gave has no row.
  const [group] = await ask("groups/files", { honeypot, hash: sha256 }, signal).then(({ rows }) => rows, () => []);
  const [content, more] = [h(`pre.content.${first.view}`, { "aria-label": "Content" }), h("button.more")];

  function add({ lines, next }) {
    content.append(fill(h("span"), lines.map((line) => `${line}\n`).join("")));
    fill(more, `Show more (${size(first.readable - next)} left)`).hidden = next == null;
    more.disabled = false;
    more.onclick = () => {
      more.disabled = true;
      ask(`files/${sha256}/content`, { view: first.view, offset: next }, signal).then(add, (error) => (fill(more, `${error.message} Try again`).disabled = false));
    };
  }
  add(first);

  const facts = [
    ["SHA-256", h("code", sha256)],
    ["Type", program?.description ?? first.file_type],
    ["Size", [size(first.size), " ", group?.truncated && h("span.tag.alarm", "cut short"), first.size > first.readable && `, of which ${size(first.readable)} can be read here`]],
    ["First seen", group && `${dateTime(group.first_seen)} UTC`],
    ["Last seen", group && `${dateTime(group.last_seen)} UTC`],
    ["Seen in", group && count(group.sessions, "sessions", { honeypot, hash: sha256 }, plural(group.sessions, "session"))],
    ["Names", group && h("ul", group.names.map(({ path, sessions }) => h("li", h("code", path), h("span.quiet", ` ${number(sessions)}×`))),
      group.name_count > group.names.length && h("li.quiet", `and ${number(group.name_count - group.names.length)} more`))],
  ];
  const views = Object.entries(VIEWS).map(([each, text]) => [text, link(`/files/${sha256}`, { honeypot, view: each }), each === first.view]);
  return [
    h("div.heading", h("h1", "File ", h("code", sha256.slice(0, 16))), h("span.quiet", "may be malware"),
      h("span.actions", h("a.button", { href: `api/files/${sha256}`, download: true }, "Download"))),
    h("div.session",
      card("Content", choices("View", views), first.lines.length ? [content, more] : h("p.none", first.size ? "It has no strings." : "It is empty.")),
      h("aside.stack", card("About", null, h("dl.facts", facts.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]))))),
  ];
}
