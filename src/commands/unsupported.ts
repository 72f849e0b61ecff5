const CHANGES_CONNECTION = 'would change a connection that other calls share';
const TAKES_CONNECTION = 'would take over a connection that other calls share';

const TRANSACTION = `${CHANGES_CONNECTION}: use multi(), add the commands to it, and call its exec()`;
const WATCH = `${CHANGES_CONNECTION}: use watch(keys, async (tx) => ...)`;
const UNSUBSCRIBE = `${CHANGES_CONNECTION}: call unsubscribe() on the subscription`;
const READ_FROM = `${CHANGES_CONNECTION}: use the readFrom option`;
const CACHE = `${CHANGES_CONNECTION}: use the cache option`;
const NAME = `${CHANGES_CONNECTION}: use the name option`;
const OWN_CONNECTION = `${CHANGES_CONNECTION}: use a connection of its own, such as redis-cli's`;
const HTTP = 'looks like HTTP to the server, which would close a connection that other calls share';
const REPLICATION = `${TAKES_CONNECTION}: it is for servers that replicate; for a snapshot, use redis-cli --rdb`;

/** Commands that change their connection's state, or break the rule of one reply for each request. */
const REASONS: Readonly<Record<string, string>> = {
  ASKING: `${CHANGES_CONNECTION}: send the command alone, and its ASK redirect is followed for you`,
  AUTH: `${CHANGES_CONNECTION}: use the username and password options, or credentials`,
  // The container stands for subcommands that are not in the table.
  CLIENT: 'has no such subcommand that is known to be safe on a shared connection: check the spelling',
  'CLIENT CACHING': CACHE,
  'CLIENT CAPA': OWN_CONNECTION,
  'CLIENT IMPORT-SOURCE': OWN_CONNECTION,
  'CLIENT NO-EVICT': OWN_CONNECTION,
  'CLIENT NO-TOUCH': OWN_CONNECTION,
  'CLIENT REPLY': `${CHANGES_CONNECTION}: to send many commands without waiting for each, use pipeline()`,
  'CLIENT SETINFO': NAME,
  'CLIENT SETNAME': NAME,
  'CLIENT TRACKING': CACHE,
  'CLUSTER SYNCSLOTS': `${TAKES_CONNECTION}: it is for servers that migrate slots between themselves`,
  DISCARD: `${CHANGES_CONNECTION}: use multi(), which sends nothing until its exec() is called`,
  EXEC: TRANSACTION,
  HELLO: `${CHANGES_CONNECTION}: use the username, password and name options; the protocol is always RESP2`,
  'HOST:': HTTP,
  MONITOR: `${TAKES_CONNECTION}: run redis-cli monitor against the node`,
  MULTI: TRANSACTION,
  POST: HTTP,
  PSUBSCRIBE: `${TAKES_CONNECTION}: use psubscribe(patterns, listener)`,
  PSYNC: REPLICATION,
  PUNSUBSCRIBE: UNSUBSCRIBE,
  QUIT: 'would close a connection that other calls share: use close()',
  READONLY: READ_FROM,
  READWRITE: READ_FROM,
  REPLCONF: REPLICATION,
  RESET: `${CHANGES_CONNECTION}: to start afresh, close() this client and create another`,
  'SCRIPT DEBUG': `${TAKES_CONNECTION}: use redis-cli --ldb`,
  SELECT: `${CHANGES_CONNECTION}: put the database in the URL, as in redis://host:6379/1`,
  SSUBSCRIBE: `${TAKES_CONNECTION}: use ssubscribe(channels, listener)`,
  SUBSCRIBE: `${TAKES_CONNECTION}: use subscribe(channels, listener)`,
  SUNSUBSCRIBE: UNSUBSCRIBE,
  SYNC: REPLICATION,
  UNSUBSCRIBE,
  UNWATCH: WATCH,
  WATCH,
};

export function unsupportedReasonOf(name: string): string | undefined {
  const reason = REASONS[name];
  return reason && `${name} ${reason}`;
}
