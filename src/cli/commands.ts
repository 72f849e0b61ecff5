import type { Admin, BackupFile, CreateOptions, MoveSettings, RebalanceOptions } from '../admin';
import { invalidArgument } from '../base/errors';
import { keySlot } from '../protocol/slot';
import { type FlagName, type Flags, MOVE_FLAGS, PLAN_FLAGS, readFlagFile, wholeNumber } from './flags';
import { EXIT, perform } from './perform';
import { showBackup, showReport } from './show';
import { say, sayJson } from './terminal';

export interface Subcommand {
  /** Its arguments. `[X]` may be left out, and `X...` repeated. */
  takes: string[];
  about: string;
  flags: FlagName[];
  examples: string[];
  /** Gives the exit status. */
  run(
    args: [string, string, ...string[]],
    flags: Flags,
    open: (...seeds: string[]) => Admin,
  ): Promise<number>;
}

export const COMMANDS: Record<string, Subcommand> = {
  check: {
    takes: ['SEED'],
    about: 'Show the shards, and exit with 1 if anything is wrong',
    flags: [],
    examples: ['10.0.0.1:6379', 'rediss://cache.example.com:6380 --json'],
    async run([seed], flags, open) {
      const report = await open(seed).check();
      (flags.json ? sayJson : showReport)(report);
      return report.healthy ? EXIT.ok : EXIT.failed;
    },
  },
  create: {
    takes: ['ADDRESS...'],
    about: 'Make a cluster of empty nodes',
    flags: ['replicas', 'slots-from', ...PLAN_FLAGS],
    examples: ['10.0.0.{1,2,3}:{7000,7001} --replicas 1'],
    async run(addresses, flags, open) {
      const options = { replicas: wholeNumber(flags, 'replicas'), ranges: rangesInBackup(flags) };
      return perform(await open(...addresses).planCreate(options), flags);
    },
  },
  'add-node': {
    takes: ['SEED', 'ADDRESS'],
    about: 'Add an empty node, as a primary with no slots or as a replica',
    flags: ['replica-of', ...PLAN_FLAGS],
    examples: ['10.0.0.1:6379 10.0.0.4:6379', '10.0.0.1:6379 10.0.0.5:6379 --replica-of 10.0.0.4:6379'],
    run: async ([seed, address], flags, open) =>
      perform(await open(seed).planAddNode(address, { replicaOf: flags['replica-of'] }), flags),
  },
  reshard: {
    takes: ['SEED'],
    about: 'Move a number of slots to one primary',
    flags: ['from', 'to', 'slots', ...MOVE_FLAGS],
    examples: ['10.0.0.1:6379 --from all --to 3f2a --slots 1000'],
    async run([seed], flags, open) {
      const { from, to } = flags;
      const slots = wholeNumber(flags, 'slots');
      if (!from || !to || slots === undefined)
        throw invalidArgument('reshard needs --from, --to and --slots.');
      const sources = from === 'all' ? from : from.split(',');
      if (sources !== 'all' && sources.includes(''))
        throw invalidArgument('--from has an empty name in its list.');
      return perform(
        await open(seed).planReshard({ from: sources, to, slots, ...moveSettings(flags) }),
        flags,
      );
    },
  },
  rebalance: {
    takes: ['SEED'],
    about: 'Even out the primaries, empty ones included',
    flags: ['weight', 'by', ...MOVE_FLAGS],
    examples: ['10.0.0.1:6379', '10.0.0.1:6379 --by memory --weight 3f2a=2 --dry-run'],
    async run([seed], flags, open) {
      const pairs = (flags.weight ?? []).map(parseWeight);
      const weights = Object.fromEntries(pairs);
      if (Object.keys(weights).length < pairs.length) throw invalidArgument('--weight names a node twice.');
      const by = flags.by as RebalanceOptions['by'];
      return perform(await open(seed).planRebalance({ weights, by, ...moveSettings(flags) }), flags);
    },
  },
  'del-node': {
    takes: ['SEED', 'NODE'],
    about: 'Take a node out of the cluster',
    flags: ['drain', ...MOVE_FLAGS],
    examples: ['10.0.0.1:6379 3f2a --drain'],
    run: async ([seed, node], flags, open) =>
      perform(await open(seed).planDelNode(node, { drain: flags.drain, ...moveSettings(flags) }), flags),
  },
  fix: {
    takes: ['SEED'],
    about: 'Finish interrupted migrations, cover unowned slots, bring stray keys home',
    flags: ['abandon', 'migrate-timeout-ms', ...PLAN_FLAGS],
    examples: ['10.0.0.1:6379 --dry-run'],
    async run([seed], flags, open) {
      const { migrateTimeoutMs } = moveSettings(flags);
      return perform(await open(seed).planFix({ abandon: flags.abandon, migrateTimeoutMs }), flags);
    },
  },
  failover: {
    takes: ['SEED', 'REPLICA'],
    about: 'Promote a replica, losing no write',
    flags: PLAN_FLAGS,
    examples: ['10.0.0.1:6379 10.0.0.5:6379'],
    run: async ([seed, replica], flags, open) => perform(await open(seed).planFailover(replica), flags),
  },
  backup: {
    takes: ['SEED'],
    about: 'Have every shard write its RDB file, and list the files',
    flags: [],
    examples: ['10.0.0.1:6379 --json > backup.json'],
    async run([seed], flags, open) {
      const files = await open(seed).backup();
      if (flags.json) sayJson({ files });
      else showBackup(files);
      return EXIT.ok;
    },
  },
  keyslot: {
    takes: ['KEY', '[SEED]'],
    about: "Show a key's slot and, given a seed, its owner",
    flags: [],
    examples: ["'{user:1}:cart'", 'user:1 10.0.0.1:6379'],
    async run([key, seed], flags, open) {
      const { slot, owner } = seed ? await open(seed).locate(key) : { slot: keySlot(key), owner: undefined };
      if (flags.json) sayJson({ slot, owner });
      else if (owner === undefined) say(String(slot));
      else say(`${slot} ${owner ? `${owner.address} ${owner.id}` : 'has no owner'}`);
      return EXIT.ok;
    },
  },
};

function moveSettings(flags: Flags): MoveSettings {
  return {
    method: flags.method as MoveSettings['method'],
    slotsPerSecond: wholeNumber(flags, 'slots-per-second'),
    migrateTimeoutMs: wholeNumber(flags, 'migrate-timeout-ms'),
  };
}

function parseWeight(flag: string): [string, number] {
  const [, node, weight] = /^(.+)=(\d*\.?\d+)$/.exec(flag) ?? [];
  if (!node) throw invalidArgument('--weight takes NODE=W, where W is a number, 0 or more.');
  return [node, Number(weight)];
}

function rangesInBackup(flags: Flags): CreateOptions['ranges'] {
  const json = readFlagFile(flags, 'slots-from');
  try {
    return json === undefined ? undefined : JSON.parse(json).files.map(({ ranges }: BackupFile) => ranges);
  } catch {
    throw invalidArgument('--slots-from takes a file that holds the output of slotwise backup --json.');
  }
}
