// The cards of what a visit left: its changes, its files and its indicators.

import { card, copyButton, h, link, safe, size } from "./dom.js";
import { cutShort, stored } from "./entry.js";
import { exact } from "./exact.js";

const FIRST_CHANGES = 20;
const FIRST_FILES = 8;
const FIRST_INDICATORS = 5;
// What was done to the image's own files is rarer, and says more.
const ORDER = ["modified", "deleted", "added"];

export function changes({ changes: all, sealed }, unfolded) {
  if (!sealed) return card("Changes at the end", null, h("p.none", "The box is compared with its image when the session ends."));
  const kinds = { "+": "added", "-": "deleted", "@": "quiet" };
  const diff = (text) => h("pre.diff", text.replace(/^--- .*\n\+\+\+ .*\n/, "").trimEnd().split("\n").map((line) => h(`span.${kinds[line[0]] ?? "same"}`, line)));
  const row = (change) =>
    h("li", h("p", h(`span.tag.${change.change}`, change.change), h("code", exact(change, "path"), change.target != null && ` → ${change.target}`),
      h("span.quiet", `${change.kind}, ${change.access}`), cutShort(change), change.sha256 && stored(change.sha256)),
    change.diff && diff(change.diff));
  const [first, more] = unfolded.cut("changes", all.toSorted((one, other) => ORDER.indexOf(one.change) - ORDER.indexOf(other.change)), FIRST_CHANGES);
  return card("Changes at the end", null, all.length ? [h("ol.changes", first.map(row)), more] : h("p.none", "The box was left as it was found."));
}

export function files({ timeline }, unfolded) {
  const captures = timeline.filter((item) => item.event_type === "file.captured");
  const row = (file) =>
    h("li", { "data-key": `${file.connection}-${file.seq}` }, h("code", file.path === "-" ? "piped input" : exact(file, "path")),
      h("p.about", stored(file.sha256), h("span", size(file.size)), h("span", file.file_type), cutShort(file),
        h("a", { href: link("/sessions", { hash: file.sha256 }) }, "Sessions with it")));
  const [first, more] = unfolded.cut("files", captures, FIRST_FILES);
  return captures.length > 0 && card("Files", h("span.quiet", "may be malware"), h("ul.files", first.map(row)), more);
}

const named = ({ urls, addresses, domains, keys, hashes }) =>
  [["URLs", urls], ["Addresses", addresses], ["Domains", domains], ["Keys", keys], ["Hashes", hashes]].filter(([, all]) => all.length);

/** `latest` gives them as they are by now. There are no links: a click must not take the owner to a visitor's server. */
export function indicators(latest, unfolded) {
  const copy = copyButton("Copy all", () => named(latest()).flatMap(([, all]) => all.map(safe)).join("\n"));
  const groups = named(latest()).map(([name, all]) => {
    const [first, more] = unfolded.cut(name, all, FIRST_INDICATORS);
    return h("div", { "data-key": name }, h("dt", name), first.map((each) => h("dd", { "data-key": each }, h("code", each))), more && h("dd", more));
  });
  return groups.length > 0 && card("Indicators", copy, h("dl.indicators", groups));
}
