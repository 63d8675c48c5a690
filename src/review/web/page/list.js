// Any list, with its filters and pages. While it has several pages its order holds still, and it counts what has come.

import { about, ask, blank, choices, exportLinks, h, honeypots, link, number } from "./dom.js";
import { asked, form } from "./filters.js";
import { keepFresh } from "./live.js";
import { redraw } from "./redraw.js";
import { TABLES, table } from "./tables.js";

const ROWS = 50;

/** `memory` lasts as long as this entry of the browser's history. */
export async function list(page, query, signal, memory) {
  const { title, api, fields, orders, exports, usual, hint } = TABLES[page];
  const [filters, what] = [asked(query), title.toLowerCase()];
  const order = { ...usual, ...(query.order && { order: query.order }), ...(query.sort && { sort: query.sort }) };
  const offset = Math.max(0, Number.parseInt(query.offset) || 0);
  const to = (change) => link(`/${page}`, { ...query, ...filters, offset: null, snapshot: null, ...change });
  const [heading, body] = [h("div.heading"), h("div.stack")];
  let names, wasLost;
  memory.snapshot ??= query.snapshot;

  async function refresh() {
    const answer = await ask(api, { ...filters, ...order, offset, limit: ROWS, snapshot: memory.snapshot ?? "new" }, signal).catch((error) => {
      // A mistyped filter must stay on the page, to be mended.
      if (error.status !== 400) throw error;
      return { total: 0, rows: [], error };
    });
    names = await honeypots(signal);
    wasLost ||= offset > 0 && Boolean(memory.snapshot) && answer.snapshot !== memory.snapshot;
    memory.snapshot = answer.snapshot;
    draw({ ...answer, rows: answer.rows ?? answer.sessions });
  }

  function showArrivals() {
    if (offset) return void (location.hash = to({}));
    memory.snapshot = null;
    refresh().catch(() => {});
  }

  function draw({ total, rows, error, snapshot, extent = total, arrived }) {
    const isCurrent = (change) => Object.entries(change).every(([name, value]) => (order[name] ?? null) === value);
    redraw(heading, h("h1", title), h("span.quiet.total", number(total)),
      arrived > 0 && h("button.arrived", { onclick: showArrivals }, `Show ${number(arrived)} new`),
      wasLost && h("span.tag.novel", "read anew, so rows may repeat"),
      orders && choices("Order", orders.map(([text, change]) => [text, to(change), isCurrent(change)])),
      exports && total > 0 && h("span.actions", exportLinks(exports, filters)));
    const turn = (text, by) => h("a.button", { "data-key": text, href: to({ offset: Math.max(0, offset + by) || null, snapshot }) }, text);
    redraw(body,
      rows.length ? h("div.card.wide", table(page, rows, { filters, order, several: names.length > 1 })) : nothing(error),
      offset < extent && extent > ROWS && h("nav.pager", { "aria-label": "Pages of the list" },
        h("span.quiet", `${number(offset + 1)}–${number(Math.min(offset + ROWS, extent))} of ${number(extent)}`),
        offset > 0 && turn("Previous", -ROWS), offset + ROWS < extent && turn("Next", ROWS)));
  }

  function nothing(error) {
    if (error) return h("div", { role: "alert" }, blank("That cannot be looked up", error.message));
    if (offset) return blank("This page of the list is empty", h("a", { href: to({}) }, "Go to its start"));
    if (!Object.keys(filters).length) return blank(`No ${what} yet`, hint);
    return blank(`No ${what} match`, h("a", { href: link(`/${page}`) }, "Clear the filters"));
  }

  await refresh();
  keepFresh(signal, 5000, refresh);
  return [heading, form(fields, filters, to, { honeypots: names, tags: (await about).tags }), body];
}
