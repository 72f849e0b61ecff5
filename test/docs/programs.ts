import { createRequire } from 'node:module';
import { join } from 'node:path';
import ts from 'typescript';
import { expect } from 'vitest';
import { ROOT } from '../../scripts/programs.mjs';
import type { Cluster } from '../../src';
import type { Block } from './blocks';

const ENTRY_POINTS = {
  slotwise: 'src/index.ts',
  'slotwise/admin': 'src/admin/index.ts',
  'slotwise/testing': 'src/testing/index.ts',
  'slotwise/ioredis': 'src/adapters/ioredis/index.ts',
  'slotwise/keyv': 'src/adapters/keyv.ts',
  'slotwise/connect-redis': 'src/adapters/connect-redis.ts',
};

/** All that a block may use without declaring it. */
const PRELUDE = "declare const redis: import('slotwise').Cluster;";

/** The blocks' type errors under `strict`, each as `page:line: message`. */
export function typeErrors(blocks: Block[]): string[] {
  const fileOf = ({ page, line }: Block) => join(ROOT, `${page}.${line}.mts`);
  const prelude = join(ROOT, 'prelude.d.ts');
  const sources = new Map([
    [prelude, PRELUDE],
    ...blocks.map((block) => [fileOf(block), block.text] as const),
  ]);
  const { options } = ts.convertCompilerOptionsFromJson(
    {
      strict: true,
      target: 'ES2022',
      lib: ['ES2023', 'ESNext.Disposable'],
      module: 'Preserve',
      types: ['node'],
      baseUrl: '.',
      paths: Object.fromEntries(Object.entries(ENTRY_POINTS).map(([name, file]) => [name, [file]])),
    },
    ROOT,
  );
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => sources.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...sources.keys()], options, host);
  return blocks.flatMap((block) => {
    const file = program.getSourceFile(fileOf(block));
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
      ({ start, messageText }) =>
        `${block.page}:${block.line + 1 + file.getLineAndCharacterOfPosition(start).line}: ${ts.flattenDiagnosticMessageText(messageText, ' ')}`,
    );
  });
}

const require = createRequire(import.meta.url);
const ownModules = new Map(
  await Promise.all(
    Object.entries(ENTRY_POINTS).map(async ([name, file]) => [name, await import(join(ROOT, file))] as const),
  ),
);

/** An expression whose comment begins with a literal, as in `await redis.get('n'); // '2'`. */
const SHOWN_RESULT = /^(?!const )(\w.*); +\/\/ ('[^']*'|\d+|true|false|null|\[.*\])(?:[,:] .*)?$/gm;
const AsyncFunction = (async () => {}).constructor;
const QUIET = { log() {}, warn() {} };

/** Runs a block, and checks the results that its comments show. */
export async function runProgram(text: string, redis?: Cluster): Promise<void> {
  const { outputText } = ts.transpileModule(text.replace(SHOWN_RESULT, 'expect($1).toEqual($2);'), {
    compilerOptions: {
      module: ts.ModuleKind.CommonJS,
      target: ts.ScriptTarget.ES2022,
      esModuleInterop: true,
    },
  });
  const load = (name: string) => ownModules.get(name) ?? require(name);
  const scope = { redis, expect, console: QUIET, exports: {}, require: load };
  // The braces let a block declare a `redis` of its own.
  await AsyncFunction(...Object.keys(scope), `'use strict'; {${outputText}}`)(...Object.values(scope));
}
