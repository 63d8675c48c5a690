// The form that narrows a view. What it holds is in the address.

import { choices, h, plural } from "./dom.js";

const PERIODS = ["1h", "24h", "7d", "30d"];
const TEXTS = {
  since: "From: 2d, a date or a time",
  until: "Until",
  source: "Address or CIDR",
  user: "User",
  password: "Password",
  command: "Command text",
  hash: "File hash",
};
const LABELS = { since: "From", until: "Until" };
const MENUS = {
  protocol: ["Protocol", [["", "SSH and MCP"], ["ssh", "SSH"], ["mcp", "MCP"]]],
  outcome: ["Outcome", [["", "Any outcome"], ["accepted", "Accepted"], ["refused", "Refused"]]],
};
const SWITCHES = { new: "New", unreviewed: "Unreviewed", kept: "Kept" };
// White space at their ends may be meant.
const EXACT = ["user", "password", "command"];

/** All that a question can hold. `named` only says what `term` stands for. */
const FILTERS = ["honeypot", "search", "script", "id", "bait", "open", "tag", "term", "named", ...[TEXTS, MENUS, SWITCHES].flatMap(Object.keys)];

/** The filters in an address. "New" needs a period, and the links from its rows need the same one. */
export function asked(query) {
  const filters = Object.fromEntries(FILTERS.filter((name) => query[name]).map((name) => [name, query[name]]));
  return filters.new && !filters.since && !filters.until ? { ...filters, since: "24h" } : filters;
}

export const periods = (filters, to, all = PERIODS.concat([undefined])) =>
  choices("Period", all.map((since) => [since ?? "All", to({ since, until: null }), since === filters.since && !filters.until]));

/** `fields` names the controls. Any other filter that is set shows as a chip. `to` gives the address after a change. */
export function form(fields, filters, to, { honeypots, tags = [] }) {
  // A field cannot hold a newline or a control character, so only one that was edited is read.
  const edits = () => [...element.querySelectorAll("input[type=text]")].filter((input) => input.value !== shown.get(input));
  const apply = (change) => {
    const edited = edits().map(({ name, value }) => [name, EXACT.includes(name) ? value : value.trim()]);
    location.hash = to({ ...Object.fromEntries(edited), ...change });
  };
  const menu = (name, label, options, change = (value) => ({ [name]: value })) => {
    const chosen = filters[name] ?? "";
    const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, name === "since" ? "Other period" : chosen]];
    return h("select", { name, "aria-label": label, onchange: ({ target }) => apply(change(all[target.selectedIndex][0])) },
      all.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
  };
  const control = (name) => {
    if (name === "period") return menu("since", "Period", [["", "Any time"], ...PERIODS.map((each) => [each, `Last ${each}`])], (since) => ({ since, until: null }));
    if (name === "tag") return menu(name, "Tag", [["", "Any tag"], ...tags.map((tag) => [tag, tag])]);
    if (name in MENUS) return menu(name, ...MENUS[name]);
    if (name in SWITCHES) {
      const onchange = ({ target }) => apply({ [name]: target.checked || null });
      return h("label", h("input", { type: "checkbox", name, checked: Boolean(filters[name]), onchange }), ` ${SWITCHES[name]}`);
    }
    const value = filters[name]?.replaceAll("\n", "↵");
    return h("input", { type: "text", name, value, placeholder: TEXTS[name], "aria-label": LABELS[name] ?? TEXTS[name], autocomplete: "off", spellcheck: "false" });
  };
  const chips = Object.keys(filters).filter((name) => ![...fields, "honeypot", "named"].includes(name)).map((name) =>
    h("a.chip", { href: to({ [name]: null, ...(name === "term" && { named: null }) }), title: "Remove this filter" },
      name === "term" ? "exactly: " : `${name}: `, h("code", (name === "term" && filters.named) || filters[name]), " ×"));
  const onsubmit = (event) => {
    event.preventDefault();
    apply({});
  };
  const element = h("form.filters", { onsubmit },
    (honeypots.length > 1 || Boolean(filters.honeypot)) &&
      menu("honeypot", "Honeypot", [["", `All ${plural(honeypots.length, "Honeypot")}`], ...honeypots.map((name) => [name, name])]),
    fields.map(control), h("button", "Filter"), chips);
  const shown = new Map([...element.querySelectorAll("input")].map((input) => [input, input.value]));
  return element;
}
