// The playground's editor, which shows the checker's findings, and where a run failed, at their lines.
import * as cm from "./_vendor/codemirror.js";
import { draftToOpen, drafts, keep, newDraft } from "./drafts.js";
import { markStale } from "./notices.js";
import { ask, element, failureIn, markupOf } from "./server.js";

const PROSE = ["LineComment", "BlockComment", "String", "TemplateString", "RegExp"];

let view;
let field;
let draft;
let lastRun = {};

export function edit(host) {
  const form = host.closest("form");
  field = form.elements.code;
  draft = draftToOpen(field.value, "given" in field.dataset);
  // In a shadow root the library's styles are constructed sheets, which the content security policy allows.
  const root = host.attachShadow({ mode: "open" });
  root.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: "assets/code.css" }));
  view?.destroy();
  view = new cm.EditorView({
    doc: draft.code,
    root,
    parent: root,
    extensions: [
      cm.lintGutter(),
      cm.lineNumbers(),
      cm.history(),
      cm.javascript({ typescript: true }),
      cm.typescriptLanguage.data.of({ autocomplete: cm.ifNotIn(PROSE, completer(host.dataset.names.split(" "))) }),
      cm.syntaxHighlighting(cm.classHighlighter),
      cm.autocompletion({ icons: false }),
      cm.bracketMatching(),
      cm.indentOnInput(),
      cm.linter(check, { delay: 400 }),
      cm.placeholder("return await Namespace.function({ ... });"),
      // Tab is left alone, so that the keyboard is never trapped.
      cm.keymap.of([{ key: "Mod-Enter", run: () => (form.requestSubmit(), true) }, ...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.EditorView.lineWrapping,
      cm.EditorView.contentAttributes.of({ "aria-label": "Script" }),
      cm.EditorView.updateListener.of(({ docChanged, state }) => docChanged && noteEdit(state.doc.toString())),
    ],
  });
  open(draft);
  for (const button of document.querySelectorAll("[data-example]")) button.onclick = () => open(newDraft(button.dataset.example));
  form.addEventListener("submit", () => (lastRun = { code: draft.code }));
}

/** Marks the line at which the answer says that the script failed, for as long as the script is unchanged. */
export async function markFailure(answer) {
  const message = answer.querySelector("pre").textContent.split("\n")[0];
  lastRun.failure = { line: Number(answer.dataset.failedLine), severity: "error", message };
  const { doc } = view.state;
  const diagnostics = await check(view);
  if (doc === view.state.doc) view.dispatch(cm.setDiagnostics(view.state, diagnostics));
}

/** The draft that was open stays, and a button leads back to it. */
function open(chosen) {
  draft = chosen;
  if (view.state.doc.toString() !== draft.code) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: draft.code } });
  noteEdit(draft.code);
  const buttons = drafts().slice(1).map((other) => Object.assign(element("button", "line", other.code.trim().slice(0, 80)), { onclick: () => open(other) }));
  document.getElementById("drafts").replaceChildren(...(buttons.length ? [element("span", "quiet", "Your drafts"), ...buttons] : []));
}

function noteEdit(code) {
  if (code !== draft.code) draft = { ...draft, code, isTyped: true };
  field.value = code;
  keep(draft);
}

async function check({ state: { doc } }) {
  const problems = await problemsOf(doc.toString()).catch((error) => (markStale(error), []));
  const items = problems.map(({ line, severity, message }) => element("li", severity, element("b", "", `Line ${line}`), " ", message));
  if (doc === view.state.doc) document.getElementById("problems")?.replaceChildren(...items);
  const failure = lastRun.code === doc.toString() && !problems.some(({ severity }) => severity === "error") && lastRun.failure;
  return [...problems, ...(failure ? [failure] : [])].map((problem) => placed(doc, problem));
}

async function problemsOf(code) {
  const response = await ask("playground/check", { code });
  if (!response.ok) throw failureIn(await markupOf(response));
  return response.json();
}

function placed(doc, { line, severity, message }) {
  const { from, to, text } = doc.line(Math.min(line, doc.lines));
  return { from: from + text.length - text.trimStart().length, to, severity, message };
}

function completer(names) {
  const members = Map.groupBy(names, (name) => name.split(".")[0]);
  const namespaces = [...members.keys()].map((label) => ({ label }));
  return (context) => {
    const typed = context.matchBefore(/(?<![\w$.])[A-Z][\w$]*(\.[\w$]*)?/);
    if (!typed) return null;
    const [namespace, member] = typed.text.split(".");
    if (member === undefined) return { from: typed.from, options: namespaces };
    const options = members.get(namespace)?.map((name) => ({ label: name.slice(namespace.length + 1) })) ?? [];
    return { from: typed.to - member.length, options, validFor: /^[\w$]*$/ };
  };
}
