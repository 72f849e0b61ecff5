import { execFileSync, spawnSync } from 'node:child_process';

export interface Cores {
  readonly client: number;
  readonly servers: number;
}

/** Two of the cores that this process may use, or nothing where there is one core or no `taskset`. */
export function chooseCores(): Cores | undefined {
  const { status, stdout } = spawnSync('taskset', ['-p', String(process.pid)], { encoding: 'utf8' });
  const mask = status === 0 ? /([\da-f]+)\s*$/.exec(stdout)?.[1] : undefined;
  if (mask === undefined) return undefined;
  const bits = [...BigInt(`0x${mask}`).toString(2)].reverse();
  const [servers, client] = bits.flatMap((bit, core) => (bit === '1' ? [core] : []));
  return servers === undefined || client === undefined ? undefined : { client, servers };
}

/** Moves every thread of a running process to one core. */
export function pin(pid: number, core: number): void {
  execFileSync('taskset', ['-a', '-c', '-p', String(core), String(pid)], { stdio: 'pipe' });
}

/** The program and arguments that run Node, on one core if one is given. */
export function nodeCommand(args: string[], core: number | undefined): [string, string[]] {
  return core === undefined
    ? [process.execPath, args]
    : ['taskset', ['-c', String(core), process.execPath, ...args]];
}
