import net from 'node:net';
import tls, { type ConnectionOptions as TlsOptions } from 'node:tls';
import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import type { Credentials } from '../base/options';
import type { Connection } from './connection';

/** What every connection of one client has in common. */
export interface ConnectionSettings {
  connectTimeoutMs: number;
  /** These two are functions, so that inspecting whatever holds the settings shows no secret. */
  credentials: (() => Credentials | Promise<Credentials>) | undefined;
  tls: ((node: Address) => TlsOptions) | undefined;
  database: number;
  name: string | undefined;
  /** Whether a replica should serve this connection's reads, and not redirect them. */
  readsFromReplica: boolean;
  /** Says which refusals of the login leave the connection fit for use. By default none does. */
  toleratesLoginError?: (error: SlotwiseError) => boolean;
  /** Sent with the handshake. Gives the server's id if it has one, and rejects if it is not to be used. */
  identify?: ((connection: Connection) => Promise<string | undefined>) | undefined;
}

export const DEFAULT_CONNECTION_SETTINGS: ConnectionSettings = {
  connectTimeoutMs: 5000,
  credentials: undefined,
  tls: undefined,
  database: 0,
  name: undefined,
  readsFromReplica: false,
};

export interface SocketReader {
  /** Where the next read is to go. */
  free(): Buffer;
  onRead(size: number): void;
}

const KEEP_ALIVE_MS = 15_000;

/** Dials a node. Reads skip the stream machinery, and land in the reader's own memory. */
export function openSocket(address: Address, settings: ConnectionSettings, reader: SocketReader): net.Socket {
  const onread: net.OnReadOpts = {
    buffer: () => reader.free(),
    callback: (size) => {
      reader.onRead(size);
      return true;
    },
  };
  const options = { host: address.host, port: address.port, onread };
  const socket = settings.tls ? tls.connect({ ...settings.tls(address), ...options }) : net.connect(options);
  return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
}

/** Closes with a reset, which Node offers only without TLS. */
export function resetSocket(socket: net.Socket): void {
  if (!(socket instanceof tls.TLSSocket)) socket.resetAndDestroy();
}

/** The other end took the connection and then ended it; nothing is there to take one; or anything else. */
type FailureKind = 'hung-up' | 'absent' | 'other';

const KINDS_BY_CODE: Record<string, FailureKind> = {
  ECONNRESET: 'hung-up',
  EPIPE: 'hung-up',
  ECONNREFUSED: 'absent',
  ENOTFOUND: 'absent',
};

export class ConnectionError extends SlotwiseError {
  readonly #kind: FailureKind;

  constructor(node: string, reason: string, kind: FailureKind, cause?: unknown) {
    super('CONNECTION_LOST', `The connection to ${node} failed: ${reason}.`, {
      outcome: 'unknown',
      node,
      cause,
    });
    this.#kind = kind;
  }

  static is(kind: FailureKind, error: Error): boolean {
    return #kind in error && error.#kind === kind;
  }
}

export function tlsFailed(address: Address, reason: string, cause?: unknown): SlotwiseError {
  const node = formatAddress(address);
  return new SlotwiseError('TLS', `TLS with ${node} failed: ${reason}.`, {
    outcome: 'not-applied',
    node,
    cause,
  });
}

export const SPEAKS_PLAIN = 'the port does not speak TLS. Use redis:// and no tls option, or the TLS port';

/** Explains a socket's error. Before the server has been heard, one from TLS is a fault of the settings. */
export function socketFailure(
  socket: net.Socket,
  address: Address,
  error: NodeJS.ErrnoException,
  heard: boolean,
): SlotwiseError {
  const { code = '', reason } = error as NodeJS.ErrnoException & { reason?: string };
  if (!heard && socket instanceof tls.TLSSocket) {
    if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') {
      return tlsFailed(
        address,
        `${error.message}. Use a name that it holds as the seed, or as tls.servername`,
        error,
      );
    }
    if (socket.authorizationError && !error.syscall) {
      return tlsFailed(
        address,
        `its certificate is not trusted (${code}: ${error.message}). Pass its authority as tls.ca`,
        error,
      );
    }
    if (/wrong.version.number|packet.length.too.long/i.test(code + error.message))
      return tlsFailed(address, SPEAKS_PLAIN, error);
    if (/^ERR_SSL_.*ALERT|^EPROTO$/.test(code)) {
      return tlsFailed(
        address,
        `the server said "${reason ?? error.message.trim()}". It may want a client certificate that it trusts: tls.cert and tls.key`,
        error,
      );
    }
  }
  return new ConnectionError(formatAddress(address), describe(error), KINDS_BY_CODE[code] ?? 'other', error);
}

/** When every address of a name fails, Node gives an `AggregateError` with no message of its own. */
function describe(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(describe).join(', ') : error.message.trim();
}
