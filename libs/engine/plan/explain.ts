import { printExpr, quoteString } from '#sql';
import { aggregateText } from './aggregates.ts';
import type { Plan, Term } from './plan.ts';

function termText(term: Term): string {
  switch (term.kind) {
    case 'input':
      return term.sql;
    case 'lookup':
      return `lookup[${term.sql}]`;
    case 'constant':
      return typeof term.value === 'string' ? quoteString(term.value) : String(term.value ?? 'NULL');
    case 'call':
      return `${term.name}(${term.args.map(termText).join(', ')})`;
    case 'parameter':
      return '?';
    case 'field':
      return `#${term.index}`;
  }
}

/** A plan's steps in the order in which they run. */
export function explainPlan({ filter, scan, finish }: Plan): string[] {
  const step = (label: string, items: readonly string[]) => (items.length > 0 ? [`${label}: ${items.join(', ')}`] : []);
  const direction = ({ descending }: { descending: boolean }) => (descending ? ' DESC' : '');
  const { having, orderBy } = finish.sql;
  return [
    ...step('Filter', filter ? [termText(filter)] : []),
    ...(scan.kind === 'groups'
      ? [
          ...step('Group by', scan.keys.map(termText)),
          ...step(
            'Aggregate',
            scan.aggregates.map((it) => aggregateText(it, termText)),
          ),
        ]
      : [
          `${scan.isWhole ? 'All rows, if few' : `First ${scan.count} rows`}${scan.order.length > 0 ? ' by: ' : ''}` +
            scan.order.map((key) => termText(key.term) + direction(key)).join(', '),
          ...(scan.fields.length > 0 ? [] : ['The kernel reads the columns of those rows']),
        ]),
    ...step('Having', having ? [printExpr(having)] : []),
    ...step(
      'Order by',
      orderBy.map((item) => printExpr(item.expr) + direction(item)),
    ),
    ...(finish.selection && finish.columns ? [] : ['The kernel finishes the result']),
  ];
}
