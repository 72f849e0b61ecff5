import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../../scripts/programs.mjs';
import { BLOCKS, FENCED, isProgram, PAGES, readPage } from './blocks';
import { typeErrors } from './programs';

const proseOf = (page: string) => readPage(page).replace(FENCED, '');

const anchorsOf = (page: string) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page: string) =>
  Array.from(proseOf(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g), ([, path, anchor]) => ({
    page,
    target: path ? posix.join(page, '..', path) : page,
    anchor,
  }));

test('every block says whether it is a program, shell lines or mere text', () => {
  expect(BLOCKS.filter(isProgram).length).toBeGreaterThan(20);
  expect(BLOCKS.filter(({ language }) => !['ts', 'js', 'sh', 'text'].includes(language))).toEqual([]);
});

test('every program compiles', () => {
  const wrong = { page: 'wrong.md', line: 1, language: 'ts', text: "await redis.expire('key');\n" };
  expect(typeErrors([...BLOCKS.filter(isProgram), wrong])).toEqual([expect.stringMatching(/^wrong.md:2: /)]);
});

test('every link leads to a file, and to a heading that it has', () => {
  const broken = PAGES.flatMap(linksOf).filter(
    ({ target, anchor }) =>
      !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test('the README leads to every page', () => {
  expect(['README.md', ...linksOf('README.md').map(({ target }) => target)]).toEqual(
    expect.arrayContaining(PAGES),
  );
});
