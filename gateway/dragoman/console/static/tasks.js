// The search for tasks.

import { get } from "./api.js";
import { ago, badge, card, duration, empty, frontName, fronts, frontTag, h, problem, put, table } from "./dom.js";

export const OPEN = ["submitted", "working", "input-required", "auth-required"];
const STATES = [...OPEN, "completed", "failed", "canceled", "rejected"];
const PAGE = 50;

export function taskTable(tasks) {
  const rows = tasks.map((task) => [
    h("a.mono", { href: `#/tasks/${encodeURIComponent(task.id)}` }, task.id),
    badge(task.state),
    task.agent,
    task.caller,
    frontTag(task.front),
    OPEN.includes(task.state) ? "–" : duration(new Date(task.updated_at) - new Date(task.created_at)),
    ago(task.updated_at),
  ]);
  return table(["Task", "State", "Agent", "Caller", "Protocol", "Took#", "Updated#"], rows);
}

export function tasksPage(query, signal) {
  const [results, foot] = [h(""), h(".foot")];
  const tasks = [];

  // The gateway looks through a bounded stretch of the store for each page, so a rare match can take several.
  async function search(token) {
    put(foot, h("span.muted", "Searching…"));
    try {
      const wanted = tasks.length + PAGE;
      do {
        const page = await get("/tasks", { ...Object.fromEntries(query), page_size: PAGE, page_token: token }, signal);
        token = page.next_page_token;
        tasks.push(...page.tasks);
        if (page.tasks.length) put(results, taskTable(tasks));
      } while (token && tasks.length < wanted);
      if (!tasks.length) put(results, empty("No task matches."));
      put(foot, token && h("button", { onclick: () => search(token) }, "Older tasks"));
    } catch (error) {
      put(foot, problem(error));
    }
  }

  search("");
  return card("Tasks", null, filters(query), results, foot);
}

function filters(query) {
  const text = (name, label) => h("label", label, h("input", { name, value: query.get(name), spellcheck: "false" }));
  const option = (name, value, label) => h("option", { value, selected: query.get(name) === value }, label);
  const select = (name, label, values, show) =>
    h("label", label, h("select", { name }, option(name, "", "Any"), values.map((value) => option(name, value, show(value)))));
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].filter(([, value]) => value.trim());
    history.pushState(null, "", `#/tasks?${new URLSearchParams(given)}`);
    dispatchEvent(new Event("hashchange"));
  };
  return h(
    "form.filters",
    { onsubmit },
    [text("id", "Task id"), text("thread", "Thread"), text("agent", "Agent"), text("caller", "Caller")],
    select("state", "State", STATES, (state) => state.replace("-", " ")),
    select("front", "Protocol", fronts, frontName),
    h("button.primary", "Search"),
  );
}
