// The packages that src imports are built into dist. This is what that takes.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import type { Plugin } from 'esbuild';

/** An ES module has no `require`, so a CommonJS package's `require('events')` must become an import. */
export const importBuiltins: Plugin = {
  name: 'import-builtins',
  setup(build) {
    build.onResolve({ filter: /^\w/ }, ({ kind, path }) =>
      kind === 'require-call' && isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    build.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `import builtin from '${path}'; module.exports = builtin;`,
    }));
  },
};

/** Writes the licence of every package that went into the build. */
export const keepLicences: Plugin = {
  name: 'keep-licences',
  setup(build) {
    build.initialOptions.metafile = true;
    build.onEnd(({ metafile }) => {
      const inputs = Object.keys(metafile?.inputs ?? {});
      const folders = new Set(
        inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
      );
      const { outdir = 'dist' } = build.initialOptions;
      mkdirSync(outdir, { recursive: true });
      writeFileSync(join(outdir, 'THIRD-PARTY-LICENSES.txt'), [...folders].sort().map(noticeOf).join('\n\n'));
    });
  },
};

function noticeOf(folder: string): string {
  const read = (file: string): string => readFileSync(join(folder, file), 'utf8');
  const { name, version, license } = JSON.parse(read('package.json'));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  const terms = file
    ? read(file)
    : /^#+ Licen[cs]e\s+([\s\S]+?)(?=^#|(?![\s\S]))/m.exec(read('README.md'))?.[1];
  if (!terms) throw new Error(`${name} is built into dist, but the text of its licence was not found.`);
  return `==== ${name} ${version} (${license}) ====\n\n${terms.trim()}\n`;
}
