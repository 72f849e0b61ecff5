// Runs a task on a clone that may have nothing but Node, so it imports no package.
import { existsSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { packageProgram, ROOT, run, stop, succeeds } from './programs.mjs';
import { ensureServer } from './servers.mjs';

const TASKS = {
  build: { builds: true },
  prepare: { builds: true },
  test: { command: ['vitest', 'run'] },
  'test:matrix': { command: ['tsx', 'scripts/matrix.mjs'], findsOwnServers: true },
  'test:package': { command: ['vitest', 'run', '--config', 'test/package/vitest.config.ts'] },
  demo: { builds: true, command: ['tsx', 'examples/demo.ts'] },
  bench: { builds: true, command: ['tsx', 'bench/run.ts'] },
  'bench:faults': { builds: true, command: ['tsx', 'bench/faults/run.ts'] },
  'bench:bullmq': { builds: true, command: ['tsx', 'bench/bullmq.ts'] },
  'bench:growth': { builds: true, command: ['tsx', 'bench/growth/run.ts'] },
  'bench:reshard': { builds: true, command: ['tsx', 'bench/reshard.ts'] },
  'bench:startup': { builds: true, command: ['tsx', 'bench/startup.ts'], findsOwnServers: true },
  explore: { command: ['tsx', 'explore/run.ts'], findsOwnServers: true },
};

function ensurePackages() {
  const { devDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const names = Object.keys(devDependencies);
  if (names.every((name) => existsSync(join(ROOT, 'node_modules', name, 'package.json')))) return;
  console.error('Installing the npm packages.');
  // `npm pack --dry-run` hands its flag down through the environment.
  const flags = ['--include=dev', '--no-save', '--no-audit', '--no-fund', '--no-dry-run'];
  if (!succeeds('npm', ['install', ...flags]))
    stop('The npm packages could not be installed. Run this, then try again:\n\n  npm install\n');
}

function build() {
  console.error('Building slotwise.');
  if (!succeeds(packageProgram('tsup'), ['--silent'])) stop('The build failed.');
}

const [name, ...extraArguments] = process.argv.slice(2);
if (!Object.hasOwn(TASKS, name)) stop(`Name one task: ${Object.keys(TASKS).join(', ')}.`);
const { builds, command, findsOwnServers } = TASKS[name];

// npm runs `prepare` for a project that installs slotwise from git, which needs the build, and also after
// every install in the clone itself, which does not. INIT_CWD is where npm was started.
if (name === 'prepare' && !relative(ROOT, process.env.INIT_CWD ?? ROOT).startsWith('..')) process.exit(0);

ensurePackages();
const server = command && !findsOwnServers ? ensureServer() : undefined;
if (builds) build();
if (command) {
  const [program, ...args] = command;
  process.exitCode = run(packageProgram(program), [...args, ...extraArguments], { SLOTWISE_SERVER: server });
}
