// How a session, a credential or a count looks in any list.

import { h, link, number, plural } from "./dom.js";

/** A session's commands on one line. */
export function ran({ commands, input, files }) {
  const parts = commands.length ? commands.slice(0, 20) : files.map((file) => `upload ${file.path}`);
  if (!parts.length) return h("span.quiet.ran", "nothing");
  return h("code.ran", parts.map((part, index) => [index > 0 && h("span.quiet", " › "), line(part)]), input && h("span.quiet", ` < ${line(input)}`));
}

export const line = (text) => text.slice(0, 400).trim().replace(/\s*\n\s*/g, " ↵ ");

/** A session's state. */
export function marks({ sealed, end_reason, counts, script_sessions: seen, reviewed, kept, note }, withSeen = true) {
  return [
    !sealed && h("span.tag.live", "open"),
    end_reason === "damaged" && h("span.tag.alarm", "damaged"),
    withSeen && seen === 1 && h("span.tag.novel", "seen once"),
    withSeen && seen > 1 && h("span.tag", `seen ${number(seen)}×`),
    counts.files > 0 && h("span.tag", plural(counts.files, "file")),
    reviewed && h("span.tag.added", "reviewed"),
    kept && h("span.tag.added", "kept"),
    Boolean(note) && h("span.tag.added", { title: note }, "note"),
  ];
}

/** Why a session is of interest. A row that its store has listed by itself has no reasons, and only its bait tells. */
export function reasons({ reasons: all, counts }, withPoints = false) {
  if (!all) return [counts.bait_reads > 0 && h("span.tag.alarm", "read-bait")].filter(Boolean);
  const shown = all.filter(({ reason }) => withPoints || !["script seen once", "rare script"].includes(reason));
  return shown.map(({ reason, points }) => h(`span.tag${points >= 50 ? ".alarm" : ""}`, reason, withPoints && h("small", ` +${points}`)));
}

export const source = ({ src_ip, country, asn, network, protocol }) => [
  h("code", { title: asn && `AS${asn} ${network ?? ""}` }, src_ip),
  country && h("span.tag", country),
  protocol === "mcp" && h("span.tag", "MCP"),
];

export const secret = (text) => text || h("i.quiet", text == null ? "none" : "empty");
export const credential = (user, text) => [user, h("span.quiet", " / "), secret(text)];

/** A number that opens what it counts. */
export const count = (value, page, filters, text = number(value)) =>
  value > 0 ? h("a.count", { href: link(`/${page}`, filters) }, text) : h("span.quiet", text);
