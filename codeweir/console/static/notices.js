// Tells the person how an action went, and when the page has stopped being current.
import { replace } from "./redraw.js";
import { element } from "./server.js";

const FADES_AFTER_MS = 6000;
const [notices, stale] = ["notice", "stale"].map((id) => document.getElementById(id));

/** A message gives way to the next notice, and good news fades. A card may hold the only copy of something, so it stays until closed. */
export function notify(content) {
  dismissMessages();
  if (!content.firstElementChild) return;
  const [body, close] = [element("div", "grow"), element("button", "plain", "Close")];
  const notice = element("div", content.firstElementChild.matches(".message") ? "passing" : "lasting", body, close);
  close.onclick = () => notice.remove();
  replace(body, content);
  notices.append(notice);
  if (notice.matches(".passing:has(.good)")) setTimeout(close.onclick, FADES_AFTER_MS);
}

export function complain(error) {
  const content = new DocumentFragment();
  content.append(element("p", "message bad", error.message));
  notify(content);
}

export function dismissMessages() {
  for (const notice of notices.querySelectorAll(".passing")) notice.remove();
}

export function dismissAll() {
  notices.replaceChildren();
}

/** Says why the page is not current, or with no error, that it is again. */
export function markStale(error) {
  const text = error ? `This page is not up to date. ${error.message}` : "";
  if (stale.textContent !== text) stale.textContent = text;
}
