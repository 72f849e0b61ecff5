import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/programs.mjs';

export interface Block {
  page: string;
  /** The line of its opening fence. */
  line: number;
  /** The nearest one above it. */
  heading: string | undefined;
  language: string;
  text: string;
}

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const readPage = (page: string) => readFileSync(join(ROOT, page), 'utf8');

export const FENCED = /^[ >]*(```+|~~~+)(.*)\n([\s\S]*?)^[ >]*\1$/gm;

export const BLOCKS: Block[] = PAGES.flatMap((page) => {
  const markdown = readPage(page);
  return Array.from(markdown.matchAll(FENCED), ({ 2: language, 3: text, index }) => ({
    page,
    line: markdown.slice(0, index).split('\n').length,
    heading: markdown
      .slice(0, index)
      .match(/(?<=^##+ ).*/gm)
      ?.at(-1),
    language,
    text,
  }));
});

export const isProgram = ({ language }: Block) => language === 'ts' || language === 'js';

/** `test/hosted` runs these, each against its service's imitation. */
export const isForAService = ({ page, text }: Block) =>
  page === 'docs/connecting.md' && text.includes('process.env.REDIS_PASSWORD');
