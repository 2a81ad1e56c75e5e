// The first page: live traffic, the agents, and who has yet to move.

import { get, poll } from "./api.js";
import { callsChart, latencyChart } from "./chart.js";
import {
  ago, badge, card, count, duration, empty, facts, frontTag, h, isLegacy, problem, redrawer, table,
} from "./dom.js";
import { taskTable } from "./tasks.js";

const MOST_ROWS = 200;

export function overviewPage(signal) {
  const [trouble, load, agents, callers, latest] = [h(""), h(""), h(""), h(""), h("")];
  const period = choice("Period", { 5: "5 minutes", 15: "15 minutes", 60: "1 hour" });
  const scope = choice("Protocols", { legacy: "ACP and A2A 0.3", all: "All protocols" });
  const drawLoad = redrawer(load, loadPanel);
  const drawAgents = redrawer(agents, (found) => agentList(found, unfolded(agents)));
  const drawCallers = redrawer(callers, callerTable);
  const drawLatest = redrawer(latest, (tasks) => (tasks.length ? taskTable(tasks) : empty("No task yet.")));
  const report = redrawer(trouble, (error) => error && problem(error));

  const refresh = () => Promise.all([
    get("/calls", { minutes: period.value }, signal).then(drawLoad),
    get("/agents", {}, signal).then(drawAgents),
    get("/traffic", {}, signal).then(({ traffic }) => drawCallers(traffic, scope.value)),
    get("/tasks", { page_size: 8 }, signal).then(({ tasks }) => drawLatest(tasks)),
  ]);
  period.onchange = scope.onchange = () => refresh().catch(report);
  poll(signal, 2000, refresh, report);

  return [
    trouble,
    card("Live traffic", period, load),
    h(".columns", card("Agents", null, agents), card("Who still calls", scope, callers)),
    card("Latest tasks", h("a", { href: "#/tasks" }, "All tasks"), latest),
  ];
}

function choice(label, options) {
  return h("select", { "aria-label": label }, Object.entries(options).map(([value, text]) => h("option", { value }, text)));
}

function loadPanel(recent) {
  const { calls, errors, p50_ms, p95_ms } = recent.total;
  const figure = (name, value, tone = "") => h(`.stat${tone}`, h("span", name), h("strong", value));
  const share = errors ? `${+((100 * errors) / calls).toPrecision(2)}%` : "0%";
  return h(
    ".load",
    h(
      ".stats",
      figure("Calls", count(calls)),
      figure("Failed", share, errors ? ".bad" : ""),
      figure("Median", duration(p50_ms)),
      figure("95th percentile", duration(p95_ms)),
    ),
    callsChart(recent),
    latencyChart(recent),
  );
}

const unfolded = (list) => [...list.querySelectorAll("details[open]")].map((entry) => entry.dataset.name);

function agentList({ agents, awaited }, open) {
  const waiting = awaited.map(({ url, problem }) =>
    h(".agent.awaited", h(".row", h("strong.mono", url), badge("down")), h("p.muted", problem)),
  );
  return [agents.map((agent) => agentEntry(agent, agents.length === 1 || open.includes(agent.name))), waiting];
}

function agentEntry({ name, description, health, instances, routes, skills, contract }, open) {
  const protocols = [...new Set(instances.map((instance) => instance.protocol).filter(Boolean))];
  const terms = contract && [`${contract.input || "any"} → ${contract.output || "any"}`, contract.profile];
  const query = new URLSearchParams({ agent: name });
  return h(
    "details.agent",
    { open, "data-name": name },
    h(
      "summary",
      h(".row", h("strong", name), protocols.map((protocol) => h("span.tag", protocol)), badge(health)),
      h("p.muted", description || instances.find((instance) => instance.problem)?.problem),
    ),
    h("h3", "Callers reach it at"),
    facts(Object.entries(routes).map(([kind, url]) => [kind, h("code.whole", url)])),
    h("h3", "It runs at"),
    instances.map((instance) => instanceEntry(instance, instances.length > 1)),
    facts([["Skills", skills.map((skill) => skill.id).join(", ")], ["Contract", terms?.filter(Boolean).join(", ")]]),
    h(".row", h("a.button", { href: `#/try?${query}` }, "Try it"), h("a.button", { href: `#/tasks?${query}` }, "Its tasks")),
  );
}

function instanceEntry({ url, weight, up, problem }, weighed) {
  const share = weighed && h("span.muted", weight ? `weight ${weight}` : "draining");
  return h(".instance", h(".row", h("code.whole", url), share, badge(up ? "up" : "down")), problem && h("p.muted", problem));
}

function callerTable(traffic, scope) {
  const rows = traffic.filter(({ front }) => scope === "all" || isLegacy(front));
  if (!rows.length) return empty(scope === "all" ? "No call yet." : "Nobody has called over ACP or A2A 0.3 in 90 days.");
  // By the hour, so that the rows of busy callers do not jump about.
  const hours = (row) => Math.floor((Date.now() - new Date(row.last_at)) / 3_600_000);
  const name = (row) => `${row.caller} ${row.front} ${row.agent}`;
  rows.sort((a, b) => hours(a) - hours(b) || name(a).localeCompare(name(b)));
  const cells = rows.slice(0, MOST_ROWS).map(({ caller, front, agent, calls, errors, last_at }) => [
    h("a", { href: `#/tasks?${new URLSearchParams({ caller, front, agent })}`, title: caller }, caller),
    frontTag(front),
    agent || "–",
    count(calls),
    errors ? h("span.bad", count(errors)) : h("span.muted", "0"),
    ago(last_at),
  ]);
  const more = rows.length > MOST_ROWS && empty(`And ${count(rows.length - MOST_ROWS)} more, in /api/v1/traffic.`);
  return h(".callers", table(["Caller", "Protocol", "Agent", "Calls#", "Failed#", "Last call#"], cells), more);
}
