// Calls to /api/v1. The token lives in this tab's session storage, and travels only in a header.

const BASE = "../api/v1";
const KEY = "dragoman-admin-token";

/** Fires "reached", "lost" and "refused". */
export const connection = new EventTarget();

export const hasToken = () => Boolean(sessionStorage.getItem(KEY));
export const keepToken = (token) => sessionStorage.setItem(KEY, token.trim().replace(/[^ -~]/g, "?"));
export const taskPath = (id) => `/tasks/${encodeURIComponent(id)}`;

async function request(path, options) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(KEY)}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(BASE + path, { ...options, headers });
  } catch (error) {
    if (options.signal?.aborted) throw error;
    connection.dispatchEvent(new Event("lost"));
    throw { message: "The gateway cannot be reached." };
  }
  // An agent's own 401 is passed on too, and says nothing about the token.
  if (response.headers.get("WWW-Authenticate")?.includes("dragoman admin")) {
    sessionStorage.removeItem(KEY);
    connection.dispatchEvent(new Event("refused"));
  } else {
    connection.dispatchEvent(new Event("reached"));
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw { message: `The gateway answered ${response.status}.`, status: response.status, ...body.error };
}

export async function get(path, query, signal) {
  return (await request(`${path}?${new URLSearchParams(query)}`, { signal })).json();
}

export async function post(path, body = "") {
  return (await request(path, { method: "POST", body })).json();
}

/** Yields batches of a task's events, from position `after` on, for as long as one connection lasts. */
export async function* follow(id, after, signal) {
  const response = await request(`${taskPath(id)}/follow?after=${after}`, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    const documents = lines.filter(Boolean).map((line) => JSON.parse(line, keepDigits));
    yield documents.filter((line) => !line.error);
    if (documents.at(-1)?.error) throw documents.at(-1).error;
  }
}

/** A payload's 1.0 and its long integers are shown as they were sent. */
function keepDigits(key, value, context) {
  return typeof value === "number" && context && context.source !== `${value}` ? JSON.rawJSON(context.source) : value;
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Does `work` now, and again and again while the tab is visible. Its errors go to `report`, and null after success. */
export async function poll(signal, ms, work, report) {
  for (let first = true; !signal.aborted; first = false) {
    if (first || !document.hidden) {
      await work().then(() => report(null), (error) => signal.aborted || report(error));
    }
    await pause(ms);
  }
}
