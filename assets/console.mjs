// Joins the libraries that the console uses into one module each, and gathers their licences. None of our code is built.
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { writeLicences } from "./licences.mjs";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const FOLDER = `${HERE}../codeweir/console/static/_vendor`;

const BUNDLES = {
  codemirror: `
    export { autocompletion, ifNotIn } from "@codemirror/autocomplete";
    export { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
    export { javascript, typescriptLanguage } from "@codemirror/lang-javascript";
    export { bracketMatching, indentOnInput, syntaxHighlighting } from "@codemirror/language";
    export { linter, lintGutter, setDiagnostics } from "@codemirror/lint";
    export { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
    export { classHighlighter, highlightCode } from "@lezer/highlight";`,
  "d3-force": `export { forceCollide, forceLink, forceManyBody, forceRadial, forceSimulation } from "d3-force";`,
  idiomorph: `export { Idiomorph } from "idiomorph";`,
};

for (const [name, contents] of Object.entries(BUNDLES)) {
  const stdin = { contents, resolveDir: HERE };
  const options = { stdin, absWorkingDir: HERE, bundle: true, minify: true, format: "esm", metafile: true };
  const { metafile } = buildSync({ ...options, outfile: `${FOLDER}/${name}.js` });
  writeLicences(`${FOLDER}/${name}.LICENSE.txt`, metafile, HERE);
}
