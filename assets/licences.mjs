// Gathers the licence of every package that went into a bundle.
import { readFileSync, readdirSync, writeFileSync } from "node:fs";

const PACKAGE = /^(?:.*\/)?node_modules\/(?:@[^/]+\/)?[^/]+/;

export function writeLicences(path, metafile, root) {
  const packages = new Set(Object.keys(metafile.inputs).flatMap((input) => input.match(PACKAGE) ?? []));
  const licences = [...packages].sort().map((folder) => {
    const file = readdirSync(`${root}${folder}`).find((name) => /^licen[cs]e/i.test(name));
    const { license, author } = JSON.parse(readFileSync(`${root}${folder}/package.json`, "utf8"));
    const text = file ? readFileSync(`${root}${folder}/${file}`, "utf8") : `${license}, ${author?.name ?? author}\n`;
    return `${folder.split("node_modules/").at(-1)}\n\n${text}`;
  });
  writeFileSync(path, licences.join("\n\n"));
}
