import type { Row } from './row';

/**
 * Commands without keys that change nothing. The readonly flag is no guide to these: PING lacks it, and a
 * module may set it on a command that advances a cursor.
 */
const HARMLESS: Readonly<Record<string, true | readonly string[]>> = {
  ACL: ['CAT', 'DRYRUN', 'GENPASS', 'GETUSER', 'LIST', 'USERS', 'WHOAMI'],
  CLIENT: ['GETNAME', 'GETREDIR', 'ID', 'INFO', 'LIST', 'TRACKINGINFO'],
  CLUSTER: [
    'COUNT-FAILURE-REPORTS',
    'COUNTKEYSINSLOT',
    'GETKEYSINSLOT',
    'GETSLOTMIGRATIONS',
    'INFO',
    'KEYSLOT',
    'LINKS',
    'MYID',
    'MYSHARDID',
    'NODES',
    'REPLICAS',
    'SHARDS',
    'SLAVES',
    'SLOT-STATS',
    'SLOTS',
  ],
  COMMAND: true,
  COMMANDLOG: ['GET', 'LEN'],
  CONFIG: ['GET'],
  DBSIZE: true,
  ECHO: true,
  FUNCTION: ['DUMP', 'LIST', 'STATS'],
  HOTKEYS: ['GET'],
  INFO: true,
  KEYS: true,
  LASTSAVE: true,
  LATENCY: ['DOCTOR', 'GRAPH', 'HISTOGRAM', 'HISTORY', 'LATEST'],
  LOLWUT: true,
  MEMORY: ['DOCTOR', 'MALLOC-STATS', 'STATS'],
  MODULE: ['LIST'],
  PING: true,
  PUBSUB: true,
  RANDOMKEY: true,
  ROLE: true,
  SCAN: true,
  SCRIPT: ['EXISTS', 'SHOW'],
  SLOWLOG: ['GET', 'LEN'],
  TIME: true,
};

export function isRetryable(word: string, subcommand: string | undefined, row: Row): boolean {
  if (row.keys) return row.readOnly === true;
  const harmless = HARMLESS[word];
  if (harmless === true || subcommand === 'HELP') return true;
  return subcommand !== undefined && (harmless?.includes(subcommand) ?? false);
}
