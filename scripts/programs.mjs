import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** Runs a program in the project's folder, and gives its exit status. */
export function run(program, args, env = {}, stdout = process.stdout) {
  const { status, error } = spawnSync(program, args, {
    cwd: ROOT,
    stdio: ['inherit', stdout.fd, 'inherit'],
    env: { ...process.env, ...env },
  });
  if (error) console.error(`Could not run ${program}: ${error.message}`);
  return status ?? 1;
}

/** Runs a step on the way. Its output goes to stderr, so that stdout holds only the result. */
export function succeeds(program, args, env = {}) {
  return run(program, args, env, process.stderr) === 0;
}

export function canRun(program) {
  return spawnSync(program, ['--version'], { stdio: 'ignore' }).status === 0;
}

export function packageProgram(name) {
  return join(ROOT, 'node_modules', '.bin', name);
}

export function stop(message) {
  console.error(message);
  process.exit(1);
}
