/** Cuts one of ClickHouse's test scripts into statements, as its client does. */

export interface Step {
  readonly sql: string;
  /** The codes or names in a `{ serverError ... }` comment. With any, the statement must fail. */
  readonly errors: readonly string[];
  /** What the client prints before the result, between `{ echoOn }` and `{ echoOff }`. */
  readonly echo: string;
}

const comment = String.raw`--[^\n]*|#[ !][^\n]*|/\*[^]*?\*/`;
const quoted = ["'", '"', '`'].map((quote) => String.raw`${quote}(?:[^${quote}\\]|\\[^])*${quote}`).join('|');
const heredoc = String.raw`\$(\w*)\$[^]*?\$\1\$`;
const blanks = new RegExp(String.raw`(?:[\s;]|${comment})*`, 'y');
const body = new RegExp(`(?:${comment}|${quoted}|${heredoc}|[^;])*`, 'y');
/** Data in any format but Values runs to the end of its line, whatever it holds. */
const insertWithData = /INSERT\s+INTO\b(?:(?!\bSELECT\b)[^;])*?\bFORMAT\s+(?!Values)\w+\s*[^\n]*/iy;
const lineEnd = /;?[ \t]*(?:--[^\n]*)?/y;

function matchAt(pattern: RegExp, text: string, start: number): string {
  pattern.lastIndex = start;
  return pattern.exec(text)?.[0] ?? '';
}

export function stepsOf(script: string): Step[] {
  const steps: Step[] = [];
  let isEchoing = false;
  for (let at = 0; ; ) {
    const before = matchAt(blanks, script, at);
    const start = at + before.length;
    if (start >= script.length) return steps;
    const sql = matchAt(insertWithData, script, start) || matchAt(body, script, start);
    const whole = before + sql + matchAt(lineEnd, script, start + sql.length);
    at += whole.length;
    for (const [, word] of whole.matchAll(/-- *\{ *echo(\w*) *\}/g)) isEchoing = word !== 'Off';
    const hint = /\{\s*(?:server|client)Error\s+([^}]*)\}/.exec(whole.slice(before.length));
    steps.push({ sql, errors: hint?.[1]?.match(/\w+/g) ?? [], echo: isEchoing ? `${whole.trimStart()}\n` : '' });
  }
}
