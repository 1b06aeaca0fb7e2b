import { type Call, call, type Expr, integerLiteral, mapChildren } from '#sql';

export function isClockCall(expr: Expr): expr is Call {
  return expr.kind === 'call' && /^(now|now64|today|yesterday)$/i.test(expr.name);
}

const bareClockNames = /^(now|today|curdate|current_date|current_timestamp|localtime|localtimestamp)$/i;
const otherClockNames = /^(now64|yesterday|UTC_?timestamp)$/i;

/** Under any spelling. Some need no brackets, unless a column or an alias has taken the name. */
export function mayReadClock(expr: Expr): boolean {
  if (expr.kind === 'identifier') return bareClockNames.test(expr.path.join('.'));
  return expr.kind === 'call' && (bareClockNames.test(expr.name) || otherClockNames.test(expr.name));
}

/** Replaces a reading of the clock by a constant of the same type, so that every worker sees one time. */
export function atTime(expr: Expr, nowMs: number): Expr {
  if (!isClockCall(expr)) return expr;
  const now = (...zone: readonly Expr[]) => call('toDateTime', integerLiteral(Math.floor(nowMs / 1000)), ...zone);
  switch (expr.name.toLowerCase()) {
    case 'now':
      return now(...expr.args);
    case 'today':
      return call('toDate', now());
    case 'yesterday':
      return call('minus', call('toDate', now()), integerLiteral(1));
    default: {
      const [scale = integerLiteral(3), ...zone] = expr.args;
      return call(
        'toDateTime64',
        call('fromUnixTimestamp64Milli', call('toInt64', integerLiteral(nowMs))),
        scale,
        ...zone,
      );
    }
  }
}

export function atTimeThroughout(expr: Expr, nowMs: number): Expr {
  if (expr.kind === 'literal') return expr;
  return atTime(
    mapChildren(expr, (child) => atTimeThroughout(child, nowMs)),
    nowMs,
  );
}
