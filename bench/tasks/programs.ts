// Tasks in which an operation is a whole process.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { ClientName } from '../clients';
import type { Task } from './task';

/** Where the servers and the programs are. */
export interface Surroundings {
  readonly client: ClientName;
  readonly seeds: string[];
  readonly paths: Record<'slotwise' | 'redis-cli' | 'first-reply', string>;
}

export interface Program extends Pick<Task, 'seed'> {
  commandLine(surroundings: Surroundings): string[];
  /** What it prints if all went well. */
  readonly prints: RegExp;
}

export const firstReply: Program = {
  seed: (client) => client.set('greeting', 'hello'),
  commandLine: ({ client, seeds, paths }) => [
    process.execPath,
    paths['first-reply'],
    client,
    'greeting',
    ...seeds,
  ],
  prints: /^hello$/,
};

export const check: Program = {
  commandLine: ({ client, seeds: [seed = ''], paths }) =>
    client === 'redis-cli'
      ? [paths[client], '--cluster', 'check', seed]
      : [process.execPath, paths.slotwise, 'check', seed],
  prints: /All 16384 slots covered|Healthy/,
};

export function running(
  { commandLine, prints }: Program,
  surroundings: Surroundings,
): Task<string[], string> {
  return {
    inputs: [commandLine(surroundings)],
    async run(_client, [program = '', ...args]) {
      const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'inherit'] });
      const [output, [code]] = await Promise.all([child.stdout.toArray(), once(child, 'close')]);
      if (code) throw new Error(`${program} ended with code ${code}`);
      return output.join('');
    },
    isRight: (output) => prints.test(output),
  };
}
