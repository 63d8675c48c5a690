// What each list asks for, can be filtered by, and shows in its columns.

import { count, credential, line, marks, ran, reasons, secret, source } from "./cells.js";
import { ago, between, dateTime, duration, h, link, number, size } from "./dom.js";

const PERIOD = ["period", "since", "until"];
const OF_SESSIONS = [...PERIOD, "protocol", "tag", "source", "user", "password", "command", "hash", "new", "unreviewed", "kept"];
const OF_GROUPS = {
  usual: { sort: "count" },
  orders: [["Most seen", { sort: "count" }], ["Newest", { sort: "newest" }], ["Last seen", { sort: "latest" }]],
  key: (row) => row.term,
};
const OF_SIGHTINGS = { key: (row) => `${row.time} ${row.src_ip}`, hint: "Each is listed as soon as it happens." };

const open = (href, ...text) => h("a.cover", { href, "data-row": true }, text);
const toSession = (id) => link(`/sessions/${id}`);

/** The filters under which a row's counts were made. Those that only chose the row itself are left behind. */
function within({ search, new: isNew, ...filters }, row, page) {
  if (page === "sources") return { ...filters, source: row.src_ip };
  if (page === "files") return { ...filters, hash: row.sha256 };
  const named = row.url ?? row.client_version ?? `${row.username} / ${row.password ?? row.fingerprint}`;
  return { ...filters, ...(page === "logins" && { user: null, password: null }), term: row.term, named };
}

// A column is its title, its class, and what a row has in it.
const honeypot = ["Honeypot", "", (row) => [h("span.quiet", `${row.namespace}/`), row.honeypot, row.honeypots > 1 && h("span.quiet", ` +${row.honeypots - 1}`)]];
const time = ["Time (UTC)", "", (row) => dateTime(row.time)];
const from = ["Source", "", source];
const seen = [
  ["First seen (UTC)", "", (row) => [dateTime(row.first_seen), row.new && h("span.tag.novel", "new")]],
  ["Last seen", "end", (row) => ago(row.last_seen)],
];
const counted = (title, field, page, more) => [title, "number", (row, { own }) => row[field] != null && count(row[field], page, { ...own, ...more })];
const outcomes = ["Accepted", "Refused"].map((title) => counted(title, title.toLowerCase(), "attempts", { outcome: title.toLowerCase() }));
const [sessions, sources] = [counted("Sessions", "sessions", "sessions", { outcome: null }), counted("Sources", "sources", "sources")];
const network = ["Network", "fill", (row) => row.asn && h("span.ran", h("span.quiet", `AS${row.asn} `), row.network)];
/** A row opens its sessions or, where it has none, what else it counts. */
const first = (title, kind, text, other) => [title, kind, (row, { own }) =>
  open(row.sessions || !other ? link("/sessions", { ...own, outcome: null }) : link(`/${other(row)}`, own), text(row))];

export const TABLES = {
  sessions: {
    title: "Sessions", api: "sessions", fields: OF_SESSIONS, key: (row) => row.session,
    orders: [["Newest", { sort: null }], ["Interest", { sort: "interest" }]],
    exports: [["csv", "CSV"], ["stix", "STIX"], ["archive", "Archive"]],
    hint: "A session starts when a visitor logs in or calls the tool.",
    columns: ({ order }) => [
      ["Started (UTC)", "", (row) => open(toSession(row.session), dateTime(row.started))], honeypot, from,
      ["Login", "login", (row) => h("code", row.username, row.password != null && h("span.quiet", ` / ${row.password}`))],
      ["Ran", "fill", (row) => [ran(row), h("span.about", reasons(row, order.sort === "interest"))]],
      ["", "end", (row) => marks(row, order.sort !== "interest")],
      order.sort === "interest"
        ? ["Interest", "count", (row) => number(row.interest)]
        : ["Lasted", "end", (row) => row.ended && duration(between(row.started, row.ended))],
    ],
  },
  scripts: {
    title: "Scripts", api: "sessions", fields: OF_SESSIONS, key: (row) => row.script, usual: { order: "rarest" },
    orders: [["Least seen", { order: "rarest" }], ["Most seen", { order: "commonest" }]],
    hint: "A script is what a session ran, whatever its numbers and random names.",
    columns: ({ filters }) => [
      ["Sessions", "count", ({ script, session, script_sessions: all, script_matches: found = all }) => [
        open(all > 1 ? link("/sessions", { ...filters, script }) : toSession(session), `${number(found)}×`),
        found < all && h("small.quiet", ` of ${number(all)}`)]],
      ["Ran", "fill", (row) => [ran(row), h("span.about", reasons(row), marks(row, false))]],
      honeypot, ["Latest source", "", source], ["Latest", "end", (row) => ago(row.started)],
    ],
  },
  sources: {
    ...OF_GROUPS, title: "Sources", api: "groups/sources", fields: [...PERIOD, "protocol", "source", "user", "password", "new"],
    exports: [["blocklist", "Block list"]], hint: "A source is an IP address that connected.",
    columns: () => [first("Address", "", source, (row) => (row.connections ? "connections" : row.attempts ? "attempts" : "greetings")), honeypot, network, counted("Connections", "connections", "connections"), ...outcomes, sessions, ...seen],
  },
  logins: {
    ...OF_GROUPS, title: "Logins", api: "groups/credentials", fields: [...PERIOD, "outcome", "source", "user", "password", "new"],
    hint: "Every user and password that is tried is listed, accepted or not.",
    columns: () => [
      first("User", "login", (row) => h("code", secret(row.username)), () => "attempts"),
      ["Password or key", "fill", (row) => h("code.ran", row.fingerprint && h("span.quiet", "key "), secret(row.password ?? row.fingerprint))],
      honeypot, ...outcomes, sessions, sources, ...seen,
    ],
  },
  clients: {
    ...OF_GROUPS, title: "Clients", api: "groups/clients", fields: [...PERIOD, "protocol", "source", "new"],
    hint: "A client names itself when it connects.",
    columns: () => [first("Client", "fill", (row) => h("code.ran", row.client_version), () => "greetings"), honeypot, counted("Connections", "connections", "greetings"), sessions, sources, ...seen],
  },
  files: {
    ...OF_GROUPS, title: "Files", api: "groups/files", fields: [...PERIOD, "tag", "source", "hash", "new"],
    hint: "What a visitor uploads, writes or fetches is listed by its hash.",
    columns: ({ filters }) => [
      ["SHA-256", "", (row) => open(link(`/files/${row.sha256}`, { honeypot: filters.honeypot }), h("code", row.sha256.slice(0, 12)))], honeypot,
      ["Names", "fill", ({ names, name_count: all }) => h("code.ran", names.map(({ path }) => line(path)).join(", "), all > names.length && ` +${all - names.length}`)],
      ["Type", "login", (row) => h(row.architecture ? "span.tag.alarm" : "span", row.description ?? row.file_type)],
      ["Size", "number", (row) => [size(row.size), row.truncated && h("span.tag.alarm", "cut short")]], sessions, ...seen,
    ],
  },
  // Never a link to the URL itself: a click must not take the owner to a visitor's server.
  urls: {
    ...OF_GROUPS, title: "URLs", api: "groups/urls", fields: [...PERIOD, "tag", "source", "new"],
    hint: "URLs that visitors type, request or leave in a file are listed.",
    columns: () => [first("URL", "fill", (row) => h("code.ran", row.url)), honeypot, sessions, sources, ...seen],
  },
  connections: {
    ...OF_SIGHTINGS, title: "Connections", api: "sightings/sources", fields: [...PERIOD, "protocol", "source"],
    columns: ({ filters }) => [time, honeypot, ["Source", "", (row) => open(link("/sources", { honeypot: filters.honeypot, source: row.src_ip }), source(row))], network],
  },
  greetings: {
    ...OF_SIGHTINGS, title: "Connections", api: "sightings/clients", fields: [...PERIOD, "protocol", "source"],
    columns: () => [time, honeypot, from, ["Client", "fill", (row) => h("code.ran", row.client_version)]],
  },
  attempts: {
    ...OF_SIGHTINGS, title: "Login attempts", api: "sightings/credentials", fields: [...PERIOD, "outcome", "source", "user", "password"],
    columns: () => [
      time, honeypot, from, ["User and password", "fill", (row) => h("code.ran", credential(row.username, row.password ?? row.fingerprint))],
      ["Outcome", "end", ({ accepted, session }) => {
        const outcome = h(accepted ? "span.tag.added" : "span.tag", accepted ? "accepted" : "refused");
        return session ? open(toSession(session), outcome) : outcome;
      }],
    ],
  },
};

export function table(page, rows, { filters, order, several }) {
  const columns = TABLES[page].columns({ filters, order }).filter((column) => several || column !== honeypot);
  const cell = (tag, kind, ...content) => h([tag, kind].filter(Boolean).join("."), ...content);
  const row = (each) => {
    const own = each.term && within(filters, each, page);
    return h("tr", { "data-key": TABLES[page].key(each) }, columns.map(([, kind, content]) => cell("td", kind, content(each, { own }))));
  };
  const titled = (column) => (column === network && !rows.some((each) => each.asn) ? "" : column[0]);
  const head = columns.map((column) => cell("th", ["number", "fill"].includes(column[1]) && column[1], { scope: "col" }, titled(column)));
  return h(`table.${page}`, h("thead", h("tr", head)), h("tbody", rows.map(row)));
}

/** Where a row of a list of what is new leads. */
export function target(page, row, filters) {
  if (page === "files") return link(`/files/${row.sha256}`, { honeypot: filters.honeypot });
  if (page === "scripts") return link("/sessions", { ...filters, script: row.script });
  return link(row.sessions ? "/sessions" : { sources: "/connections", logins: "/attempts", clients: "/greetings" }[page], within(filters, row, page));
}
