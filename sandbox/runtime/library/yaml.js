// YAML 1.2, with merge keys. An integer past 2^53 is a BigInt, as in JSON.
const { asText } = require("library/host");
const { watched } = require("library/parsed");
const { CORE_SCHEMA, DUMP_SCHEMA, dump, intCoreTag, loadAll, mergeTag } = require("polyfills/yaml");

function withLongIntegers(schema) {
  const tag = schema.lookupScalarTag(intCoreTag.tagName);
  return schema.withTags({
    ...tag,
    resolve(source, ...rest) {
      const value = tag.resolve(source, ...rest);
      if (typeof value !== "number" || Number.isSafeInteger(value) || !/^[-+]?(?:0[box])?[\da-f]+$/i.test(source)) {
        return value;
      }
      return BigInt(source.replace(/^[-+]/, "")) * (value < 0 ? -1n : 1n);
    },
    identify: (value) => typeof value === "bigint" || tag.identify(value),
  });
}

const READING = withLongIntegers(CORE_SCHEMA).withTags(mergeTag);
const WRITING = withLongIntegers(DUMP_SCHEMA);

function read(name, source, choose) {
  const text = asText(source, name);
  return watched(name, text.length, () => {
    try {
      return choose(loadAll(text, { schema: READING }));
    } catch (error) {
      if (!error.reason) throw error;
      const place = error.mark ? ` at line ${error.mark.line + 1}, column ${error.mark.column + 1}` : "";
      throw new SyntaxError(`${name}: ${error.reason}${place}.`);
    }
  });
}

function onlyOne(documents) {
  const filled = documents.filter((document) => document !== null);
  if (filled.length > 1) throw new SyntaxError(`This YAML has ${filled.length} documents. YAML.parseAll gives them all.`);
  return filled[0] ?? null;
}

/** A copy with only the kinds of value that YAML's core schema has. */
function plain(value) {
  if (typeof value?.toJSON === "function") return plain(value.toJSON());
  if (typeof value !== "object" || value === null) return value ?? null;
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, plain);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined).map(([key, item]) => [key, plain(item)]));
}

function stringify(value, options) {
  const { indent = 2, lineWidth = -1, sortKeys = false } = options ?? {};
  return dump(plain(value), { schema: WRITING, indent, lineWidth, sortKeys });
}

module.exports = {
  YAML: {
    parse: (source) => read("YAML.parse", source, onlyOne),
    parseAll: (source) => read("YAML.parseAll", source, (documents) => documents),
    stringify,
  },
};
