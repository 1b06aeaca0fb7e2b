/** Speed-ups on a logarithmic axis: a dot for each query, and a bar to their geometric mean. */
import { geometricMean } from '../measure.ts';
import type { PeerName } from '../peers.ts';
import { ratio } from './report.ts';

export interface ChartRow {
  readonly title: string;
  readonly speedUps: Readonly<Record<PeerName, readonly number[]>>;
}

const colours = { ClickHouse: '#b45309', DuckDB: '#1d4ed8' };
const size = { width: 860, left: 270, right: 30, top: 56, bottom: 52, lane: 20, gap: 16 };

const tag = (name: string, attributes: Record<string, string | number>, content = '') => {
  const shown = Object.entries(attributes).map(
    ([key, value]) => `${key}="${typeof value === 'number' ? +value.toFixed(1) : value}"`,
  );
  return `<${name} ${shown.join(' ')}${content ? `>${content}</${name}>` : '/>'}`;
};

export function drawChart(rows: readonly ChartRow[]): string {
  const powers = [0, ...rows.flatMap(({ speedUps }) => Object.values(speedUps).flat().map(Math.log2))];
  const [low, high] = [Math.floor(Math.min(-1, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const xOf = (value: number) =>
    size.left + ((size.width - size.left - size.right) * (Math.log2(value) - low)) / (high - low);
  const rowHeight = 2 * size.lane + size.gap;
  const floor = size.top + rows.length * rowHeight;
  const height = floor + size.bottom;

  const grid = Array.from({ length: high - low + 1 }, (_, step) => 2 ** (low + step)).flatMap((value) => [
    tag('line', {
      x1: xOf(value),
      x2: xOf(value),
      y1: size.top - 8,
      y2: floor,
      stroke: value === 1 ? '#111' : '#e5e7eb',
    }),
    tag('text', { x: xOf(value), y: floor + 16, 'text-anchor': 'middle' }, value < 1 ? `1/${1 / value}` : `${value}x`),
  ]);
  const lanes = rows.flatMap(({ title, speedUps }, row) => [
    tag('text', { x: 16, y: size.top + row * rowHeight + size.lane + 4 }, title),
    ...Object.entries(colours).flatMap(([peer, fill], lane) => {
      const values = speedUps[peer as PeerName];
      const [mean, y] = [geometricMean(values), size.top + row * rowHeight + (lane + 0.5) * size.lane];
      const [from, to] = [Math.min(xOf(1), xOf(mean)), Math.max(xOf(1), xOf(mean))];
      return [
        tag('text', { x: size.left - 14, y: y + 4, fill, 'font-weight': 'bold', 'text-anchor': 'end' }, ratio(mean)),
        tag('rect', { x: from, y: y - 8, width: to - from, height: 16, fill, opacity: '0.25' }),
        ...values.map((value) => tag('circle', { cx: xOf(value), cy: y, r: 3, fill, opacity: '0.7' })),
      ];
    }),
  ]);
  const peers = Object.entries(colours).map(([peer, fill]) => tag('tspan', { fill }, `embedded ${peer}`));
  const parts = [
    tag('rect', { width: size.width, height, fill: '#fff' }),
    tag(
      'text',
      { x: 16, y: 28, 'font-size': 15, 'font-weight': 'bold' },
      `Speed of Cubehouse against ${peers.join(' and ')}, each in its best set-up`,
    ),
    ...grid,
    ...lanes,
    tag(
      'text',
      { x: 16, y: height - 14, fill: '#555' },
      'A dot is a warm query, and a bar ends at their geometric mean. Left of 1x, Cubehouse is slower.',
    ),
  ];
  const frame = {
    xmlns: 'http://www.w3.org/2000/svg',
    viewBox: `0 0 ${size.width} ${height}`,
    'font-family': 'sans-serif',
    'font-size': 12,
  };
  return `${tag('svg', frame, `\n<title>Speed-ups over ClickHouse and DuckDB</title>\n${parts.join('\n')}\n`)}\n`;
}
