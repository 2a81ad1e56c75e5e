// Chooses the page by the URL's fragment.

import { connection, hasToken, keepToken } from "./api.js";
import { h, put } from "./dom.js";
import { overviewPage } from "./overview.js";
import { taskPage } from "./task.js";
import { tasksPage } from "./tasks.js";
import { trialPage } from "./trial.js";

const main = document.querySelector("main");
const status = document.querySelector("#connection");
let leaving = new AbortController();

function show(refused = false) {
  leaving.abort();
  leaving = new AbortController();
  if (location.hash.startsWith("#token=")) {
    keepToken(new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", "#/");
  }
  const [path, search] = location.hash.slice(2).split("?");
  const [name, id] = path.split("/");
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.page === name ? "page" : null;
  put(main, hasToken() ? page(name, id, new URLSearchParams(search), leaving.signal) : tokenForm(refused));
}

function page(name, id, query, signal) {
  if (name === "tasks") return id ? taskPage(decodeURIComponent(id), signal) : tasksPage(query, signal);
  return name === "try" ? trialPage(query, signal) : overviewPage(signal);
}

function tokenForm(refused) {
  put(status);
  const input = h("input", { type: "password", required: true, "aria-label": "Admin token", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(input.value);
    show();
  };
  return h(
    "form.card.gate",
    { onsubmit },
    h("h1", "Admin token"),
    refused && h("p.problem", { role: "alert" }, "The gateway did not accept that token."),
    h("p", "Open the link that ", h("code", "dragoman console"), " prints where the gateway runs, or paste the token."),
    h(".row", input, h("button.primary", "Open")),
  );
}

function say(tone, text) {
  if (status.textContent !== text) put(status, h(`span.badge.${tone}`, text));
}

connection.addEventListener("reached", () => say("good", "Live"));
connection.addEventListener("lost", () => say("bad", "Not reachable"));
connection.addEventListener("refused", () => show(true));
addEventListener("hashchange", () => show());
show();
