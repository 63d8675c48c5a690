// What every view builds on: elements, formats and questions to the server.

// Controls, and characters that reorder their neighbours. Tabs and newlines stay.
const ACTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

/** The one way in which a visitor's text reaches the page. It only ever becomes a text node or a plain attribute. */
export function safe(text) {
  return String(text).replace(ACTIVE, (character) => {
    const code = character.codePointAt(0).toString(16);
    return code.length > 2 ? `\\u{${code}}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** `h("a.row.quiet", {href}, ...children)`. Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "vars") Object.entries(value).forEach(([key, each]) => element.style.setProperty(`--${key}`, each));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : safe(value));
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child instanceof Node ? child : safe(child));
  }
  element.replaceChildren(fragment);
  return element;
}

export function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")).toString();
  return text ? `${path}?${text}` : path;
}

export const link = (path, query) => `#${withQuery(path, query)}`;

/** With a `change`, it posts that. */
export async function ask(path, query, signal, change) {
  const post = change && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(change) };
  const response = await fetch(withQuery(`api/${path}`, query), { signal, ...post }).catch((error) => {
    throw signal?.aborted ? error : new Error("skep ui does not answer. Is it still running?");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

/** What the evidence is called, and the tags that its rules give. */
export const about = ask("about").catch(() => ({ title: "" }));

/** Whether a key is meant for a field, or for the browser. */
export const isTyping = (event) =>
  event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=range], [type=checkbox]), select, textarea");

/** The Honeypots in view, as `namespace/name`. It also shows which stores the last answer left out. */
export async function honeypots(signal) {
  const { honeypots: names, missing } = await ask("honeypots", {}, signal);
  fill(document.getElementById("missing"), missing.map((message) => h("li", message))).hidden = !missing.length;
  return names;
}

export const number = (value) => value.toLocaleString("en-US");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dateTime = (time) => time.slice(0, 19).replace("T", " ");
export const between = (from, to) => Date.parse(to) - Date.parse(from);

export function duration(millis) {
  const seconds = Math.floor(millis / 1000);
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (seconds < 60) return `${(millis / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60e3);
  const [count, unit] = minutes < 60 ? [minutes, "min"] : minutes < 2880 ? [minutes / 60, "h"] : [minutes / 1440, "days"];
  const text = minutes < 1 ? "just now" : `${Math.floor(count)} ${unit} ago`;
  return h("time", { datetime: time, title: `${dateTime(time)} UTC` }, text);
}

export function size(bytes) {
  const step = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${step ? (bytes / 1024 ** step).toFixed(1) : bytes} ${["B", "KiB", "MiB", "GiB"][step]}`;
}

export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside), body);

export const blank = (title, ...advice) => h("div.blank", h("img", { src: "icon.svg", alt: "" }), h("h2", title), h("p", advice));

/** Links of which one is current. */
export const choices = (label, all) =>
  h("nav.choices", { "aria-label": label }, all.map(([text, href, current]) => h("a", { href, "aria-current": current && "true" }, text)));

export function copyButton(label, text) {
  const copy = async () => {
    fill(button, await navigator.clipboard.writeText(text()).then(() => "Copied", () => "Not allowed"));
    button.toggleAttribute("data-held", true);
    setTimeout(() => fill(button, label).removeAttribute("data-held"), 1500);
  };
  const button = h("button", { onclick: copy }, label);
  return button;
}

export const exportLinks = (formats, filter) =>
  formats.map(([format, label]) => h("a.button", { href: withQuery(`api/export/${format}`, filter), download: true }, label));
