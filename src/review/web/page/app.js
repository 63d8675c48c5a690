// Shows the view that the address names, and handles the keys and the theme.

import { about, blank, fill, h, honeypots, isTyping, link, safe } from "./dom.js";
import { file } from "./file.js";
import { list } from "./list.js";
import { news } from "./news.js";
import { overview } from "./overview.js";
import { session } from "./session.js";
import { TABLES } from "./tables.js";

const main = document.querySelector("main");
const search = document.getElementById("search");
const byId = (id) => document.getElementById(id);
/** The tab under which each further list stands. */
const TABS = { connections: "sources", attempts: "logins" };
/** What each entry of the browser's history remembers of its view, such as how far it was scrolled. */
const memories = new Map();
let [leaving, memory] = [new AbortController(), {}];

function route() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const [, page = "", id] = path.split("/");
  return { page: page || "overview", id, query: Object.fromEntries(new URLSearchParams(query)) };
}

function build({ page, id, query }, signal) {
  if (page === "overview") return overview(query, signal);
  if (page === "sessions" && id) return session(id, query, signal);
  if (page === "files" && id) return file(id, query, signal);
  if (page === "new") return news(query, signal);
  if (Object.hasOwn(TABLES, page)) return list(page, query, signal, memory);
  throw Object.assign(new Error("This address leads nowhere."), { status: 404 });
}

/** Notes the reader's place in the view that is left, and turns to the memory of the one that comes. */
function turnPage() {
  const row = document.activeElement.closest("main [data-key]")?.dataset.key;
  if (main.ariaBusy === "false") Object.assign(memory, { top: scrollY, row });
  if (!history.state) history.replaceState(Math.random(), "");
  memory = memories.get(history.state) ?? {};
  memories.set(history.state, memory);
}

async function show() {
  leaving.abort();
  turnPage();
  const { signal } = (leaving = new AbortController());
  const place = route();
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = tab.id === `to-${TABS[place.page] ?? place.page}` ? "page" : null;
    tab.href = link(tab.hash.slice(1).split("?")[0], { honeypot: place.query.honeypot });
  }
  if (document.activeElement !== search.search) search.search.value = search.search.defaultValue = safe(place.query.search ?? "").replaceAll("\n", "↵");
  byId("notice").hidden = true;
  main.ariaBusy = "true";
  let view;
  try {
    view = await build(place, signal);
  } catch (error) {
    honeypots(signal).catch(() => {});
    const title = { 404: "Not found", 400: "That cannot be looked up" }[error.status] ?? "The evidence cannot be read";
    const actions = h("span.actions", h("button", { onclick: show }, "Try again"), h("a.button", { href: link("/sessions") }, "All sessions"));
    view = h("div", { role: "alert" }, blank(title, error.message, actions));
  }
  const { title } = await about;
  if (signal.aborted) return;
  fill(main, view).ariaBusy = "false";
  fill(byId("title"), title);
  document.title = [main.querySelector("h1, h2")?.textContent, safe(title), "Skep"].filter(Boolean).join(" · ");
  const row = memory.row && main.querySelector(`[data-key="${CSS.escape(memory.row)}"] [data-row]`);
  if (document.activeElement !== search.search) (row || main).focus({ preventScroll: true });
  scrollTo(0, memory.top ?? 0);
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
}

function step(by) {
  const rows = [...main.querySelectorAll("[data-row]")];
  const next = rows[Math.max(0, Math.min(rows.length - 1, rows.indexOf(document.activeElement) + by))];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

const KEYS = new Map([
  ["/", () => search.search.select()],
  ["?", () => byId("keys").showModal()],
  ["o", () => byId("to-overview").click()],
  ["n", () => byId("to-new").click()],
  ["s", () => byId("to-sessions").click()],
  ["g", () => byId("to-scripts").click()],
  ["a", () => byId("to-sources").click()],
  ["l", () => byId("to-logins").click()],
  ["f", () => byId("to-files").click()],
  ["j", () => step(1)],
  ["k", () => step(-1)],
  ["t", switchTheme],
]);

addEventListener("keydown", (event) => {
  if (isTyping(event)) {
    if (event.key === "Escape") main.focus({ preventScroll: true });
  } else if (KEYS.has(event.key)) {
    event.preventDefault();
    KEYS.get(event.key)();
  }
});

search.addEventListener("submit", (event) => {
  event.preventDefault();
  const { page, id, query } = route();
  const listing = !id && Object.hasOwn(TABLES, page);
  const { value, defaultValue } = search.search;
  const text = value === defaultValue ? query.search : value.trim();
  location.hash = link(listing ? `/${page}` : "/sessions", { honeypot: query.honeypot, ...(listing && query), offset: null, snapshot: null, search: text });
  main.focus({ preventScroll: true });
});
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", KEYS.get("?"));
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
show();
