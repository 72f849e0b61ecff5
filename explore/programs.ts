import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';

export interface Programs extends AsyncDisposable {
  /** What a client's process runs. */
  readonly main: string;
  /** The URL of the module under test. */
  readonly build: string;
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/**
 * Compiles once for all runs, so that processes start quickly and later edits do not reach them. The module
 * under test is `src`, or else the build in the `dist` of `checkout`.
 */
export async function compile(checkout?: string): Promise<Programs> {
  const outdir = await mkdtemp(join(tmpdir(), 'slotwise-explore-'));
  await build({
    entryPoints: { main: here('client/main.ts'), slotwise: here('../src/index.ts') },
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    banner: { js: "const require = (await import('node:module')).createRequire(import.meta.url);" },
  });
  const { href } = pathToFileURL(
    checkout ? resolve(checkout, 'dist/index.js') : join(outdir, 'slotwise.mjs'),
  );
  return {
    main: join(outdir, 'main.mjs'),
    build: href,
    [Symbol.asyncDispose]: () => rm(outdir, { recursive: true }),
  };
}
