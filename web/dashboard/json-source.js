// Takes valid JSON apart without parsing it. Parsing would round numbers, reorder keys and drop repeated ones.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INLINE = 48;
// Indenting multiplies the size of deeply nested data.
const MAX_INDENTED = 4000;

/** Returns the text of an array's items, or of an object's keys and values in turn. @param {string} source */
export function partsOf(source) {
  const parts = [];
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of source.matchAll(TOKEN)) {
    if (token === "{" || token === "[") {
      if (++depth === 1) start = index + 1;
    } else if (token === "}" || token === "]" ? --depth === 0 : depth === 1 && (token === "," || token === ":")) {
      parts.push(source.slice(start, index).trim());
      start = index + 1;
    }
  }
  return parts.filter(Boolean);
}

/** Returns the text of each of an object's values. @param {string} source @returns {Record<string, string>} */
export function fieldsOf(source) {
  const parts = partsOf(source);
  return Object.fromEntries(parts.flatMap((part, i) => (i % 2 ? [[JSON.parse(parts[i - 1]), part]] : [])));
}

/** Changes only the white space between values. @param {string} source */
export function laidOut(source) {
  const tokens = source.match(TOKEN) ?? [];
  const compact = tokens.join("");
  if (compact.length <= MAX_INLINE || compact.length > MAX_INDENTED) return compact;
  let depth = 0;
  const opens = (/** @type {number} */ i) => tokens[i] === "{" || tokens[i] === "[";
  const closes = (/** @type {number} */ i) => tokens[i] === "}" || tokens[i] === "]";
  const newLine = () => `\n${"  ".repeat(depth)}`;
  const pieces = tokens.map((token, i) => {
    if (opens(i) && !closes(i + 1)) return ++depth && token + newLine();
    if (closes(i) && !opens(i - 1)) return depth-- && newLine() + token;
    return token === "," ? token + newLine() : token === ":" ? ": " : token;
  });
  const indented = pieces.join("");
  return indented.length > 2 * MAX_INDENTED ? compact : indented;
}
