// One task: its timeline, hashes and contract report.

import { get, post, taskPath } from "./api.js";
import { badge, card, facts, frontTag, h, problem, put } from "./dom.js";
import { OPEN } from "./tasks.js";
import { Timeline } from "./timeline.js";

export function taskPage(id, signal) {
  const [side, trouble, timeline] = [h(".stack"), h(""), new Timeline()];
  const cancel = () => post(`${taskPath(id)}/cancel`).catch((error) => put(trouble, problem(error)));
  let asked = 0;

  async function describe() {
    const turn = ++asked;
    const task = await get(taskPath(id), {}, signal).catch(() => null); // the timeline shows what went wrong
    if (task && turn === asked) put(side, about(task, cancel), hashes(task.outcome), contract(task.outcome.report));
  }

  timeline.follow(id, signal, describe);
  return [h("h1", "Task ", h("code.whole", id)), trouble, h(".columns.wide", card("Timeline", null, timeline.element), side)];
}

function about(task, cancel) {
  const search = (name) => h("a", { href: `#/tasks?${new URLSearchParams({ [name]: task[name] })}` }, task[name]);
  const list = facts([
    ["Reason", task.outcome.terminal_reason],
    ["Agent", search("agent")],
    ["Skill", task.skill],
    ["Instance", task.instance],
    ["Caller", search("caller")],
    ["Protocol", frontTag(task.front)],
    ["Thread", search("thread")],
    ["Begun", new Date(task.created_at).toLocaleString()],
  ]);
  const stop = OPEN.includes(task.state) && h("button.danger", { onclick: cancel }, "Cancel task");
  return card("About", badge(task.state), list, stop);
}

function hashes({ input_hash, output_hash }) {
  const pairs = [["Input", input_hash], ["Output", output_hash]].map(([name, hash]) => [name, hash && h("code.whole", hash)]);
  return card("Semantic hashes", null, facts(pairs));
}

function contract(report) {
  if (!report) return null;
  const checks = report.checks.map(({ subject, stype, metrics, failures }) => [
    h("h3", subject === "input" ? "Input" : "Output", h("span.tag", stype)),
    facts(Object.entries(metrics).map(([name, value]) => [name.replaceAll("_", " "), value.toFixed(2)])),
    failures.map(problem),
  ]);
  return card("Contract", badge(report.meets_profile ? "passed" : "failed"), facts([["Profile", report.profile]]), checks);
}
