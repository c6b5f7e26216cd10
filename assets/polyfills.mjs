// Writes the modules that the sandbox loads when a script first needs them.
import { mkdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const FOLDER = `${HERE}../sandbox/_vendor/polyfills`;

const BUNDLES = {
  url: `export { default as URL } from "core-js-pure/actual/url";
        export { default as URLSearchParams } from "core-js-pure/actual/url-search-params";`,
  encoding: `export { TextDecoder, TextEncoder } from "@exodus/bytes/encoding-lite.js";`,
  clone: `export { deserialize, serialize } from "@ungap/structured-clone";`,
};

mkdirSync(FOLDER, { recursive: true });
for (const [name, contents] of Object.entries(BUNDLES)) {
  const outfile = `${FOLDER}/${name}.js`;
  const stdin = { contents, resolveDir: HERE };
  buildSync({ stdin, outfile, bundle: true, minify: true, format: "cjs", platform: "neutral" });
}
