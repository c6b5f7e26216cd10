// The playground's editor, which shows the checker's findings at their lines.
import * as cm from "./_vendor/codemirror.js";
import { ask, element } from "./server.js";

let draft;
let view;

export function edit(host) {
  const form = host.closest("form");
  const field = form.elements.code;
  if (!("given" in field.dataset)) field.value = draft ?? field.value;
  // In a shadow root the library's styles are constructed sheets, which the content security policy allows.
  const root = host.attachShadow({ mode: "open" });
  root.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: "assets/code.css" }));
  view?.destroy();
  view = new cm.EditorView({
    doc: field.value,
    root,
    parent: root,
    extensions: [
      cm.lintGutter(),
      cm.lineNumbers(),
      cm.history(),
      cm.javascript({ typescript: true }),
      cm.typescriptLanguage.data.of({ autocomplete: completer(host.dataset.names.split(" ")) }),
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
      cm.EditorView.updateListener.of(({ docChanged, state }) => docChanged && (field.value = draft = state.doc.toString())),
    ],
  });
  for (const button of document.querySelectorAll("[data-example]")) {
    button.onclick = () => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: button.dataset.example } });
  }
  document.getElementById("answer")?.addEventListener("answered", ({ target }) => {
    const line = Number(target.querySelector("[data-failed-line]")?.dataset.failedLine);
    const problem = { line, severity: "error", message: target.querySelector("pre").textContent.split("\n")[0] };
    if (line) view.dispatch(cm.setDiagnostics(view.state, [placed(view.state.doc, problem)]));
  });
}

async function check({ state: { doc } }) {
  const response = await ask("playground/check", { code: doc.toString() });
  const problems = response.ok ? await response.json() : [];
  const items = problems.map(({ line, severity, message }) => element("li", severity, element("b", "", `Line ${line}`), " ", message));
  if (doc === view.state.doc) document.getElementById("problems")?.replaceChildren(...items);
  return problems.map((problem) => placed(doc, problem));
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
