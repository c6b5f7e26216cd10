// Starts the console: spends a link, takes the person's clicks and keys, and polls.
import { submit } from "./forms.js";
import { complain, dismissMessages, notify } from "./notices.js";
import { blank, go, here, poll, show } from "./page.js";
import { ask, markupOf, onSessionChange } from "./server.js";

const POLL_EVERY_MS = 2000;

const byId = (id) => document.getElementById(id);

async function open() {
  const link = location.hash.match(/^#link=([\w-]+)/)?.[1];
  if (link) history.replaceState(null, "", here());
  // Only a person is likely to be running scripts at a loopback address. Anywhere else it may be a link scanner.
  const isPerson = ["127.0.0.1", "localhost", "[::1]"].includes(location.hostname) && !document.hidden;
  const refusal = link && isPerson && (await ask("session/open", { link }).then(markupOf).catch((error) => error));
  const hasFailed = refusal instanceof Error;
  dismissMessages();
  await show({ afresh: true });
  if (refusal) (hasFailed ? complain : notify)(refusal);
  // After a failure the link may be unspent, and it is no longer in the address.
  if (link && (!isPerson || hasFailed) && byId("link")) {
    byId("link").elements.link.value = link;
    [byId("link").hidden, byId("no-link").hidden] = [false, true];
  }
}

addEventListener("click", (event) => {
  // By the second click of a double click, another row's button may be under the pointer.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) return event.preventDefault();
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
  if (event.key === "Escape") dismissMessages();
  // Enter on a box would send its form, and so approve the very call that the person meant to untick.
  if (event.key === "Enter" && event.target.matches("[type=checkbox]")) event.preventDefault();
  if (event.key === "/" && byId("search") && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    byId("search").select();
    byId("search").focus();
  }
});
addEventListener("popstate", () => open().catch(complain));
onSessionChange((hasEnded) => {
  if (hasEnded) {
    sessionStorage.clear();
    blank();
  }
  show();
});

if (document.prerendering) await new Promise((shown) => document.addEventListener("prerenderingchange", shown));
await open().catch(complain);
for (;;) {
  await new Promise((due) => setTimeout(due, POLL_EVERY_MS));
  await poll();
}
