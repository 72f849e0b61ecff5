import { createInterface } from 'node:readline';
import util from 'node:util';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'blue' | 'magenta' | 'cyan';

const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** Spells out whatever a terminal might act on, in a form that JSON reads back. */
export function printable(text: string): string {
  const spell = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNPRINTABLE, (character) => character.split('').map(spell).join(''));
}

export type StyledText = string | readonly [style: Style, text: string];

/** All output passes through here, so no text from a server reaches a terminal unescaped. */
function printLine(stream: NodeJS.WriteStream, ...spans: StyledText[]): void {
  // Node has styleText from 20.12 on.
  const isStyled = stream.isTTY && stream.hasColors() && util.styleText !== undefined;
  const render = (span: StyledText): string => {
    if (typeof span === 'string') return printable(span);
    return isStyled
      ? util.styleText(span[0], printable(span[1]), { validateStream: false })
      : printable(span[1]);
  };
  stream.write(`${spans.map(render).join('')}\n`);
}

export const say = (...spans: StyledText[]): void => printLine(process.stdout, ...spans);
export const warn = (...spans: StyledText[]): void => printLine(process.stderr, ...spans);

/** Keys are written as text, and as base64 too where text would lose bytes. */
export function sayJson(value: unknown): void {
  function keysAsText(this: Record<string, unknown>, name: string, item: unknown): unknown {
    const bytes = this[name];
    if (!Buffer.isBuffer(bytes)) return item;
    return Buffer.from(String(bytes)).equals(bytes) ? String(bytes) : { base64: bytes.toString('base64') };
  }
  for (const line of JSON.stringify(value, keysAsText, 2).split('\n')) say(line);
}

export function sayTable(header: string[], rows: StyledText[][]): void {
  const textOf = (span: StyledText | undefined): string =>
    printable(typeof span === 'string' ? span : (span?.[1] ?? ''));
  const all = [header.map((title): StyledText => ['bold', title]), ...rows];
  const widths = header.map((_, i) => Math.max(...all.map((row) => textOf(row[i]).length)));
  for (const row of all) {
    const last = row.findLastIndex(textOf);
    const gapAfter = (i: number): string => ' '.repeat((widths[i] as number) + 2 - textOf(row[i]).length);
    say(...row.flatMap((cell, i) => (i < last ? [cell, gapAfter(i)] : [cell])));
  }
}

/** Ctrl-C and the end of input count as no. */
export function confirm(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    lines.on('close', () => resolve(false));
    lines.question(`${question} [y/N] `, (answer) => {
      resolve(/^y(es)?$/i.test(answer.trim()));
      lines.close();
    });
  });
}
