import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve, sep } from 'node:path';
import { SlotwiseError } from '../base/errors';

/** The absolute path of the server program. A name without a slash is looked up on the PATH. */
export function findServer(option: string | undefined): string {
  const chosen = option ?? (process.env.SLOTWISE_SERVER || undefined);
  const names = chosen ? [chosen] : ['redis-server', 'valkey-server'];
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  const found = names
    .flatMap((name) => (name.includes(sep) ? resolve(name) : folders.map((folder) => resolve(folder, name))))
    .find(isProgram);
  if (found) return found;

  const message = chosen
    ? `${option ? 'The server option' : 'SLOTWISE_SERVER'} is ${JSON.stringify(chosen)}, which is not a program that can be run.`
    : 'Neither redis-server nor valkey-server is on the PATH. Install one, or set SLOTWISE_SERVER to its path.';
  throw new SlotwiseError('SERVER_NOT_FOUND', message, { outcome: 'not-applied' });
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
