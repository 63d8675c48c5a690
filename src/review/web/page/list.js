// The list of sessions, or of the scripts that they ran, with its filters.

import { PERIODS, ago, ask, between, blank, choices, dateTime, duration, exportLinks, h, honeypotChoice, honeypots, instant, link, number, plural } from "./dom.js";

const ROWS = 50;
const FIELDS = { source: "Address or CIDR", user: "User", password: "Password", command: "Command text", hash: "File hash" };
const FILTERS = ["honeypot", "search", "since", "until", "protocol", "script", "id", "bait", ...Object.keys(FIELDS)];

export async function list(page, query, signal) {
  const grouped = page === "scripts";
  const asked = Object.fromEntries(FILTERS.map((name) => [name, query[name]]));
  const filter = { ...asked, since: instant(asked.since) };
  const order = grouped ? (query.order ?? "rarest") : "newest";
  const offset = Math.max(0, Number.parseInt(query.offset) || 0);
  const to = (change) => link(`/${page}`, { ...query, offset: null, ...change });

  const answer = await ask("sessions", { ...filter, order, offset, limit: ROWS }, signal).catch((error) => {
    // A mistyped filter must stay on the page, to be mended.
    if (error.status !== 400) throw error;
    return { total: 0, sessions: [], error };
  });
  const { total, sessions, error } = answer;
  const names = await honeypots(signal);
  const clear = Object.values(asked).some(Boolean) && h("a", { href: link(`/${page}`) }, "Clear the filters");
  const nothing = () => {
    if (error) return h("div", { role: "alert" }, blank("That cannot be looked up", error.message));
    if (offset) return blank("The list ends before this", h("a", { href: to({}) }, "Go to its start"));
    return blank(clear ? `No ${page} match` : `No ${page} yet`, clear || "A session starts when a visitor logs in or calls the tool.");
  };
  const orders = [["Least seen", "rarest"], ["Most seen", "commonest"]].map(([text, each]) => [text, to({ order: each }), each === order]);
  const exports = exportLinks([["csv", "CSV"], ["stix", "STIX"], ["archive", "Archive"]], filter);
  return [
    h("div.heading", h("h1", grouped ? "Scripts" : "Sessions"), h("span.quiet.total", number(total)),
      grouped ? choices("Order", orders) : total > 0 && h("span.actions", exports)),
    filters(asked, to, names),
    sessions.length ? h("div.card.wide", table(sessions, grouped, names.length > 1, asked.honeypot)) : nothing(),
    sessions.length > 0 && total > ROWS && h("nav.pager", { "aria-label": "Pages of the list" },
      h("span.quiet", `${number(offset + 1)}–${number(offset + sessions.length)} of ${number(total)}`),
      offset > 0 && h("a.button", { href: to({ offset: Math.max(0, offset - ROWS) || null }) }, "Previous"),
      offset + ROWS < total && h("a.button", { href: to({ offset: offset + ROWS }) }, "Next")),
  ];
}

function filters(asked, to, names) {
  const apply = (event) => {
    event.preventDefault();
    const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, name === "password" ? value : value.trim()]));
    location.hash = to({ ...fields, since: fields.since || (period ? null : asked.since) });
  };
  const select = (name, label, options) =>
    h("select", { name, "aria-label": label, onchange: apply }, options.map(([value, text]) => h("option", { value, selected: value === asked[name] }, text)));
  const period = Object.hasOwn(PERIODS, asked.since);
  const chips = ["search", "script", "id", "bait", !period && "since", "until"].filter((name) => asked[name]).map((name) =>
    h("a.chip", { href: to({ [name]: null }), title: "Remove this filter" }, `${name}: `, h("code", asked[name]), " ×"));
  const form = h("form.filters", { onsubmit: apply },
    honeypotChoice(names, asked.honeypot, apply),
    select("since", "Period", [["", "Any time"], ...Object.keys(PERIODS).map((each) => [each, `Last ${each}`])]),
    select("protocol", "Protocol", [["", "SSH and MCP"], ["ssh", "SSH"], ["mcp", "MCP"]]),
    Object.entries(FIELDS).map(([name, label]) =>
      h("input", { name, value: asked[name], placeholder: label, "aria-label": label, autocomplete: "off", spellcheck: "false" })),
    h("button", "Filter"), chips);
  return form;
}

function table(sessions, grouped, several, honeypot) {
  const head = grouped ? ["Seen", "Ran", "Latest source", "Latest"] : ["Started (UTC)", "Source", "Login", "Ran", "", "Lasted"];
  if (several) head.splice(grouped ? 2 : 1, 0, grouped ? "Latest Honeypot" : "Honeypot");
  const rows = sessions.map((each) => {
    const href = grouped && each.script_sessions > 1 ? link("/sessions", { honeypot, script: each.script }) : link(`/sessions/${each.session}`);
    const open = (...text) => h("a.cover", { href, "data-row": true }, text);
    const source = [h("code", each.src_ip), each.protocol !== "ssh" && h("span.tag", each.protocol.toUpperCase())];
    const where = several && h("td", h("span.quiet", `${each.namespace}/`), each.honeypot);
    const login = h("code", each.username, each.password != null && h("span.quiet", ` / ${each.password}`));
    const lasted = each.ended ? duration(between(each.started, each.ended)) : "";
    return h("tr", grouped
      ? [h("td.count", open(`${number(each.script_sessions)}×`)), h("td.fill", ran(each), h("span.about", marks(each, false))), where, h("td", source), h("td.end", ago(each.started))]
      : [h("td", open(dateTime(each.started))), where, h("td", source), h("td.login", login), h("td.fill", ran(each)), h("td.end", marks(each)), h("td.end", lasted)]);
  });
  return h(`table${grouped ? ".grouped" : ""}`, h("thead", h("tr", head.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows));
}

/** A session's commands on one line. */
export function ran({ commands, input, files }) {
  const parts = commands.length ? commands.slice(0, 20) : files.map((file) => `upload ${file.path}`);
  if (!parts.length) return h("span.quiet.ran", "nothing");
  const line = (text) => text.slice(0, 400).trim().replace(/\s*\n\s*/g, " ↵ ");
  return h("code.ran", parts.map((part, index) => [index > 0 && h("span.quiet", " › "), line(part)]), input && h("span.quiet", ` < ${line(input)}`));
}

/** What makes a session worth a look. */
export function marks({ sealed, end_reason, counts, script_sessions: seen }, withSeen = true) {
  return [
    !sealed && h("span.tag.live", "open"),
    end_reason === "damaged" && h("span.tag.alarm", "damaged"),
    withSeen && seen === 1 && h("span.tag.novel", "seen once"),
    withSeen && seen > 1 && h("span.tag", `seen ${number(seen)}×`),
    counts.bait_reads > 0 && h("span.tag.alarm", "bait"),
    counts.files > 0 && h("span.tag", plural(counts.files, "file")),
  ];
}
