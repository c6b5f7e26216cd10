// Fetches the page that the address names, and keeps it current.
import { enhance, tellTimes } from "./enhance.js";
import { dismissAll, dismissMessages, markStale } from "./notices.js";
import { redraw, replace } from "./redraw.js";
import { ask, element, endForgottenSessions, failureIn, markupOf, viewerOf } from "./server.js";

const POLL_LIMIT_MS = 20_000;

const byId = (id) => document.getElementById(id);
const { body } = document;
export const here = () => location.pathname + location.search;
let drawn = {};
let latestLoad = 0;

/** Opens another address. */
export async function go(href, how = "pushState") {
  const from = location.pathname;
  history[how](null, "", href);
  dismissMessages();
  const focused = document.activeElement;
  await show({ afresh: true });
  // Picking from a list or a row of tabs leaves the reader where they are.
  const stays = from === location.pathname && focused.id === document.activeElement.id && focused.id !== "next";
  if (!stays) scrollTo(0, 0);
  document.querySelector(".chosen .detail")?.scrollIntoView({ block: "nearest" });
}

/** Gives the open page another address, and brings it up to date in place. */
export async function moveTo(href) {
  history.replaceState(history.state, "", href);
  drawn = { address: here() };
  await show();
}

/** Fetches the page again. Unless `afresh`, what the person is doing on it is left alone. */
export async function show({ afresh = false } = {}) {
  if (afresh) drawn = {};
  body.ariaBusy = "true";
  const loading = load();
  const mine = latestLoad;
  await loading.catch(markStale);
  if (mine === latestLoad) body.ariaBusy = "false";
  checkIn().catch(markStale);
}

/** One round of keeping the page current. A failure is shown until a round succeeds. */
export async function poll() {
  const signal = AbortSignal.timeout(POLL_LIMIT_MS);
  try {
    await endForgottenSessions();
    const isSameViewer = await checkIn(signal);
    if (body.ariaBusy === "true") return;
    const isLive = !document.hidden && document.querySelector("[data-live]");
    if (!isSameViewer || drawn.address !== here()) await load({ signal });
    else if (isLive) await load({ signal, version: drawn.version });
    tellTimes(document);
    markStale();
  } catch (error) {
    markStale(error);
  }
}

/** Takes everything private off the screen, with no help from the server. */
export function blank() {
  latestLoad++;
  drawn = {};
  delete body.dataset.viewer;
  body.ariaBusy = "false";
  document.title = "Codeweir";
  dismissAll();
  byId("page").replaceChildren(element("main", "gate", element("h1", "", "You are logged out")));
}

async function load(options) {
  const [mine, address] = [++latestLoad, here()];
  const response = await ask(address, null, options);
  const page = await markupOf(response);
  if (mine !== latestLoad || response.status === 304) return;
  if (response.headers.has("Codeweir-Location")) return go(response.headers.get("Codeweir-Location"), "replaceState");
  // A fault that may pass is no reason to take the page, and the edits on it, away.
  if (response.status >= 500 && drawn.address === address) throw failureIn(page);
  const viewer = viewerOf(response) || body.dataset.viewer;
  const isSameViewer = viewer === body.dataset.viewer;
  if (!isSameViewer) dismissAll();

  const title = page.querySelector("title");
  document.title = title.textContent;
  title.remove();
  showWaiting(page, byId("waiting")?.textContent);
  if (isSameViewer && drawn.address === address) redraw(byId("page"), page);
  else drawAfresh(page);
  if (viewer) body.dataset.viewer = viewer;
  drawn = response.status < 500 ? { address, version: response.headers.get("ETag") } : {};
  markStale();
  await enhance(byId("page"));
}

function drawAfresh(page) {
  const focused = document.activeElement;
  replace(byId("page"), page);
  if (focused !== body) byId(focused.id)?.focus({ preventScroll: true });
  if (focused !== body && document.activeElement === body) byId("main").focus({ preventScroll: true });
}

/** Counts the runs that wait, where the page shows that. Gives whether the login is still the one that it was drawn for. */
async function checkIn(signal) {
  const response = await ask(byId("waiting") ? "approvals/count" : "session/check", {}, { signal });
  if (viewerOf(response) && viewerOf(response) !== body.dataset.viewer) return false;
  if (!response.ok) throw failureIn(await markupOf(response));
  if (response.status !== 204) showWaiting(document, await response.json());
  return true;
}

function showWaiting(root, count) {
  const badge = root.getElementById("waiting");
  badge?.replaceChildren(count || "");
  document.title = (badge && count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}
