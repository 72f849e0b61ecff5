import { type ChildProcess, type IOType, spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { build } from 'tsup';
import type { Round } from './driver';
import { nodeCommand } from './pinning';
import type { Assignment, RoundRequest } from './worker';

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/**
 * Compiles the workers ahead of time, because tsx wraps each closure in a call that names it, which slows the
 * fastest clients most. Packages are left as they are installed, and `slotwise` is the built package.
 */
export async function compileWorkers(): Promise<void> {
  await build({
    config: false,
    entry: { worker: here('worker.ts'), 'faults/pusher': here('faults/pusher.ts') },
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

/** The parent's handle on one measured process. */
export class WorkerProcess {
  readonly ready: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly ended: Promise<string>;

  constructor(assignment: Assignment, core: number | undefined) {
    this.child = startWorker('worker', assignment, ['inherit', 'inherit'], core);
    this.ended = endOf(this.child);
    this.ready = this.nextMessage();
  }

  round(request: RoundRequest): Promise<Round> {
    this.child.send(request);
    return this.nextMessage();
  }

  async stop(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  private nextMessage<Message>(): Promise<Message> {
    return new Promise((resolve, reject) => {
      this.child.once('message', (message) => resolve(message as Message));
      this.ended.then((reason) => reject(new Error(reason)));
    });
  }
}
