// Talks to the server. The session is kept in this origin's storage, since a cookie would go to every port of the host.
const HEADER = "Codeweir-Session";
const KEY = "codeweir-session";

// The server's templates are the only source of markup.
const asIs = { createHTML: (text) => text };
const policy = globalThis.trustedTypes?.createPolicy("console", asIs) ?? asIs;

/** With `fields`, a POST. With `version`, the answer is empty if that is still the page's ETag. */
export async function ask(url, fields, version) {
  const headers = { [HEADER]: localStorage.getItem(KEY) ?? "none", ...(version && { "If-None-Match": version }) };
  const response = await fetch(url, fields ? { method: "POST", headers, body: JSON.stringify(fields) } : { headers });
  if (response.headers.has(HEADER)) localStorage.setItem(KEY, response.headers.get(HEADER));
  return response;
}

/** Throws if the answer is not markup, as when the server's guard or a proxy refused the request. */
export async function markupOf(response) {
  const text = await response.text();
  if (text && !response.headers.get("Content-Type")?.startsWith("text/html")) throw new Error(text.slice(0, 300));
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(text);
  return template.content;
}

export function onSessionChange(listener) {
  addEventListener("storage", (event) => (event.key ?? KEY) === KEY && listener());
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
