// The headline ratios as an SVG bar chart.
import { lead, type Result } from '../figures';
import { titleOf } from '../workloads';

/** The chart has no background, so its colours are ones that show on white and on black. */
const INK = '#768390';
const BAR = '#2f81f7';

const WIDTH = 760;
const [LEFT, RIGHT, TOP, BOTTOM] = [330, 50, 58, 28];
const [ROW, THICKNESS] = [30, 18];
const HEADING = "slotwise's throughput over the best peer's";
const NOTE = 'The fastest of ioredis, node-redis and GLIDE on each workload, over loopback';

const text = (x: number, y: number, content: string, attributes = ''): string =>
  `<text x="${x}" y="${y}"${attributes && ` ${attributes}`}>${content}</text>`;

export function drawChart(results: Result[]): string {
  const bars = results
    .map((result) => ({ title: titleOf(result.workload), ratio: lead(result) ?? 0 }))
    .sort((a, b) => b.ratio - a.ratio);
  const longest = Math.max(1, ...bars.map(({ ratio }) => ratio));
  const xOf = (ratio: number): number => Math.round(LEFT + (ratio / longest) * (WIDTH - LEFT - RIGHT));
  const end = TOP + bars.length * ROW;
  const height = end + BOTTOM;

  const shapes = [
    `<title>${HEADING}</title>`,
    text(0, 18, HEADING, 'font-size="16" font-weight="600"'),
    text(0, 38, NOTE, 'font-size="13"'),
    ...bars.flatMap(({ title, ratio }, row) => {
      const top = TOP + row * ROW + (ROW - THICKNESS) / 2;
      const baseline = top + THICKNESS - 4;
      return [
        text(LEFT - 10, baseline, title, 'text-anchor="end"'),
        `<rect x="${LEFT}" y="${top}" width="${xOf(ratio) - LEFT}" height="${THICKNESS}" rx="2" fill="${BAR}"/>`,
        text(xOf(Math.max(1, ratio)) + 6, baseline, `${ratio.toFixed(1)}×`, 'font-weight="600"'),
      ];
    }),
    `<path d="M${xOf(1)} ${TOP - 2}V${end + 4}" stroke="#d4760a" stroke-width="2"/>`,
    text(xOf(1), end + 20, '1×: the best peer', 'text-anchor="middle" font-size="13"'),
  ];
  const size = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`;
  const style = `font-family="Helvetica, Arial, sans-serif" font-size="14" fill="${INK}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size} ${style}>\n  ${shapes.join('\n  ')}\n</svg>\n`;
}
