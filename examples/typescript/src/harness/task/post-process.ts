const FENCE = /^```.*(?:\r?\n|$)/m;
const CLOSING_FENCE = /^```/m;

function codeBlock(text: string): string {
  const fence = FENCE.exec(text);
  if (fence === null) return text;
  const rest = text.slice(fence.index + fence[0].length);
  const end = rest.search(CLOSING_FENCE);
  if (end >= 0) return rest.slice(0, end);
  return rest.trim() === "" ? text.slice(0, fence.index) : rest;
}

export const POST_PROCESSORS = {
  none: (text) => text,
  strip_whitespace: (text) => text.trim(),
  lower: (text) => text.toLowerCase(),
  extract_first_line: (text) => text.trimStart().split("\n", 1).join("").trimEnd(),
  extract_letter: (text) => /(?<![A-Za-z0-9])[A-E](?![A-Za-z0-9])/.exec(text)?.[0] ?? "",
  extract_code_block: codeBlock,
} satisfies Record<string, (generation: string) => string>;

export type PostProcess = keyof typeof POST_PROCESSORS;
