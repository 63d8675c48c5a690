// What a row of the timeline says about one event.

import { duration, h, link, number, size } from "./dom.js";
import { exact } from "./exact.js";

const FOLDED_LINES = 12;

/** Links to read a capture in the page, and to save it. */
export const stored = (sha256) => h("span.hash",
  h("a", { href: link(`/files/${encodeURIComponent(sha256)}`), title: "Read it here" }, `Read ${sha256.slice(0, 12)}`), " ",
  h("a", { href: `api/files/${encodeURIComponent(sha256)}`, download: true, title: `Download ${sha256}` }, "↓"));

/** For a capture or a change of which only the start is stored. */
export const cutShort = (file) =>
  Boolean(file.truncated) && h("span.tag.alarm", "cut short", file.original_size > (file.size ?? 0) && ` from ${size(file.original_size)}`);

const headers = (request) => request && h("details", h("summary.quiet", "Headers"), h("pre", requestLine(request), exact(request, "headers")));
const requestLine = (request) => request.event_type === "mcp.request" && `${request.http_method} ${request.path}\n`;

/** `key` names the event, and `request` is the MCP request that it stands for, if any. */
export function entry(item, { key, request, unfolded, replay }) {
  switch (item.event_type) {
    case "file.captured":
      return [h("code", exact(item, "path")), " ", h("span.quiet.aside", `${size(item.size)}, by ${item.via}`), " ", stored(item.sha256), " ", cutShort(item)];
    case "http.requested":
      return [h("code", item.text), " ", item.answered_by === "site" && item.response_sha256 && stored(item.response_sha256), headers(item)];
    case "mcp.request":
      return [h("code", item.text), headers(item)];
    case "command.started":
      return [
        h("button.command", { onclick: () => replay(item.command_id), "data-row": true, title: "Replay from here" }, h("code", exact(item, "command"))),
        item.call && h("p.call.quiet", "for ", h("code", item.call)),
        ["input", "output"].map((kind) => lines(item[kind], kind, `${kind} ${key}`, unfolded)), outcome(item), headers(request)];
    default:
      return [h("code", item.text), headers(request)];
  }
}

function outcome(item) {
  const end = item.finished;
  const how = end && (end.timed_out ? "timed out" : end.signal ? `killed by ${end.signal}` : `exit ${end.exit_code ?? "unknown"}`);
  const notes = [item.cwd && `in ${exact(item, "cwd")}`, end && duration(end.duration_ms), item.inferred && "read off the screen", item.clipped && "skep show --full has the rest"];
  return h("p.about", h(`span.tag${end?.exit_code || end?.timed_out ? ".alarm" : ""}`, how ?? "not ended"), notes.filter(Boolean).map((note) => h("span", note)));
}

function lines(all, kind, name, unfolded) {
  if (!all.length) return null;
  const isOpen = () => unfolded.count(name, FOLDED_LINES) > FOLDED_LINES;
  const isLong = all.length > FOLDED_LINES + 3;
  const onclick = () => unfolded.set(name, isOpen() ? FOLDED_LINES : Infinity);
  return [
    h(`pre.${kind}`, { "aria-label": kind }, (isLong && !isOpen() ? all.slice(0, FOLDED_LINES) : all).join("\n")),
    isLong && h("button.more", { "data-key": name, onclick }, isOpen() ? "Show fewer lines" : `Show all ${number(all.length)} lines`)];
}
