// Adds to rendered markup what only a browser can. The libraries load when a page first needs them.
import { element } from "./server.js";

const MOST_HIGHLIGHTED_CHARS = 100_000;
const UNITS = { day: 86_400, hour: 3600, minute: 60 };
const relative = new Intl.RelativeTimeFormat("en", { style: "short", numeric: "auto" });

// What draws each kind of element.
const DRAWERS = {
  "[data-typescript]": highlight,
  "#editor": async (host) => (await import("./editor.js")).edit(host),
  "[data-failed-line]": async (answer) => (await import("./editor.js")).markFailure(answer),
  "#picture": async (svg) => (await import("./picture.js")).layOut(svg),
};
const drawnFrom = new WeakMap();

export async function enhance(root) {
  for (const [selector, draw] of Object.entries(DRAWERS)) {
    for (const node of root.querySelectorAll(selector)) {
      if (drawnFrom.has(node)) continue;
      drawnFrom.set(node, node.outerHTML);
      await draw(node);
    }
  }
}

/** Whether `old` was drawn from the same markup as `fresh`. If not, the next `enhance` draws it again. */
export function isStillDrawn(old, fresh) {
  if (drawnFrom.has(old) && drawnFrom.get(old) !== fresh.outerHTML) drawnFrom.delete(old);
  return drawnFrom.has(old);
}

export function tellTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const seconds = (moment - Date.now()) / 1000;
    const unit = Object.keys(UNITS).find((name) => Math.abs(seconds) >= UNITS[name]);
    let text = unit ? relative.format(Math.round(seconds / UNITS[unit]), unit) : seconds > 5 ? "in a moment" : "just now";
    if (Math.abs(seconds) > 7 * UNITS.day) text = moment.toLocaleDateString("en", { dateStyle: "medium" });
    time.title ||= moment.toLocaleString();
    if (time.textContent !== text) time.textContent = text;
  }
}

export function scrollToEnd(log) {
  log.scrollTop = log.scrollHeight;
}

async function highlight(block) {
  const code = block.textContent;
  if (code.length > MOST_HIGHLIGHTED_CHARS) return;
  const { classHighlighter, highlightCode, typescriptLanguage } = await import("./_vendor/codemirror.js");
  const lines = new DocumentFragment();
  const newLine = () => lines.append(element("span", "source-line"));
  const put = (text, classes) => lines.lastChild.append(classes ? element("span", classes, text) : text);
  newLine();
  highlightCode(code, typescriptLanguage.parser.parse(code), classHighlighter, put, () => (put("\n"), newLine()));
  block.replaceChildren(lines);
}

addEventListener("click", async ({ target: button }) => {
  const source = document.getElementById(button.dataset?.copy ?? "");
  if (!source) return;
  // The clipboard is closed to a page without TLS, which is left with the selection.
  const copied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
  if (!copied) getSelection().selectAllChildren(source);
  button.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

// A log opens at its end.
addEventListener("toggle", ({ target }) => target.querySelectorAll(":scope > [data-log]").forEach(scrollToEnd), true);

addEventListener("change", ({ target }) => target.matches("[role=search] select") && target.form.requestSubmit());
