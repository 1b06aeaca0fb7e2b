/** Takes the names of ClickHouse's types apart. */

/** Not a regular expression, which overflows the stack on a literal of megabytes. */
export function withoutQuoted(text: string): string {
  let [kept, start, quote] = ['', 0, ''];
  for (let index = 0; index < text.length; index++) {
    const char = text[index];
    if (quote === '') {
      if (char !== "'" && char !== '`') continue;
      kept += text.slice(start, index);
      [start, quote] = [index, char];
    } else if (char === '\\') index++;
    else if (char === quote) [start, quote] = [index + 1, ''];
  }
  return kept + text.slice(start);
}

/** `Map(String, Array(UInt8))` is `Map` with two arguments. */
export function splitType(type: string): { family: string; args: string[] } {
  const open = type.indexOf('(');
  if (open < 0) return { family: type, args: [] };
  const args: string[] = [];
  let [depth, start, quote] = [0, open + 1, ''];
  for (let index = start; index < type.length; index++) {
    const char = type[index];
    if (quote !== '') {
      if (char === '\\') index++;
      else if (char === quote) quote = '';
    } else if (char === "'" || char === '`') quote = char;
    else if (char === '(') depth++;
    else if (depth > 0) depth -= Number(char === ')');
    else if (char === ',' || char === ')') {
      args.push(type.slice(start, index).trim());
      start = index + 1;
    }
  }
  return { family: type.slice(0, open), args: args.filter(Boolean) };
}

/** The type in `name Type`, as in a Tuple, where the name may be missing. */
export const elementType = (element: string) => element.replace(/^(`(?:[^`\\]|\\.)*`|[\w.]+)\s+/s, '');

export function withoutLowCardinality(type: string): string {
  if (!type.includes('LowCardinality(')) return type;
  const { family, args } = splitType(type);
  if (family === 'LowCardinality') return args.join();
  if (!['Array', 'Map', 'Tuple', 'Nested', 'SimpleAggregateFunction'].includes(family)) return type;
  const plain = args.map((element) => {
    const inner = elementType(element);
    return element.slice(0, -inner.length) + withoutLowCardinality(inner);
  });
  return `${family}(${plain.join(', ')})`;
}

/** Only its function knows where a state ends. */
export const holdsStates = (type: string) => /\bAggregateFunction\(/.test(withoutQuoted(type));
