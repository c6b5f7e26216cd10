// Splits a text at a pattern's matches. QuickJS tries the pattern anew at each character, through the steps of the
// standard; one search for each match is several times as fast.

/** Where the character after the one at `index` begins. */
const after = (text, index, isUnicode) => index + (isUnicode && text.codePointAt(index) > 0xffff ? 2 : 1);

function split(given, limit) {
  const text = `${given}`;
  const { flags } = this;
  const finder = new this.constructor(this, `${flags && flags.replace(/[gy]/g, "")}g`);
  const most = limit === undefined ? Infinity : limit >>> 0;
  if (!text) return most && !finder.test(text) ? [text] : [];
  const pieces = [];
  let from = 0;
  for (let match; pieces.length < most && (match = finder.exec(text)) && match.index < text.length; ) {
    const end = finder.lastIndex;
    if (end === from) {
      finder.lastIndex = after(text, end, finder.unicode || finder.unicodeSets);
      continue;
    }
    pieces.push(text.slice(from, match.index));
    for (let group = 1; group < match.length; group++) pieces.push(match[group]);
    from = end;
  }
  pieces.push(text.slice(from));
  if (pieces.length > most) pieces.length = most;
  return pieces;
}

module.exports = { split };
