import { copyFileSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import { beforeAll, describe, expect, test } from 'vitest';
import { packageProgram, ROOT } from '../../scripts/programs.mjs';
import { condaNode } from '../../scripts/servers.mjs';
import type { TestCluster } from '../../src/testing';
import { shareCluster } from '../support/real-cluster';
import { asTested, ENTRY_POINTS, manifest, newProject, run, scratchFolder } from './project';

const { folder, install } = newProject();
const bundles = scratchFolder();
const tarball = join(bundles, `slotwise-${manifest.version}.tgz`);
const installed = join(folder, 'node_modules', 'slotwise');

const PUBLIC_CLASSES = {
  index: ['Cluster', 'View', 'Batch', 'Watched', 'SlotwiseError', 'BatchError'],
  admin: ['Admin'],
  testing: ['TestCluster'],
  ioredis: ['Cluster', 'Node', 'Pipeline', 'ReplyError'],
  keyv: ['KeyvRedis'],
  'connect-redis': ['RedisStore'],
};

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});

beforeAll(async () => {
  await run(ROOT, 'npm', 'pack', '--pack-destination', bundles);
  await install(tarball);
});

const filesIn = (top) =>
  readdirSync(top, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

function nodeOf(major) {
  if (process.versions.node.startsWith(`${major}.`)) return process.execPath;
  return (
    condaNode(major) ?? expect.fail(`Node ${major} comes from conda-forge, by way of micromamba or conda.`)
  );
}

function compile(name, module, moduleResolution, extensions, ...flags) {
  const files = extensions.map((extension) => `${name}.copy.${extension}`);
  for (const file of files) copyFileSync(join(folder, `${name}.ts`), join(folder, file));
  const options = [
    '--module',
    module,
    '--moduleResolution',
    moduleResolution,
    '--target',
    'es2022',
    ...flags,
  ];
  return run(folder, packageProgram('tsc'), '--noEmit', '--strict', '--lib', 'es2022', ...options, ...files);
}

const declaredIn = (code) =>
  Array.from(
    code.matchAll(/^(?:export )?(?:async )?(?:function|class) (\w+)|^var (\w+) = class\b/gm),
    ([, name, className]) => name ?? className,
  );

/** A part is known by the functions and classes that no other file of the source declares. */
function optionalPartsIn(code) {
  const fileOf = new Map();
  for (const file of filesIn(join(ROOT, 'src')))
    for (const name of declaredIn(readFileSync(file, 'utf8')))
      fileOf.set(name, fileOf.has(name) ? '' : relative(join(ROOT, 'src'), file));
  const parts = declaredIn(code).flatMap(
    (name) =>
      fileOf.get(name)?.match(/^(?:admin|cli\b|testing|adapters\/(?:ioredis|keyv|connect-redis))/) ?? [],
  );
  return [...new Set(parts)].sort();
}

const bundle = (options) => build({ absWorkingDir: folder, bundle: true, platform: 'node', ...options });

describe('with nothing else installed', () => {
  test('the install is under 2 MB', () => {
    const sizes = filesIn(join(folder, 'node_modules')).map((file) => statSync(file).size);
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(2_000_000);
  });

  test('no file names the folder in which it was built', () => {
    const leaks = filesIn(installed).filter((file) => readFileSync(file, 'utf8').includes(ROOT));
    expect(leaks).toEqual([]);
  });

  test('each package that is built in has its licence', () => {
    const source = filesIn(join(ROOT, 'src')).map((file) => readFileSync(file, 'utf8'));
    const names = new Set(source.join('\n').match(/(?<= from ')(?:@[\w-]+\/)?[\w-]+(?=(?:\/\S*)?';$)/gm));
    for (const name of [manifest.name, ...Object.keys(manifest.peerDependencies)]) names.delete(name);
    // A set visits what is added to it on the way.
    for (const name of names) {
      const { dependencies = {} } = JSON.parse(
        readFileSync(join(ROOT, 'node_modules', name, 'package.json'), 'utf8'),
      );
      for (const dependency of Object.keys(dependencies)) names.add(dependency);
    }
    const notices = readFileSync(join(installed, 'dist', 'THIRD-PARTY-LICENSES.txt'), 'utf8');
    expect(names).toContain('redis-parser');
    expect(new Set(notices.match(/(?<=^==== )\S+/gm))).toEqual(names);
  });

  test('the dependencies are the packages that are built in, at the same versions', () => {
    const read = (...path) => readFileSync(join(installed, ...path), 'utf8');
    const notices = read('dist', 'THIRD-PARTY-LICENSES.txt').matchAll(/^==== (\S+) (\S+)/gm);
    const builtIn = Array.from(notices, ([, name, version]) => `${name}@${version}`);
    const { dependencies } = JSON.parse(read('package.json'));
    const listed = Object.entries(dependencies).map(([name, version]) => `${name}@${version}`);
    expect(builtIn.sort()).toEqual(listed.sort());
  });

  test.for(['.d.ts', '.d.cts'])('the %s files declare the public classes, and no other', (extension) => {
    const types = filesIn(installed)
      .filter((file) => file.endsWith(extension))
      .map((file) => readFileSync(file, 'utf8'));
    const classes = types.join('\n').match(/(?<=^(?:export |declare |default |abstract )*class )[\w$]+/gm);
    expect(classes?.sort()).toEqual(Object.values(PUBLIC_CLASSES).flat().sort());
  });

  test('publint and attw find no fault', async () => {
    await run(ROOT, packageProgram('publint'), 'run', tarball, '--strict');
    await run(ROOT, packageProgram('attw'), tarball, '--no-definitely-typed');
  });

  test.for([20, 24])('entry points, the command and a service work on Node %i', async (major) => {
    const node = nodeOf(major);
    await run(
      folder,
      node,
      'load.mjs',
      ...ENTRY_POINTS.filter((entry) => entry !== 'slotwise/connect-redis'),
    );
    const command = join('node_modules', '.bin', 'slotwise');
    expect(await run(folder, node, command, '--version')).toBe(`${manifest.version}\n`);
    const report = await run(folder, node, command, 'check', cluster.url);
    for (const seed of cluster.seeds) expect(report).toContain(seed);
    await expectService(node, join(folder, 'service.mjs'));
  });

  test.for([
    ['esm', 'service.mjs'],
    ['cjs', 'service.cjs'],
  ])('a service bundled as %s works away from node_modules', async ([format, name]) => {
    const outfile = join(bundles, name);
    const { warnings } = await bundle({ entryPoints: ['service.mjs'], format, outfile, minify: true });
    expect(warnings).toEqual([]);
    await expectService(process.execPath, outfile);
  });

  async function expectService(node, file) {
    const replies = JSON.parse(await run(bundles, node, file, cluster.url));
    expect(replies).toEqual(['1', ['jobs', 'job'], 'SlotwiseError', '2', ['1', '2']]);
  }

  test.for([
    ['index', []],
    ['admin', ['admin']],
    ['testing', ['admin', 'testing']],
    ['ioredis', ['adapters/ioredis']],
    ['keyv', ['adapters/keyv']],
    ['connect-redis', ['adapters/connect-redis']],
  ])('%s loads nothing that only another entry point needs', async ([name, own]) => {
    for (const extension of ['js', 'cjs']) {
      const entryPoints = [join(installed, 'dist', `${name}.${extension}`)];
      const { metafile } = await bundle({ entryPoints, write: false, metafile: true, packages: 'external' });
      const code = Object.keys(metafile.inputs).map((file) => readFileSync(join(folder, file), 'utf8'));
      expect(optionalPartsIn(code.join('\n'))).toEqual(own);
    }
  });

  test("its types need only Node's", async () => {
    await install(...asTested('@types/node'));
    await compile('alone', 'node16', 'node16', ['mts', 'cts']);
  });
});

describe('beside Keyv and express-session', () => {
  beforeAll(() => install(...asTested('keyv', 'express-session', '@types/express-session')));

  test.for([20, 24])('the session store loads on Node %i', async (major) => {
    await run(folder, nodeOf(major), 'load.mjs', 'slotwise/connect-redis');
  });

  test.for([
    ['node16', 'node16', ['mts', 'cts']],
    ['bundler', 'esnext', ['ts']],
    ['node10', 'commonjs', ['ts']],
  ])('the types fit theirs under %s', async ([resolution, module, extensions]) => {
    const others = resolution === 'node16' ? [] : ['alone.ts'];
    await compile('stores', module, resolution, extensions, '--skipLibCheck', ...others);
  });
});
