/** Some formats write into a result how it was computed. */

/** These tell of progress or time where it cannot be found again. `Null` asks for the work, and not for the result. */
const unkeptFormats = /^(Null|Template|\w+WithProgress)$/;
const withStatistics = /^(JSON(Compact)?(Strings)?|JSONColumnsWithMetadata|XML)$/;
/** It starts a line, which no value in these formats can. */
const statistics =
  /\n\t("statistics":\n\t\{[^{}]*\}\n\}|<statistics>(?:\s*<\w+>[^<]*<\/\w+>)*\s*<\/statistics>\n<\/result>)\n$/;
const tailBytes = 512;

export const canKeepFormat = (format: string) => !unkeptFormats.test(format);

/** A copy that says that nothing was read. It also shares its memory with nothing else. */
export function keptBody(body: Uint8Array, format: string): Uint8Array {
  if (!withStatistics.test(format)) return new Uint8Array(body);
  const start = Math.max(0, body.length - tailBytes);
  const tail = Buffer.from(body.buffer, body.byteOffset + start, body.length - start)
    .toString('latin1')
    .replace(statistics, (figures) => figures.replace(/\d[\d.e+-]*/g, '0'));
  const kept = Buffer.allocUnsafeSlow(start + tail.length);
  kept.set(body.subarray(0, start));
  kept.write(tail, start, 'latin1');
  return kept;
}
