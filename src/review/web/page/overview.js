// The overview: how much happened, what is new, which visits deserve a look, and what comes most often.

import { count, credential, marks, ran, reasons } from "./cells.js";
import { ago, ask, blank, card, h, honeypots, link, number, plural } from "./dom.js";
import { form, periods } from "./filters.js";
import { keepFresh } from "./live.js";
import { newCounts, newPeriod } from "./news.js";
import { redraw } from "./redraw.js";

const ROWS = 6;
/** What takes longer than this after the counts is drawn when it comes. */
const TOGETHER = 300;

export async function overview({ since, until, honeypot }, signal) {
  const [period, body, answers] = [{ honeypot, since, until }, h("div.stack"), {}];
  const to = (change) => link("/", { ...period, ...change });
  const get = async (name, path, query) => void (answers[name] = await ask(path, query, signal));
  const draw = () => redraw(body, panels(answers, period));
  const counts = async () => {
    await Promise.all([get("counts", "overview", period), get("scripts", "sessions", { ...period, order: "rarest", limit: ROWS })]);
    answers.names = await honeypots(signal);
  };
  // Evidence that is read without an index has neither.
  const triage = () =>
    Promise.all([get("best", "sessions", { ...period, sort: "interest", unreviewed: true, limit: ROWS }), get("news", "new", { ...newPeriod(period), limit: 0 })])
      .catch((error) => error.status === 404 || Promise.reject(error));

  await counts();
  await Promise.race([triage().then(draw, () => {}), new Promise((resolve) => setTimeout(resolve, TOGETHER))]);
  draw();
  keepFresh(signal, 10e3, () => Promise.all([counts(), triage()]).then(draw));
  const filters = Object.fromEntries(Object.entries(period).filter(([, value]) => value));
  return [h("div.heading", h("h1", "Overview"), form(["since", "until"], filters, to, { honeypots: answers.names }), periods(period, to)), body];
}

function panels({ counts, scripts, best, news, names }, period) {
  if (!counts.connections && !counts.sessions) {
    return period.since || period.until
      ? blank("Nobody came in this period", h("a", { href: link("/", { honeypot: period.honeypot }) }, "Show all the evidence"))
      : blank("No visitors yet", "The first connection will show up here by itself.");
  }
  const isIndexed = Boolean(counts.rankings);
  const opens = (value, page, filters, text = number(value)) => (isIndexed ? count(value, page, { ...period, ...filters }, text) : text);
  const figure = (label, ...value) => h("div.figure", h("dt", label), h("dd", value));
  const visits = (sessions, none) => (sessions.length ? h("ol.novel", sessions.map((each) => visit(each, names.length > 1))) : h("p.none", none));
  const unreviewed = best && count(best.total, "sessions", { ...period, sort: "interest", unreviewed: true }, `${number(best.total)} unreviewed`);
  return [
    h("dl.figures.card",
      figure("Connections", opens(counts.connections, "connections")),
      figure("Login attempts", opens(counts.logins, "attempts")),
      figure("Sessions", count(counts.sessions, "sessions", period), counts.open > 0 && h("small", opens(counts.open, "sessions", { open: true }, `${number(counts.open)} open`))),
      figure(period.since ? "New scripts" : "Scripts", opens(counts.new_scripts, "scripts", { new: period.since && true })),
      figure(isIndexed ? "Different files" : "Files captured", opens(counts.distinct_files ?? counts.captures, "files")),
      figure("Bait read", opens(counts.bait_sessions ?? counts.bait_reads, "sessions", { bait: true }))),
    news && h("p.card.fresh", h("a", { href: link("/new", newPeriod(period)) }, period.since ? "New in this period" : "New in the last day"), newCounts(news, newPeriod(period))),
    h("div.pair",
      best && card("Worth a look", unreviewed, visits(best.sessions, "Every session has been reviewed.")),
      card("Least seen scripts", scripts.total > 0 && count(scripts.total, "scripts", period, `All ${plural(scripts.total, "script")}`), visits(scripts.sessions, "Nobody has run anything yet."))),
    activity(counts, period),
    h("div.rankings", RANKINGS.map((each, place) => ranking(each, counts.rankings?.[place] ?? counts[each.title.toLowerCase()], period))),
  ];
}

function activity({ activity: buckets, bucket_seconds: width }, { honeypot, since, until }) {
  const iso = (seconds) => new Date(seconds * 1000).toISOString();
  const most = Math.max(2, ...buckets.map((bucket) => Math.max(bucket.connections, bucket.sessions)));
  const unit = Math.max(2, 10 ** Math.floor(Math.log10(most)) / 2);
  const top = Math.ceil(most / (most > 20 ? 2 * unit : 2)) * (most > 20 ? 2 * unit : 2);
  const bars = buckets.map(({ start, connections, sessions }, place) => {
    // The period may begin or end within a bar.
    const [isFirst, isLast] = [buckets.slice(0, place), buckets.slice(place + 1)].map((others) => others.every((each) => !each.connections && !each.sessions));
    const part = { honeypot, since: (isFirst && since) || iso(start), until: (isLast && until) || iso(start + width) };
    const bar = (kind, value, noun) =>
      value > 0 && h(`a.${kind}`, { href: link(`/${noun}s`, part), title: `${iso(start).slice(0, 16).replace("T", " ")} UTC: ${plural(value, noun)}`, tabindex: -1, vars: { share: value / top } });
    return h("span", bar("all", connections, "connection"), bar("in", sessions, "session"));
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

const visit = (each, several) =>
  h("li", { "data-key": each.session }, h("a", { href: link(`/sessions/${each.session}`), "data-row": true },
    ran(each), h("span.about", reasons(each), marks(each), several && h("span", `${each.namespace}/${each.honeypot}`), h("span", each.src_ip), ago(each.started))));

const byTerm = (named) => (row) => ({ term: row.term, named: named(row) });

/** `also` is what the journal counts beside the sessions, and the list that has it. */
const RANKINGS = [
  { title: "Sources", page: "sources", also: ["connections", "connections"], text: (row) => row.name, filter: (row) => ({ source: row.name }) },
  { title: "Credentials", page: "logins", also: ["attempts", "attempts"], text: (row) => credential(row.name, row.detail), filter: byTerm((row) => `${row.name} / ${row.detail}`) },
  { title: "Clients", page: "clients", also: ["connections", "greetings"], text: (row) => row.name, filter: byTerm((row) => row.name) },
  { title: "Commands", text: (row) => row.name, filter: byTerm((row) => row.name) },
  { title: "Files", page: "files", text: (row) => [h("span.quiet", row.name.slice(0, 8)), " ", row.detail], filter: (row) => ({ hash: row.name }) },
];

function ranking({ title, page, also: [unit, list] = [], text, filter }, rows, period) {
  const item = (row) => {
    const [own, vars] = [{ ...period, ...filter(row) }, { share: row.count / rows[0].count }];
    if (!row.term) return h("li", { vars }, h("code", text(row)), h("b", number(row.count)));
    const href = link(row.sessions ? "/sessions" : `/${list}`, own);
    return h("li", { "data-key": row.term, vars },
      h("a.name", { href, title: `${row.name} ${row.detail}`, "data-row": true }, h("code", text(row))),
      unit && h("b", count(row.count, list, own)), h("b", count(row.sessions, "sessions", own)));
  };
  const units = rows[0]?.term ? [unit, "sessions"].filter(Boolean).join(", ") : (unit ?? "sessions");
  return card(page && rows[0]?.term ? h("a", { href: link(`/${page}`, period) }, title) : title, h("span.quiet", units),
    rows.length ? h("ol.ranking", rows.map(item)) : h("p.none", "None in this period."));
}
