// What a parser gives is watched like a tool's result, so that a misspelt column gets its note.
const watch = require("watch");

function watched(name, size, parse) {
  return watch.receiving(size, () => {
    const value = parse();
    return typeof value === "object" && value !== null ? watch.noteResult(value, { name }) : value;
  });
}

module.exports = { watched };
