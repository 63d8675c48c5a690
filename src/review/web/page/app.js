// Shows the view that the address names, and handles the keys and the theme.

import { ask, blank, fill, h, honeypots, link, safe } from "./dom.js";
import { list } from "./list.js";
import { overview } from "./overview.js";
import { session } from "./session.js";

const main = document.querySelector("main");
const search = document.getElementById("search");
const byId = (id) => document.getElementById(id);
const about = ask("about").catch(() => ({ title: "" }));
let leaving = new AbortController();

function route() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const [, page = "", id] = path.split("/");
  return { page: page || "overview", id, query: Object.fromEntries(new URLSearchParams(query)) };
}

function build({ page, id, query }, signal) {
  if (page === "overview") return overview(query, signal);
  if (page === "sessions" && id) return session(id, query, signal);
  if (page === "sessions" || page === "scripts") return list(page, query, signal);
  throw Object.assign(new Error("This address leads nowhere."), { status: 404 });
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const place = route();
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = tab.id === `to-${place.page}` ? "page" : null;
    tab.href = link(tab.hash.slice(1).split("?")[0], { honeypot: place.query.honeypot });
  }
  if (document.activeElement !== search.search) search.search.value = place.query.search ?? "";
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
  if (document.activeElement !== search.search) main.focus({ preventScroll: true });
  scrollTo(0, 0);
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
  ["s", () => byId("to-sessions").click()],
  ["g", () => byId("to-scripts").click()],
  ["j", () => step(1)],
  ["k", () => step(-1)],
  ["t", switchTheme],
]);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input:not([type=range], [type=checkbox]), select")) {
    if (event.key === "Escape") main.focus({ preventScroll: true });
  } else if (KEYS.has(event.key)) {
    event.preventDefault();
    KEYS.get(event.key)();
  }
});

search.addEventListener("submit", (event) => {
  event.preventDefault();
  const { page, id, query } = route();
  const listing = !id && ["sessions", "scripts"].includes(page);
  location.hash = link(listing ? `/${page}` : "/sessions", { honeypot: query.honeypot, ...(listing && query), offset: null, search: search.search.value.trim() });
  main.focus({ preventScroll: true });
});
byId("theme").addEventListener("click", switchTheme);
byId("help").addEventListener("click", KEYS.get("?"));
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
addEventListener("hashchange", show);
show();
