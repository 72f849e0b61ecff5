export const whole = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });

const threeDigits = new Intl.NumberFormat('en-US', {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

/** A figure that was not taken is `undefined` or `NaN`, and `null` once it has been through JSON. */
const orDash =
  (format: (value: number) => string) =>
  (value: number | undefined): string =>
    Number.isFinite(value) ? format(value as number) : '-';

export const micros = orDash(threeDigits.format);
export const rate = orDash((value) => (value < 100 ? threeDigits : whole).format(value));
export const times = orDash((value) => value.toFixed(2));
export const percent = orDash((share) => `${whole.format(share * 100)}%`);

/** A table's cells, by their column's title. */
export type Row = Record<string, string>;

/** Columns that are empty in every row are left out. */
export function tableOf(rows: Row[]): string {
  if (rows.length === 0) return '';
  const header = [...new Set(rows.flatMap(Object.keys))].filter((title) =>
    rows.some((row) => (row[title] ?? '-') !== '-'),
  );
  return table(
    header,
    rows.map((row) => header.map((title) => row[title] ?? '-')),
  );
}

/** A Markdown table, padded to read well in a terminal: the first column to the left, the rest to the right. */
export function table(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const rule = widths.map((width, column) => (column === 0 ? '' : ':').padStart(width, '-'));
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[0] ?? 0) : cell.padStart(widths[column] ?? 0);
  return [header, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}
