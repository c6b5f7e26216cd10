// Talks to the server. The session is kept in this origin's storage, since a cookie would go to every port of the host.
const HEADER = "Codeweir-Session";
const KEY = "codeweir-session";
const UNENDED_KEY = "codeweir-unended";
const VIEWER_HEADER = "Codeweir-Viewer";
const UNREACHABLE = "Codeweir does not answer. Is it still running?";

// The server's templates are the only source of markup.
const asIs = { createHTML: (text) => text };
const policy = globalThis.trustedTypes?.createPolicy("console", asIs) ?? asIs;

/**
 * With `fields`, a POST, which says whom the page was drawn for, so that it never acts for someone else.
 * With `version`, the answer is empty if that is still the page's ETag.
 */
export async function ask(url, fields, { version, signal, session = localStorage.getItem(KEY) ?? "none" } = {}) {
  const { viewer } = document.body.dataset;
  const headers = { [HEADER]: session, ...(viewer && { [VIEWER_HEADER]: viewer }), ...(version && { "If-None-Match": version }) };
  const post = fields && { method: "POST", body: JSON.stringify(fields) };
  const response = await fetch(url, { headers, signal, ...post }).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.headers.has(HEADER)) localStorage.setItem(KEY, response.headers.get(HEADER));
  return response;
}

/** Whom the server answered: a word that changes with the login. Empty if it could not tell. */
export function viewerOf(response) {
  return response.headers.get(VIEWER_HEADER);
}

/** Throws if the answer is not the console's markup, as when the server's guard or a proxy refused the request. */
export async function markupOf(response) {
  const text = await response.text();
  const isMarkup = response.headers.get("Content-Type")?.startsWith("text/html");
  if (text && !isMarkup) throw new Error(text.slice(0, 300));
  if (!response.headers.has(VIEWER_HEADER)) throw new Error(`${UNREACHABLE} A proxy answered with status ${response.status}.`);
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(text);
  return template.content;
}

/** What a page or a notice that tells of a failure says, as an error. */
export function failureIn(markup) {
  return new Error((markup.querySelector("[data-failure], .message") ?? markup).textContent.trim());
}

/** Logs this browser out, whether or not the server can be reached. `endForgottenSessions` tells the server. */
export function forgetSession() {
  const session = localStorage.getItem(KEY);
  if (session) localStorage.setItem(UNENDED_KEY, [...unended(), session].join(" "));
  localStorage.removeItem(KEY);
  sessionStorage.clear();
}

export async function endForgottenSessions() {
  for (const session of unended()) {
    const response = await ask("session/log-out", {}, { session });
    if (!response.ok) throw failureIn(await markupOf(response));
    localStorage.setItem(UNENDED_KEY, unended().filter((each) => each !== session).join(" "));
  }
}

function unended() {
  return localStorage.getItem(UNENDED_KEY)?.match(/\S+/g) ?? [];
}

/** Calls `listener` when another tab logs in or out, with whether it logged out. */
export function onSessionChange(listener) {
  addEventListener("storage", (event) => (event.key ?? KEY) === KEY && listener(!event.newValue));
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
