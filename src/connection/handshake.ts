import { SlotwiseError } from '../base/errors';
import type { Credentials } from '../base/options';
import { passwordAdvice } from '../base/pasted';
import { SilenceTimer } from '../base/stalls';
import { sleep } from '../base/timers';
import type { Argument } from '../protocol/encode';
import type { Connection } from './connection';
import { sendDirect } from './connection';
import type { ConnectionSettings } from './socket';

/** Errors by which a server that has accepted the connection says "not now". */
const OCCUPIED = ['LOADING', 'BUSY', 'MASTERDOWN', 'MISCONF'];
const REJECTIONS = ['WRONGPASS', 'NOAUTH', 'DENIED', 'HANDSHAKE', 'CREDENTIALS', 'TLS', 'UNREACHABLE'];

/** How Redis itself finds fault with a login or a `PING`, where it has no code for that. */
const VERDICT = /password|unknown command|wrong number of arguments/i;
/** How long a TLS connection may be in the making before its login is made ready all the same. */
const CONNECTING_MS = 100;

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

/** For a failure of `sendDirect`: whether the server has said, in whatever words, that the command is not to be had. */
export function isWithheld(failure: SlotwiseError): boolean {
  const isPassing = isOccupied(failure) || ['CLUSTERDOWN', 'TRYAGAIN'].includes(failure.code);
  return failure.command !== undefined && !isPassing && !isRejection(failure);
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
    const late =
      connection.idle && connection.reached ? 'the credentials function gave nothing' : 'no answer';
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

/** For a push connection. It stays with RESP2 if the server refuses, unless that is only for now. */
export async function askForResp3(connection: Connection): Promise<undefined> {
  const reply = await sendDirect(connection, ['HELLO', 3]).catch((error: SlotwiseError) => {
    if (isOccupied(error)) throw connection.lost(error.message, error);
  });
  connection.speaksResp3 = Array.isArray(reply);
}

export function loginCommand({ username, password }: Credentials): Argument[] {
  return username ? ['AUTH', username, password] : ['AUTH', password];
}

type Tolerance = (error: SlotwiseError) => boolean;

async function greet(
  connection: Connection,
  settings: ConnectionSettings,
  alongside?: () => Promise<void>,
): Promise<string | undefined> {
  const step = (what: string, command: Argument[], isTolerated?: Tolerance): Promise<unknown> =>
    sendDirect(connection, command).then(
      (reply) => {
        // Anything else may be a greeting, which would put every later reply out of step.
        if (reply !== (command[0] === 'PING' ? 'PONG' : 'OK')) throw notAServer(connection, command);
      },
      (error: SlotwiseError) => {
        if (error === connection.failure) throw error;
        if (!isTolerated?.(error)) throw refused(connection, what, error, command);
      },
    );
  const optional = (...command: Argument[]): Promise<unknown> =>
    sendDirect(connection, command).catch(() => {});
  const { credentials, database, name, readsFromReplica } = settings;
  const ping = (...tolerated: string[]): Promise<unknown> =>
    step('the connection', ['PING'], ({ code }) => [...OCCUPIED, 'NOPERM', ...tolerated].includes(code));
  let first: Promise<unknown>;
  if (credentials) {
    // Only a server that is there is worth fetching credentials for. Its certificate shows that it is safe to send
    // them to, and AUTH then comes first, as a public endpoint asks. Without TLS only an answer shows that.
    await (settings.tls
      ? Promise.race([connection.whenReached(), sleep(CONNECTING_MS)])
      : ping('NOAUTH', 'ERR'));
    if (connection.failure) throw connection.failure;
    const login = loginCommand(await obtain(credentials, connection.label));
    first = step('the login', login, settings.toleratesLoginError);
  } else first = ping();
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
  // A service that is throttling, or cannot reach what checks its logins, says so in words of its own.
  const isAtTheDoor = cause.command === 'AUTH' || cause.command === 'PING';
  if (isOccupied(cause) || (isAtTheDoor && !isRejection(cause) && !VERDICT.test(cause.message)))
    return connection.lost(cause.message, cause);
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
