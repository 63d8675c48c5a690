// The overview: how much happened, what is new, and what comes most often.

import { PERIODS, ago, ask, blank, card, choices, fill, h, honeypotChoice, honeypots, instant, keepFresh, link, number, plural } from "./dom.js";
import { marks, ran } from "./list.js";

export async function overview({ since, honeypot }, signal) {
  const periods = [...Object.keys(PERIODS), undefined].map((each) => [each ?? "All", link("/", { honeypot, since: each }), each === since]);
  const body = h("div.stack");
  let shown, names;
  const refresh = async () => {
    const filter = { honeypot, since: instant(since) };
    const answers = await Promise.all([ask("overview", filter, signal), ask("sessions", { ...filter, order: "rarest", limit: 6 }, signal)]);
    names = await honeypots(signal);
    const state = JSON.stringify(answers);
    // Redrawing would take the focus from someone who is using the keys.
    if (state !== shown && !body.contains(document.activeElement)) {
      fill(body, panels(...answers, since, honeypot, names.length > 1));
      shown = state;
    }
  };
  await refresh();
  keepFresh(signal, 10e3, refresh);
  const choice = honeypotChoice(names, honeypot, (event) => (location.hash = link("/", { honeypot: event.target.value, since })));
  return [h("div.heading", h("h1", "Overview"), choice, choices("Period", periods)), body];
}

function panels(counts, scripts, since, honeypot, several) {
  if (!counts.connections && !counts.sessions) {
    return since
      ? blank("Nobody came in this period", h("a", { href: link("/") }, "Show all the evidence"))
      : blank("No visitors yet", "The first connection will show up here by itself.");
  }
  const sessions = (filter) => link("/sessions", { honeypot, since, ...filter });
  const figure = (label, value, href, note) =>
    h("div.figure", h("dt", label), h("dd", href && value > 0 ? h("a", { href }, number(value)) : number(value), note && h("small", note)));
  const all = h("a", { href: link("/scripts", { honeypot, since }) }, `All ${plural(scripts.total, "script")}`);
  return [
    h("dl.figures.card",
      figure("Connections", counts.connections),
      figure("Login attempts", counts.logins),
      figure("Sessions", counts.sessions, sessions({}), counts.open > 0 && `${number(counts.open)} open`),
      figure(since ? "New scripts" : "Scripts", counts.new_scripts, link("/scripts", { honeypot, since })),
      figure("Files captured", counts.captures),
      figure("Bait read", counts.bait_reads, sessions({ bait: true }))),
    h("div.pair", activity(counts, honeypot), card("Least seen scripts", scripts.total > 0 && all, novel(scripts.sessions, several))),
    h("div.rankings",
      ranking("Sources", "connections", counts.sources, ({ name }) => [name, sessions({ source: name })]),
      ranking("Credentials", "attempts", counts.credentials, ({ name, detail }) =>
        [[name, h("span.quiet", " / "), detail || h("i.quiet", "empty")], sessions({ user: name, search: detail.startsWith("SHA256:") ? "" : detail })]),
      ranking("Clients", "connections", counts.clients, ({ name }) => [name, sessions({ search: name })]),
      ranking("Commands", "sessions", counts.commands, ({ name }) => [name, sessions({ command: name })]),
      ranking("Files", "sessions", counts.files, ({ name, detail }) => [[h("span.quiet", name.slice(0, 8)), " ", detail], sessions({ hash: name })])),
  ];
}

function activity({ activity: buckets, bucket_seconds: width }, honeypot) {
  const iso = (seconds) => new Date(seconds * 1000).toISOString();
  const most = Math.max(2, ...buckets.map((bucket) => Math.max(bucket.connections, bucket.sessions)));
  const unit = Math.max(2, 10 ** Math.floor(Math.log10(most)) / 2);
  const top = Math.ceil(most / (most > 20 ? 2 * unit : 2)) * (most > 20 ? 2 * unit : 2);
  const bars = buckets.map(({ start, connections, sessions }) => {
    const title = `${iso(start).slice(0, 16).replace("T", " ")} UTC: ${plural(connections, "connection")}, ${plural(sessions, "session")}`;
    const href = link("/sessions", { honeypot, since: iso(start), until: iso(start + width) });
    return h("a", { href, title, tabindex: -1, vars: { all: connections / top, in: sessions / top } });
  });
  const days = (width * buckets.length) / 86400;
  const label = ({ start }) => {
    const day = new Date(start * 1000).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
    return [days > 1.1 && `${day} `, days < 6 && iso(start).slice(11, 16)];
  };
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => h("span", label(buckets[Math.round(part * (buckets.length - 1))])));
  const per = width < 3600 ? `${width / 60} min` : width < 86400 ? `${width / 3600} h` : plural(width / 86400, "day");
  return card("Activity", h("span.legend", h("span.all", "Connections"), h("span.in", "Sessions"), `per ${per}, UTC`),
    h("div.chart", { role: "img", "aria-label": `Connections and sessions per ${per}, at most ${most}` },
      h("div.scale", [top, top / 2, 0].map((value) => h("span", number(value)))), h("div.bars", bars), h("div.ticks", ticks)));
}

function novel(sessions, several) {
  if (!sessions.length) return h("p.none", "Nobody has run anything yet.");
  return h("ol.novel", sessions.map((each) =>
    h("li", h("a", { href: link(`/sessions/${each.session}`), "data-row": true },
      ran(each), h("span.about", marks(each), several && h("span", `${each.namespace}/${each.honeypot}`), h("span", each.src_ip), ago(each.started))))));
}

function ranking(title, unit, rows, describe) {
  const items = rows.map((row) => {
    const [text, href] = describe(row);
    const share = row.count / rows[0].count;
    return h("li", h("a", { href, title: `${row.name} ${row.detail}`, "data-row": true, vars: { share } }, h("code", text), h("b", number(row.count))));
  });
  return card(title, h("span.quiet", unit), rows.length ? h("ol.ranking", items) : h("p.none", "None in this period."));
}
