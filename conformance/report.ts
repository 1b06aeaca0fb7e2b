/** Prints each failure as it comes, and the count at the end. */

const shownCharactersMax = 400;
const contextCharacters = 40;

export const brief = (text: string) => text.trim().replace(/\s+/g, ' ').slice(0, shownCharactersMax);

/** The index of the first line on which two results differ, and both versions of it. */
export function firstDifference(actual: string, expected: string): { line: number; text: string } | undefined {
  if (actual === expected) return undefined;
  const [ours, theirs] = [actual.split('\n'), expected.split('\n')];
  const line = [...ours, undefined].findIndex((text, index) => text !== theirs[index]);
  const column = [...(ours[line] ?? '')].findIndex((char, index) => char !== theirs[line]?.[index]);
  const start = Math.max(0, (column < 0 ? (ours[line]?.length ?? 0) : column) - contextCharacters);
  const show = (text?: string) =>
    text === undefined
      ? 'nothing'
      : JSON.stringify((start > 0 ? '...' : '') + text.slice(start, start + 3 * contextCharacters));
  return { line, text: `line ${line + 1} is ${show(ours[line])}, not ${show(theirs[line])}` };
}

export function assertSame(actual: string, expected: string, prefix = ''): void {
  const difference = firstDifference(actual, expected);
  if (difference) throw new Error(prefix + difference.text);
}

export class Report {
  #passed = 0;
  #failed = 0;

  /** A check fails by throwing. Its message is a byte string. */
  async check(name: string, work: () => Promise<void>): Promise<void> {
    try {
      await work();
      this.#passed++;
    } catch (error) {
      this.#failed++;
      console.log(`FAIL ${name}: ${Buffer.from((error as Error).message, 'latin1')}`);
    }
  }

  finish(): void {
    console.log(`${this.#passed} of ${this.#passed + this.#failed} passed.`);
    if (this.#failed > 0 || this.#passed === 0) process.exitCode = 1;
  }
}
