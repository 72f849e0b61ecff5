import { LONGEST_TIMER_MS } from '../base/deadlines';
import { SlotwiseError } from '../base/errors';
import type { Argument } from '../protocol/encode';
import { ask } from './ask';
import type { Connection } from './connection';
import type { ConnectionSettings } from './settings';

/** Errors to `PING` that still show a server which has accepted the connection. */
const ALIVE = new Set(['NOPERM', 'LOADING', 'BUSY', 'MASTERDOWN', 'MISCONF']);

/** Failures that waiting does not mend, so callers hear of them at once. */
export function isRejection(failure: SlotwiseError): boolean {
  return ['WRONGPASS', 'NOAUTH', 'DENIED', 'HANDSHAKE'].includes(failure.code);
}

/**
 * Logs in, and resolves once the server has answered. Nothing else is written before then, so a call
 * that waited for a node which never answered is provably not applied. On failure the connection is ended.
 */
export async function handshake(connection: Connection, settings: ConnectionSettings): Promise<void> {
  const { connectTimeoutMs } = settings;
  const giveUp = (): void => connection.destroy(connection.lost(`no answer within ${connectTimeoutMs} ms`));
  const timer = setTimeout(giveUp, Math.min(connectTimeoutMs, LONGEST_TIMER_MS)).unref();
  try {
    await greet(connection, settings);
  } catch (error) {
    connection.destroy(error as SlotwiseError);
  } finally {
    clearTimeout(timer);
  }
  if (connection.failure) throw connection.failure;
}

async function greet(connection: Connection, settings: ConnectionSettings): Promise<void> {
  const steps: Promise<unknown>[] = [];
  const step = (what: string, command: Argument[], tolerated: (error: SlotwiseError) => boolean): void => {
    const reply = ask(connection, command).catch((error: SlotwiseError) => {
      if (error === connection.failure) throw error;
      if (!tolerated(error)) throw refused(connection, what, error);
    });
    steps.push(reply);
  };
  const credentials = await settings.credentials?.();
  if (credentials) {
    const { username, password } = credentials;
    step('the login', username ? ['AUTH', username, password] : ['AUTH', password], () => false);
  }
  step('the connection', ['PING'], ({ code }) => ALIVE.has(code));
  if (settings.database !== 0)
    step(`database ${settings.database}`, ['SELECT', settings.database], () => false);
  if (settings.name) step('the name', ['CLIENT', 'SETNAME', settings.name], () => true);
  await Promise.all(steps);
}

function refused(connection: Connection, what: string, cause: SlotwiseError): SlotwiseError {
  const passing = ALIVE.has(cause.code) || cause.message.includes('max number of clients');
  if (passing && cause.code !== 'NOPERM') return connection.lost(cause.message, cause);
  const code = isRejection(cause) ? cause.code : 'HANDSHAKE';
  return new SlotwiseError(code, `${connection.label} refused ${what}: ${cause.message}`, {
    outcome: 'not-applied',
    node: connection.label,
    cause,
  });
}
