// A script's `require`. The checker turns `import` into calls of it.
const LOADERS = {
  __proto__: null,
  buffer: () => ({ Buffer: require("library/buffer").Buffer, atob, btoa }),
  crypto: () => require("library/crypto").crypto,
  path() {
    const { _makeLong, win32, ...path } = require("polyfills/path").path;
    return Object.assign(path, { posix: path });
  },
  zlib: () => require("library/zlib").zlib,
};
const loaded = { __proto__: null };

function load(specifier) {
  const name = `${specifier}`.replace(/^node:/, "").replace(/^path\/posix$/, "path");
  if (!LOADERS[name]) {
    const message = `Cannot find module '${specifier}'. A script has node:buffer, node:crypto, node:path and node:zlib.`;
    throw Object.assign(new Error(message), { code: "MODULE_NOT_FOUND" });
  }
  if (!loaded[name]) {
    loaded[name] = LOADERS[name]();
    Object.defineProperty(loaded[name], "default", { value: loaded[name] });
  }
  return loaded[name];
}

load.import = async (specifier) => load(specifier);

module.exports = { require: load };
