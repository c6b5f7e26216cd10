// Writes the modules that the sandbox loads when a script first needs them.
import { mkdirSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { writeLicences } from "./licences.mjs";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const FOLDER = `${HERE}../sandbox/_vendor/polyfills`;

const BUNDLES = {
  url: `export { default as URL } from "core-js-pure/actual/url";
        export { default as URLSearchParams } from "core-js-pure/actual/url-search-params";`,
  encoding: `export { TextDecoder, TextEncoder } from "@exodus/bytes/encoding-lite.js";`,
  clone: `export { deserialize, serialize } from "@ungap/structured-clone";`,
  buffer: `export { Buffer } from "buffer/index.js";`,
  dom: `export { DOMParser, Element } from "linkedom";`,
  path: `export { default as path } from "path-browserify";`,
  yaml: `export { CORE_SCHEMA, DUMP_SCHEMA, dump, intCoreTag, loadAll, mergeTag } from "js-yaml";`,
};
const OPTIONS = {
  absWorkingDir: HERE,
  bundle: true,
  minify: true,
  format: "cjs",
  platform: "neutral",
  mainFields: ["module", "main"],
  metafile: true,
  // A script has no working folder, so `path.resolve` starts from the root.
  define: { "process.cwd": "rootFolder" },
};

// What is here is part of the runtime's identity, so an earlier build must leave nothing behind.
rmSync(FOLDER, { recursive: true, force: true });
mkdirSync(FOLDER, { recursive: true });
for (const [name, contents] of Object.entries(BUNDLES)) {
  const outfile = `${FOLDER}/${name}.js`;
  const stdin = { contents, resolveDir: HERE };
  const banner = { js: name === "path" ? 'const rootFolder = () => "/";' : "" };
  const { metafile } = buildSync({ ...OPTIONS, stdin, outfile, banner });
  writeLicences(`${FOLDER}/${name}.LICENSE.txt`, metafile, HERE);
}
