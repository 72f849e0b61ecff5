// Checks that imports run down the layers and form no circle, in src or in the folder given as the argument.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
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

/** The relative imports that remain once the types are erased. `import { type A }` remains, and loads its file. */
function loadedBy(root: string, file: string): string[] {
  const text = readFileSync(join(root, file), 'utf8');
  return ts.createSourceFile(file, text, ts.ScriptTarget.Latest).statements.flatMap((statement) => {
    const loads = ts.isImportDeclaration(statement)
      ? !statement.importClause?.isTypeOnly
      : ts.isExportDeclaration(statement) && !statement.isTypeOnly;
    const specifier = loads ? (statement as ts.ExportDeclaration).moduleSpecifier : undefined;
    if (!specifier || !ts.isStringLiteral(specifier) || !specifier.text.startsWith('.')) return [];
    const path = join(dirname(file), specifier.text).replace(/\.[jt]s$/, '');
    return [`${path}.ts`, join(path, 'index.ts')].find((name) => existsSync(join(root, name))) ?? [];
  });
}

/** Each circle starts and ends with the same file. Where circles share files, at least one of them is found. */
function findCircles(root: string, files: string[]): string[][] {
  const circles: string[][] = [];
  const visited = new Set<string>();
  const visit = (file: string, importers: string[]): void => {
    if (importers.includes(file)) circles.push([...importers.slice(importers.indexOf(file)), file]);
    if (visited.has(file)) return;
    visited.add(file);
    for (const imported of new Set(loadedBy(root, file))) visit(imported, [...importers, file]);
  };
  for (const file of files) visit(file, []);
  return circles;
}

const root = process.argv[2] ?? 'src';
const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
const faults = files
  .sort()
  .flatMap((file) => findFaults(root, file).map((fault) => `${join(root, file)}: ${fault}`));
for (const circle of findCircles(root, files))
  faults.push(`A circle of imports: ${circle.map((file) => join(root, file)).join(' -> ')}`);
if (faults.length > 0) {
  console.error(faults.join('\n'));
  process.exitCode = 1;
} else {
  console.log(`Imports run the right way, and in no circle, in ${files.length} files.`);
}
