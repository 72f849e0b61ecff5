import { SlotwiseError } from '../base/errors';
import type { Credentials } from '../base/options';
import { passwordAdvice } from '../base/pasted';
import { SilenceTimer } from '../base/stalls';
import type { Argument } from '../protocol/encode';
import type { Connection } from './connection';
import { sendDirect } from './connection';
import type { ConnectionSettings } from './socket';

/** Errors by which a server that has accepted the connection says "not now". */
const OCCUPIED = ['LOADING', 'BUSY', 'MASTERDOWN', 'MISCONF'];
const REJECTIONS = ['WRONGPASS', 'NOAUTH', 'DENIED', 'HANDSHAKE', 'CREDENTIALS', 'TLS', 'UNREACHABLE'];

const ADVICE: Record<string, string> = {
  WRONGPASS: ' Check the username and password.',
  NOAUTH: ' Give a password, in the URL or as an option.',
};

/** Failures that waiting does not mend, so callers hear of them at once. */
export function isRejection(failure: SlotwiseError): boolean {
  return REJECTIONS.includes(failure.code);
}

/** Whether the failure, or one behind it, is a server's "not now". */
export function isOccupied(failure: unknown): boolean {
  if (!(failure instanceof SlotwiseError)) return false;
  const isFull = failure.code === 'ERR' && failure.message.includes('max number of clients');
  return isFull || OCCUPIED.includes(failure.code) || isOccupied(failure.cause);
}

/**
 * Logs in, and resolves once the server has answered, with its id. Nothing else is written before then, so a
 * call that waited for a node which never answered is provably not applied. On failure the connection is ended.
 * `alongside` may send more in the same round trip.
 */
export async function handshake(
  connection: Connection,
  settings: ConnectionSettings,
  alongside?: () => Promise<void>,
): Promise<string | undefined> {
  const { connectTimeoutMs } = settings;
  const giveUp = (): void => {
    const late = connection.idle ? 'the credentials function gave nothing' : 'no answer';
    connection.destroy(connection.lost(`${late} within connectTimeoutMs (${connectTimeoutMs})`));
  };
  const timer = new SilenceTimer(connectTimeoutMs, giveUp, () => connection.progress);
  let serverId: string | undefined;
  try {
    serverId = await Promise.race([
      greet(connection, settings, alongside),
      connection.ended.then(() => undefined),
    ]);
  } catch (error) {
    connection.destroy(error as SlotwiseError);
  } finally {
    timer.cancel();
  }
  if (connection.failure) throw connection.failure;
  return serverId;
}

/** For a push connection. It stays with RESP2 if the server refuses. */
export async function askForResp3(connection: Connection): Promise<undefined> {
  connection.speaksResp3 = Array.isArray(await sendDirect(connection, ['HELLO', 3]).catch(() => undefined));
}

export function loginCommand({ username, password }: Credentials): Argument[] {
  return username ? ['AUTH', username, password] : ['AUTH', password];
}

async function greet(
  connection: Connection,
  settings: ConnectionSettings,
  alongside?: () => Promise<void>,
): Promise<string | undefined> {
  const step = (what: string, command: Argument[], tolerated: string[] = []): Promise<unknown> =>
    sendDirect(connection, command).then(
      (reply) => {
        // Anything else may be a greeting, which would put every later reply out of step.
        if (reply !== (command[0] === 'PING' ? 'PONG' : 'OK')) throw notAServer(connection, command);
      },
      (error: SlotwiseError) => {
        if (error === connection.failure) throw error;
        if (!tolerated.includes(error.code)) throw refused(connection, what, error, command);
      },
    );
  const optional = (...command: Argument[]): Promise<unknown> =>
    sendDirect(connection, command).catch(() => {});
  const { credentials, database, name, readsFromReplica } = settings;
  let first: Promise<unknown>;
  if (credentials) {
    // Only a server that answers is worth fetching credentials for, or safe to send them to.
    await step('the connection', ['PING'], [...OCCUPIED, 'NOPERM', 'NOAUTH']);
    first = step('the login', loginCommand(await obtain(credentials, connection.label))).catch((error) => {
      if (!(error.cause instanceof SlotwiseError && settings.toleratesLoginError?.(error.cause))) throw error;
    });
  } else first = step('the connection', ['PING'], [...OCCUPIED, 'NOPERM']);
  const [serverId] = await Promise.all([
    settings.identify?.(connection),
    first,
    database !== 0 && step(`database ${database}`, ['SELECT', database]),
    readsFromReplica && step('reads from a replica', ['READONLY']),
    name && optional('CLIENT', 'SETNAME', name),
    optional('CLIENT', 'SETINFO', 'LIB-NAME', 'slotwise'),
    alongside?.(),
  ]);
  return serverId;
}

/** Calls the user's function, and checks what it gives. */
export async function obtain(
  source: () => Credentials | Promise<Credentials>,
  node?: string,
): Promise<Credentials> {
  const failed = (what: string, cause?: unknown): SlotwiseError =>
    new SlotwiseError('CREDENTIALS', `The credentials function ${what}.`, {
      outcome: 'not-applied',
      node,
      cause,
    });
  let credentials: Credentials | undefined;
  try {
    credentials = await source();
  } catch (cause) {
    throw failed(`failed${cause instanceof Error ? `: ${cause.message}` : ''}`, cause);
  }
  if (typeof credentials?.password === 'string' && typeof (credentials.username ?? '') === 'string')
    return credentials;
  throw failed('must give { username?, password }, as strings');
}

function notAServer({ label }: Connection, [word]: Argument[]): SlotwiseError {
  return new SlotwiseError('PROTOCOL', `${label} does not answer ${word} as a Redis or Valkey server does.`, {
    outcome: 'not-applied',
    node: label,
  });
}

function refused(
  connection: Connection,
  what: string,
  cause: SlotwiseError,
  command: Argument[],
): SlotwiseError {
  if (isOccupied(cause)) return connection.lost(cause.message, cause);
  const code = isRejection(cause) ? cause.code : 'HANDSHAKE';
  const hint = command[0] === 'AUTH' ? passwordAdvice(String(command.at(-1))) : '';
  return new SlotwiseError(
    code,
    `${connection.label} refused ${what}: ${cause.message}${ADVICE[code] ?? ''}${hint}`,
    {
      outcome: 'not-applied',
      node: connection.label,
      cause,
    },
  );
}
