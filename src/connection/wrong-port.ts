import { connect as connectTls } from 'node:tls';
import type { Address } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { clearTimeout, setTimeout } from '../base/timers';
import { Connection, sendDirect } from './connection';
import { type ConnectionSettings, DEFAULT_CONNECTION_SETTINGS, SPEAKS_PLAIN, tlsFailed } from './socket';

const PATIENCE_MS = 1000;

/**
 * Finds out whether a port speaks TLS when the client does not, or the reverse. Neither side says so:
 * a plain server waits in silence, and a TLS server hangs up. Nothing secret is sent.
 */
export async function findWrongPort(
  address: Address,
  settings: ConnectionSettings,
): Promise<SlotwiseError | undefined> {
  if (settings.tls) return (await speaksPlain(address)) ? tlsFailed(address, SPEAKS_PLAIN) : undefined;
  const advice = 'the port expects TLS, and the client does not use it. Use rediss://, or the tls option';
  return (await speaksTls(address)) ? tlsFailed(address, advice) : undefined;
}

async function speaksPlain(address: Address): Promise<boolean> {
  const connection = new Connection(address, DEFAULT_CONNECTION_SETTINGS).unref();
  const timer = setTimeout(() => connection.destroy(), PATIENCE_MS).unref();
  await sendDirect(connection, ['PING']).catch(() => {});
  const answered = connection.failure === undefined;
  clearTimeout(timer);
  connection.destroy();
  return answered;
}

function speaksTls({ host, port }: Address): Promise<boolean> {
  // Only the fact of a handshake is wanted, so the certificate does not matter.
  const socket = connectTls({ host, port, rejectUnauthorized: false }).setTimeout(PATIENCE_MS).unref();
  return new Promise<boolean>((resolve) => {
    socket.on('secureConnect', () => resolve(true)).on('timeout', () => resolve(false));
    socket.on('error', ({ code = '' }: NodeJS.ErrnoException) => resolve(code.includes('ALERT')));
    socket.on('close', () => resolve(false));
  }).finally(() => socket.destroy());
}
