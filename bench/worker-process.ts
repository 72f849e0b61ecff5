import { type ChildProcess, type IOType, spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'tsup';
import { findServer } from '../src/testing/find-server';
import type { Round } from './driver';
import { nodeCommand } from './pinning';
import type { Assignment, RoundRequest } from './worker';

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** The programs that are timed as whole processes. */
export const programPaths = (): Assignment['paths'] => ({
  slotwise: here('../dist/cli.js'),
  'redis-cli': join(dirname(findServer(undefined)), 'redis-cli'),
  'first-reply': here('dist/first-reply.js'),
});

/**
 * Compiles the workers ahead of time, because tsx wraps each closure in a call that names it, which slows the
 * fastest clients most. Packages are left as they are installed, and `slotwise` is the built package.
 */
export async function compileWorkers(names: string[]): Promise<void> {
  await build({
    config: false,
    entry: Object.fromEntries(names.map((name) => [name, here(`${name}.ts`)])),
    outDir: here('dist'),
    format: 'esm',
    target: 'node20',
    external: ['slotwise'],
    skipNodeModulesBundle: true,
    removeNodeProtocol: false,
    silent: true,
  });
}

export function startWorker(
  name: string,
  assignment: object,
  output: [stdout: IOType, stderr: IOType],
  core?: number,
): ChildProcess {
  const [program, args] = nodeCommand([here(`dist/${name}.js`), JSON.stringify(assignment)], core);
  return spawn(program, args, {
    stdio: ['ignore', ...output, 'ipc'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });
}

/** Resolves, once the process has ended and its output has been read, to how it ended. */
export function endOf(child: ChildProcess): Promise<string> {
  return once(child, 'close').then(
    ([code, signal]) => `its process ended with ${signal ?? `code ${code}`}`,
    String,
  );
}

/** How long a process may take to connect, or to end a round whose time is up. */
const PATIENCE_MS = 20_000;

/** The parent's handle on one measured process. */
export class WorkerProcess {
  readonly ready: Promise<unknown>;
  private readonly child: ChildProcess;
  /** Resolves to what went wrong, or to how the process ended. */
  private readonly failed: Promise<string>;
  private readonly ended: Promise<string>;

  constructor(assignment: Assignment, core: number | undefined) {
    this.child = startWorker('worker', assignment, ['inherit', 'inherit'], core);
    this.ended = endOf(this.child);
    this.failed = new Promise((resolve) => {
      this.child.on('message', ({ failure }: { failure?: string }) => failure && resolve(failure));
      this.ended.then(resolve);
    });
    this.ready = this.nextMessage(0);
  }

  round(request: RoundRequest): Promise<Round> {
    this.child.send(request);
    return this.nextMessage(request.durationMs);
  }

  async stop(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  private nextMessage<Message>(dueInMs: number): Promise<Message> {
    let timer: NodeJS.Timeout;
    return new Promise<Message>((resolve, reject) => {
      const fail = (reason: string): void => reject(new Error(reason));
      timer = setTimeout(fail, dueInMs + PATIENCE_MS, `no answer in ${PATIENCE_MS / 1000} s`);
      this.child.once('message', (message: object) => 'failure' in message || resolve(message as Message));
      this.failed.then(fail);
    }).finally(() => clearTimeout(timer));
  }
}
