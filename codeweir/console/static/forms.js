// Sends forms, and shows what comes back.
import { dismissMessages, markStale, notify } from "./notices.js";
import { blank, go, here, moveTo, show } from "./page.js";
import { ask, endForgottenSessions, forgetSession, markupOf, viewerOf } from "./server.js";

/** A form is sent once at a time: it is busy until the page shows what it did. */
export async function submit(form, button) {
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
  if (action === "session/log-out") return logOut();
  const fields = Object.fromEntries(new FormData(form, button));
  if (form.getAttribute("method") !== "post") {
    const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    return go(query.size ? `${action}?${query}` : action);
  }
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const [sent, sentFrom] = [contentOf(form), here()];
  for (const box of form.querySelectorAll("[data-if-edited]")) if (box.value === box.defaultValue) delete fields[box.name];
  form.ariaBusy = "true";
  try {
    const response = await ask(action, fields);
    // What was typed while the answer was on its way has not been sent, so it stays.
    if (response.ok && !form.dataset.shows && contentOf(form) === sent) form.reset();
    await receive(form, response, sentFrom);
  } finally {
    form.ariaBusy = "false";
  }
}

function contentOf(form) {
  return String(new URLSearchParams(new FormData(form)));
}

async function logOut() {
  forgetSession();
  blank();
  await endForgottenSessions().then(show, markStale);
}

async function receive(form, response, sentFrom) {
  // An answer that comes after its login has ended is not for whoever is here now.
  if (response.ok && viewerOf(response) !== document.body.dataset.viewer && !form.isConnected) return;
  // Asked now, since a form in a message goes with it. A poll may have seen the form's work already, and removed it.
  const isOnShow = form.isConnected || here() === sentFrom;
  if (response.ok) dismissMessages();
  const elsewhere = response.headers.get("Codeweir-Location");
  const { shows } = form.dataset;
  if (elsewhere && shows && form.isConnected) return showPart(elsewhere, shows);
  if (elsewhere && !shows) return /^https?:/i.test(elsewhere) ? location.assign(elsewhere) : go(elsewhere);
  const file = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  if (file) return download(file, await response.blob());
  const content = await markupOf(response);
  if (isOnShow) await (response.ok && form.dataset.then ? go(form.dataset.then) : show());
  notify(content);
}

/** For a form that stays as it is, while another part of its page shows what it did. */
async function showPart(href, id) {
  await moveTo(href);
  document.getElementById(id)?.scrollIntoView({ block: "nearest" });
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
