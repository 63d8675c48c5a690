// What was first seen in a period.

import { count, credential, line, source } from "./cells.js";
import { ago, ask, card, h, honeypots, link, number, plural } from "./dom.js";
import { asked, form, periods } from "./filters.js";
import { keepFresh } from "./live.js";
import { redraw } from "./redraw.js";
import { target } from "./tables.js";

const ROWS = 8;

/** Each kind's name in an answer, its noun, its list, and how one of it looks. */
const KINDS = [
  ["scripts", "script", "scripts", (row) => h("code.ran", line(row.ran))],
  ["files", "file", "files", (row) => h("code.ran", h("span.quiet", row.sha256.slice(0, 8)), " ", row.names[0]?.path, row.description && h("span.quiet", `  ${row.description}`))],
  ["urls", "URL", "urls", (row) => h("code.ran", row.url)],
  ["sources", "source", "sources", (row) => h("span.ran", source(row), row.network && h("span.quiet", ` ${row.network}`))],
  ["credentials", "credential", "logins", (row) => h("code.ran", credential(row.username, row.password ?? row.fingerprint))],
  ["clients", "client", "clients", (row) => h("code.ran", row.client_version)],
];

/** The period that "new" means under these filters. */
export function newPeriod({ honeypot, since, until }) {
  const { new: _, ...period } = asked({ honeypot, since, until, new: true });
  return period;
}

/** How many of each kind are new, in one line. */
export const newCounts = (answer, period) =>
  KINDS.map(([name, noun, page]) => count(answer[name].total, page, { ...period, new: true }, plural(answer[name].total, noun)));

export async function news(query, signal) {
  const [period, body] = [newPeriod(query), h("div.news")];
  const to = (change) => link("/new", { ...period, ...change });
  let names;
  const refresh = async () => {
    const answer = await ask("new", { ...period, limit: ROWS }, signal);
    names = await honeypots(signal);
    redraw(body, KINDS.map(([name, noun, page, look]) => {
      const { total, rows } = answer[name];
      const item = (row) => h("li", { "data-key": row.term }, h("a", { href: target(page, row, period), "data-row": true }, look(row), ago(row.first_seen)));
      return card(`New ${noun}s`, count(total, page, { ...period, new: true }, total > ROWS ? `All ${number(total)}` : number(total)),
        total ? h("ol.firsts", rows.map(item)) : h("p.none", "None in this period."));
    }));
  };
  await refresh();
  keepFresh(signal, 10e3, refresh);
  return [
    h("div.heading", h("h1", "New"), h("span.quiet", "first seen in this period"), form(["since", "until"], period, to, { honeypots: names }), periods(period, to, ["1h", "24h", "7d", "30d"])),
    body,
  ];
}
