import { invalidArgument, quote } from '../base/errors';
import type { NodeTemplate } from './node-template';

export const HOST = '127.0.0.1';

/**
 * The ACL user for the cluster's own traffic: administration, replication and migration. It tells those
 * connections from a client's, and keeps them working when a test changes the default user.
 */
export const HARNESS_USER = 'slotwise-testing';

/** Redis 6.2 cannot be told its bus port. */
export const BUS_OFFSET = 10_000;

interface ServerLocation {
  folder: string;
  port: number;
  announcedPort: number;
}

const DEFAULTS = {
  bind: HOST,
  save: '',
  // A drained primary stays a primary, and replicas stay where the test put them.
  'cluster-allow-replica-migration': 'no',
  'repl-diskless-sync-delay': 0,
  // A replica is listed in CLUSTER SLOTS only once something has been replicated to it.
  'repl-ping-replica-period': 1,
};

/** Settings that the harness itself relies on, beyond those that it writes. */
const RESERVED = [
  'daemonize',
  'logfile',
  'loglevel',
  'cluster-port',
  'tls-port',
  'aclfile',
  'primaryuser',
  'primaryauth',
];

const OPTION_FOR: Record<string, string> = {
  requirepass: 'password',
  'tls-port': 'tls',
  'cluster-node-timeout': 'nodeTimeoutMs',
};

/** Settings whose value is several words, which the server wants unquoted. */
const WORD_LISTS = ['bind', 'save', 'user', 'client-output-buffer-limit', 'rename-command', 'loadmodule'];

function portSettings({ certificates }: NodeTemplate, { port, announcedPort }: ServerLocation): object {
  return certificates
    ? { port: 0, 'tls-port': port, 'tls-cluster': 'yes', 'tls-replication': 'yes', ...certificates.config }
    : { port, 'cluster-announce-port': announcedPort };
}

export function renderConfig(template: NodeTemplate, placement: ServerLocation): string {
  const { options, secret } = template;
  const own = {
    ...portSettings(template, placement),
    dir: placement.folder,
    'cluster-enabled': template.clustered ? 'yes' : 'no',
    'cluster-node-timeout': options.nodeTimeoutMs ?? 2000,
    'cluster-announce-bus-port': placement.announcedPort + BUS_OFFSET,
    requirepass: options.password ?? '',
    masteruser: HARNESS_USER,
    masterauth: secret,
  };
  const extra = Object.entries(options.config ?? {}).map(
    ([name, value]) => [name.toLowerCase(), value] as const,
  );
  for (const [name] of extra) {
    if (!/^[a-z][\w.-]*$/.test(name)) throw invalidArgument(`${quote(name)} is not the name of a setting.`);
    if (Object.hasOwn(own, name) || RESERVED.includes(name)) {
      const advice = OPTION_FOR[name]
        ? `use the ${OPTION_FOR[name]} option`
        : 'the test cluster depends on it';
      throw invalidArgument(`config cannot set ${name}: ${advice}.`);
    }
  }
  // A lone node has no peer to learn its own address from.
  const settings = { ...DEFAULTS, 'cluster-announce-ip': HOST, ...Object.fromEntries(extra), ...own };
  return [...Object.entries(settings), ['user', `${HARNESS_USER} on >${secret} ~* &* +@all`] as const]
    .map(([name, value]) => renderLine(name, String(value)))
    .join('\n');
}

function renderLine(name: string, value: string): string {
  const words = WORD_LISTS.includes(name) ? value.trim().split(/\s+/) : [value];
  return [name, ...words.map(quoteWord)].join(' ');
}

function quoteWord(word: string): string {
  const escapeByte = (byte: string): string => `\\x${Buffer.from(byte, 'latin1').toString('hex')}`;
  const bytes = Buffer.from(word).toString('latin1');
  return `"${bytes.replace(/[^ -~]|["\\]/g, escapeByte)}"`;
}
