// Checks the direction of imports in src, or in the folder given as the argument.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import ts from 'typescript';

/** Each may import only from those before it. The main entry point must not load the other entry points. */
const LAYERS = [
  'base',
  'protocol',
  'commands',
  'connection',
  'nodes',
  'topology',
  'routing',
  'operations',
  'pubsub',
  'cache',
  'client',
  'index',
  'admin',
  'cli',
  'testing',
  'adapters',
];

const SOLE_USERS = new Map([['redis-parser', 'protocol']]);

function layerOf(path: string): string {
  return path === '.' ? 'index' : (path.split(sep)[0] as string).replace(/\.ts$/, '');
}

function findFault(file: string, specifier: string): string | undefined {
  const layer = layerOf(file);
  if (!specifier.startsWith('.')) {
    const soleUser = SOLE_USERS.get(specifier.split('/')[0] as string) ?? layer;
    return soleUser === layer ? undefined : `only ${soleUser} may import ${specifier}`;
  }
  const imported = layerOf(join(dirname(file), specifier));
  const allowed = LAYERS.slice(0, LAYERS.indexOf(layer) + 1);
  return allowed.includes(imported) ? undefined : `${layer} may not import ${specifier}`;
}

function findFaults(root: string, file: string): string[] {
  if (!LAYERS.includes(layerOf(file))) return [`${layerOf(file)} has no place in the order of layers`];
  const { importedFiles } = ts.preProcessFile(readFileSync(join(root, file), 'utf8'), true, true);
  return importedFiles.flatMap(({ fileName }) => findFault(file, fileName) ?? []);
}

const root = process.argv[2] ?? 'src';
const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
const faults = files
  .sort()
  .flatMap((file) => findFaults(root, file).map((fault) => `${join(root, file)}: ${fault}`));
if (faults.length > 0) {
  console.error(faults.join('\n'));
  process.exitCode = 1;
} else {
  console.log(`Imports run the right way in ${files.length} files.`);
}
