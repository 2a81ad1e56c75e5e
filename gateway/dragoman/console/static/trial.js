// A box to try an agent. Messages go to one thread, and a pause is answered in the same box.

import { get, post, taskPath } from "./api.js";
import { card, empty, h, problem, put } from "./dom.js";
import { OPEN } from "./tasks.js";
import { Timeline } from "./timeline.js";

export function trialPage(query, signal) {
  const page = h(".narrow");
  get("/agents", {}, signal).then(
    ({ agents }) => put(page, agents.length ? new Trial(agents, query.get("agent"), signal).element : empty("No agent yet.")),
    (error) => put(page, problem(error)),
  );
  return page;
}

class Trial {
  #turns = h(".turns");
  #trouble = h("");
  #about = h("p.muted");
  #agent = h("select", { onchange: () => this.#chooseAgent() });
  #skill = h("select");
  #kind = h("select", { "aria-label": "Send as" }, h("option", { value: "text" }, "Text"), h("option", { value: "data" }, "JSON"));
  #text = h("textarea", { rows: 3, required: true, "aria-label": "Message", onkeydown: (event) => this.#onKey(event) });
  #send = h("button.primary");
  #cancel = h("button.danger", { type: "button", onclick: () => this.#act(`${taskPath(this.#task.id)}/cancel`) }, "Cancel task");
  #form = h(
    "form.composer",
    { onsubmit: (event) => this.#submit(event) },
    this.#text,
    h(".row", this.#kind, h("span.muted.grow", "Enter sends; Shift+Enter starts a new line."), this.#cancel, this.#send),
  );
  #agents;
  #signal;
  #task;
  #state;

  constructor(agents, wanted, signal) {
    [this.#agents, this.#signal] = [agents, signal];
    put(this.#agent, agents.map(({ name }) => h("option", { selected: name === wanted }, name)));
    const fresh = h("button", { onclick: () => this.#newThread() }, "New thread");
    const choices = h(".filters", h("label", "Agent", this.#agent), h("label", "Skill", this.#skill), fresh);
    this.element = card("Try an agent", null, choices, this.#about, this.#turns, this.#trouble, this.#form);
    this.#chooseAgent();
  }

  #chooseAgent() {
    const { description, skills, contract } = this.#agents[this.#agent.selectedIndex];
    put(this.#about, description);
    put(this.#skill, h("option", { value: "" }, "Default"), skills.map(({ id }) => h("option", { value: id }, id)));
    this.#kind.value = contract?.input ? "data" : "text";
    this.#newThread();
  }

  #newThread() {
    this.#task = null;
    put(this.#turns);
    put(this.#trouble);
    this.#show("");
  }

  #show(state) {
    this.#state = state;
    const paused = state.endsWith("required");
    this.#send.textContent = paused ? "Answer" : "Send";
    this.#send.disabled = state === "sending" || (OPEN.includes(state) && !paused);
    this.#cancel.hidden = !OPEN.includes(state);
    this.#text.placeholder = paused ? "The agent is waiting for your answer" : "A message for the agent";
  }

  #onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!this.#send.disabled) this.#form.requestSubmit();
  }

  async #submit(event) {
    event.preventDefault();
    const [before, typed] = [this.#state, this.#text.value];
    const answers = before.endsWith("required");
    let part = JSON.stringify({ text: typed });
    if (this.#kind.value === "data") {
      try {
        JSON.parse(typed);
      } catch (error) {
        return put(this.#trouble, problem({ message: `That is not JSON: ${error.message}` }));
      }
      part = `{"data":${typed}}`; // as typed, since parsing rounds numbers
    }
    const where = { agent: this.#agent.value, skill: this.#skill.value, thread: this.#task?.thread };
    const body = `{"parts":[${part}]${answers ? "}" : `,${JSON.stringify(where).slice(1)}`}`;
    this.#show("sending");
    const task = await this.#act(answers ? `${taskPath(this.#task.id)}/answer` : "/tasks", body);
    if (task && this.#text.value === typed) this.#text.value = "";
    if (this.#state !== "sending") return; // the timeline has moved on, or a new thread was begun
    this.#show(task ? "working" : before);
    if (task && !answers) this.#watch(task);
  }

  #watch(task) {
    this.#task = task;
    const timeline = new Timeline();
    const link = h("a.details", { href: `#/tasks/${encodeURIComponent(task.id)}` }, "Task details");
    this.#turns.append(h(".turn", link, timeline.element));
    timeline.follow(task.id, this.#signal, (state) => {
      if (this.#task !== task) return;
      this.#show(state);
      this.#form.scrollIntoView({ block: "nearest" });
    });
  }

  #act(path, body) {
    put(this.#trouble);
    return post(path, body).catch((error) => void put(this.#trouble, problem(error)));
  }
}
