// Fetches the pages that the server renders, sends their forms, and keeps their live parts current.
import { enhance, tellTimes } from "./enhance.js";
import { ask, element, markupOf, onSessionChange } from "./server.js";

const LIVE_EVERY_MS = 2000;
const SETTLING_MS = 700;
const NOTICE_MS = 6000;
const UNREACHABLE = "Codeweir does not answer. Is it still running?";

const byId = (id) => document.getElementById(id);
const here = () => location.pathname + location.search;
const rendered = new Map();
let renderedVersion;
let navigation = 0;
let noticeTimer;

async function show() {
  const mine = ++navigation;
  document.body.ariaBusy = "true";
  try {
    const response = await ask(here());
    const page = await markupOf(response);
    if (mine !== navigation) return;
    if (response.headers.has("Codeweir-Location")) return await go(response.headers.get("Codeweir-Location"), "replaceState");
    const title = page.querySelector("title");
    document.title = title.textContent;
    title.remove();
    renderedVersion = response.headers.get("ETag");
    rendered.clear();
    for (const part of page.querySelectorAll("[data-live]")) rendered.set(part.id, part.outerHTML);
    page.getElementById("waiting")?.append(byId("waiting")?.textContent ?? "");
    const wasInUse = document.activeElement !== document.body;
    keepingFocus(() => byId("page").replaceChildren(page));
    if (wasInUse && document.activeElement === document.body) byId("main").focus({ preventScroll: true });
    await enhance(byId("page"));
    countWaiting().catch(() => {});
  } finally {
    if (mine === navigation) document.body.ariaBusy = "false";
  }
}

async function go(href, how = "pushState") {
  const from = location.pathname;
  history[how](null, "", href);
  notify();
  const focused = document.activeElement;
  await show();
  // Picking from a list or a row of tabs leaves the reader where they are.
  const stays = from === location.pathname && focused.id === document.activeElement.id && focused.id !== "next";
  if (!stays) scrollTo(0, 0);
  document.querySelector(".chosen .detail")?.scrollIntoView({ block: "nearest" });
}

function keepingFocus(change) {
  const { id } = document.activeElement;
  change();
  if (id) byId(id)?.focus({ preventScroll: true });
}

function notify(content, { fades = false } = {}) {
  clearTimeout(noticeTimer);
  const close = element("button", "plain", "Close");
  close.onclick = () => notify();
  byId("notice").replaceChildren(...(content ? [content, close] : []));
  tellTimes(byId("notice"));
  settle(byId("notice"));
  if (fades) noticeTimer = setTimeout(notify, NOTICE_MS);
}

function complain(error) {
  notify(element("p", "message bad", error instanceof TypeError ? UNREACHABLE : error.message));
}

async function submit(form, button) {
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const fields = Object.fromEntries(new FormData(form));
  if (form.getAttribute("method") !== "post") {
    const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    return go(query.size ? `${action}?${query}` : action);
  }
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  for (const box of form.querySelectorAll("[data-if-edited]")) if (box.value === box.defaultValue) delete fields[box.name];
  form.ariaBusy = "true";
  try {
    await receive(form, await ask(action, fields));
  } finally {
    form.ariaBusy = "false";
  }
}

async function receive(form, response) {
  const elsewhere = response.headers.get("Codeweir-Location");
  if (elsewhere && /^https?:/i.test(elsewhere)) return location.assign(elsewhere);
  const file = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  if (file) return download(file, await response.blob());
  const content = await markupOf(response);
  const target = response.ok && form.isConnected && byId(form.dataset.target);
  if (target) {
    const hadFocus = target.contains(document.activeElement);
    target.replaceChildren(content);
    if (hadFocus) target.focus();
    tellTimes(target);
    settle(target);
    target.dispatchEvent(new Event("answered"));
    target.scrollIntoView({ block: "nearest" });
    return countWaiting();
  }
  if (form.id === "link" || (response.ok && form.isConnected)) {
    await (response.ok && form.dataset.then ? go(form.dataset.then) : show());
    settle(byId("pauses"));
  }
  notify(content.childElementCount && content, { fades: Boolean(content.querySelector(".message.good")) });
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What has just moved under the pointer takes no clicks, so that nobody approves a call that they have not read. */
function settle(part) {
  part?.classList.add("settling");
  setTimeout(() => part?.classList.remove("settling"), SETTLING_MS);
}

async function countWaiting() {
  if (!byId("waiting")) return;
  const response = await ask("approvals/count", {});
  if (response.status === 401) return show();
  if (!response.ok) return;
  const count = await response.json();
  byId("waiting")?.replaceChildren(count || "");
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}

async function refresh() {
  await countWaiting();
  if (document.hidden || document.body.ariaBusy === "true") return;
  tellTimes(document);
  if (!document.querySelector("[data-live]")) return;
  const mine = navigation;
  const response = await ask(here(), null, renderedVersion);
  const page = await markupOf(response);
  if (mine !== navigation || response.status === 304) return;
  const parts = [...document.querySelectorAll("[data-live]")];
  renderedVersion = parts.some(isInUse) ? null : response.headers.get("ETag");
  for (const old of parts) {
    const fresh = page.getElementById(old.id);
    if (!fresh || fresh.outerHTML === rendered.get(old.id) || isInUse(old)) continue;
    rendered.set(old.id, fresh.outerHTML);
    for (const { id } of old.querySelectorAll("details[open]")) page.getElementById(id)?.setAttribute("open", "");
    keepingFocus(() => old.replaceWith(fresh));
    settle(fresh);
    await enhance(fresh);
  }
}

function isInUse(part) {
  const selection = getSelection();
  const isTypedIn = [...part.querySelectorAll("input:not([type=hidden])")].some((input) => input.value);
  return isTypedIn || Boolean(part.querySelector("[aria-busy=true]")) || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

async function open() {
  const link = location.hash.match(/^#link=([\w-]+)/)?.[1];
  if (link) history.replaceState(null, "", here());
  // Only a person is likely to be running scripts at a loopback address. Anywhere else it may be a link scanner.
  const isPerson = ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname) && !document.hidden;
  const refusal = link && isPerson && (await markupOf(await ask("session/open", { link })));
  await show();
  if (refusal?.childElementCount) notify(refusal);
  if (link && !isPerson && byId("link")) {
    byId("link").elements.link.value = link;
    [byId("link").hidden, byId("no-link").hidden] = [false, true];
  }
}

addEventListener("click", (event) => {
  const href = event.target.closest("#page a[href], #notice a[href]")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (href === "#main") byId("main").focus();
  else go(href).catch(complain);
});
addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target, event.submitter).catch(complain);
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") notify();
  if (event.key === "/" && byId("search") && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    byId("search").select();
    byId("search").focus();
  }
});
addEventListener("popstate", () => open().catch(complain));
onSessionChange(() => (notify(), show().catch(complain)));

if (document.prerendering) await new Promise((shown) => document.addEventListener("prerenderingchange", shown));
await open().catch(complain);
for (let wasReached = true; ; ) {
  await new Promise((due) => setTimeout(due, LIVE_EVERY_MS));
  const error = await refresh().catch((error) => error);
  const isReached = !(error instanceof Error);
  if (isReached !== wasReached) isReached ? notify() : complain(error);
  wasReached = isReached;
}
