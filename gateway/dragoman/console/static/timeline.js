// A task's events, drawn as they come.

import { follow, pause } from "./api.js";
import { badge, duration, h, problem, put } from "./dom.js";
import { addParts, folded } from "./parts.js";
import { OPEN } from "./tasks.js";

export class Timeline {
  #list = h("ol.timeline");
  #trouble = h("");
  #outputs = new Map();
  #position = 0;
  #began;

  element = h("", this.#list, this.#trouble);
  state = "submitted";

  /** Follows the task to its end, across lost connections, and calls `changed` after each change of state. */
  async follow(id, signal, changed) {
    while (!signal.aborted && OPEN.includes(this.state)) {
      try {
        for await (const events of follow(id, this.#position, signal)) {
          put(this.#trouble);
          events.forEach((event) => this.#add(event));
          if (events.some((event) => event.state)) changed(this.state);
        }
      } catch (error) {
        put(this.#trouble, problem({ message: "The connection broke off.", ...error }));
        if (error.status < 500) return;
        await pause(2000);
      }
    }
  }

  #add(event) {
    this.#position = event.position + 1;
    if (event.kind === "opened") this.#open(event);
    else if (event.kind === "status") this.#status(event);
    else if (event.kind === "message") this.#answer(event.message);
    else this.#output(event);
  }

  #open({ time, state, messages, artifacts = [] }) {
    this.#began = new Date(time);
    this.state = state;
    messages.forEach((message) => this.#message(message));
    artifacts.forEach((artifact) => this.#output({ artifact }));
    this.#entry(".status", badge(state), h("span.muted", this.#began.toLocaleTimeString()));
  }

  #status({ state, time, message, outcome, returned_answers }) {
    // A gateway's failure repeats its error as the message.
    if (message && message.parts[0]?.text !== (outcome?.error?.message ?? null)) this.#message(message);
    if (returned_answers) this.#entry(".status", h("span.muted", "The answer did not reach the agent, so the pause stands."));
    if (state !== this.state) {
      const elapsed = h("span.muted", `after ${duration(Math.max(new Date(time) - this.#began, 0))}`);
      this.#entry(".status", badge(state), elapsed, outcome?.error && problem(outcome.error));
    }
    this.state = state;
  }

  /** The log has an answer after the "working" that it led to. */
  #answer(message) {
    const last = this.#list.lastChild;
    this.#message(message);
    if (last.matches(".status:has(.busy)")) this.#list.append(last);
  }

  #message({ role, parts, metadata }) {
    const content = addParts(h(".content"), parts);
    this.#entry(`.from-${role}`, h("h3", role === "user" ? "Caller" : "Agent"), content, metadata && folded("Metadata", metadata));
  }

  #output({ artifact, append, withdrawn }) {
    const known = this.#outputs.get(artifact.id);
    if (withdrawn) {
      known?.parentElement.remove();
      this.#outputs.delete(artifact.id);
    } else if (known) {
      addParts(append ? known : put(known), artifact.parts);
    } else {
      this.#outputs.set(artifact.id, addParts(h(".content"), artifact.parts));
      const title = h("h3", "Output", artifact.name && h("span.tag", artifact.name));
      this.#entry(".output", title, this.#outputs.get(artifact.id));
    }
  }

  #entry(kind, ...content) {
    this.#list.append(h(`li${kind}`, content));
  }
}
