const MAX_DEPTH = 200;
const TOKENS = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[[\]{}]|[-\d][-+.\deE]*/g;

/** `JSON.parse`, which also refuses a repeated key, a number that overflows, and deep nesting. */
export function parseStrictly(text: string): unknown {
  const value: unknown = JSON.parse(text);
  // The text is valid JSON by now, so its tokens need no grammar.
  const scopes: Set<string>[] = [];
  for (const [token, string, colon] of text.matchAll(TOKENS)) {
    if (token === "{" || token === "[") {
      if (scopes.push(new Set()) > MAX_DEPTH) throw new Error(`nested over ${MAX_DEPTH} deep`);
    } else if (token === "}" || token === "]") {
      scopes.pop();
    } else if (string === undefined) {
      if (!Number.isFinite(Number(token))) throw new Error(`${token} is too large a number`);
    } else if (colon !== undefined) {
      const key: string = JSON.parse(string);
      if (scopes.at(-1)?.has(key)) throw new Error(`the key ${string} is repeated`);
      scopes.at(-1)?.add(key);
    }
  }
  return value;
}
