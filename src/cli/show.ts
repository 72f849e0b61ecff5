import type { BackupFile, Conflict, Plan, ReplicaReport, Report, ShardReport } from '../admin';
import { formatRanges } from '../admin/cluster/slot-ranges';
import { quoteKeys } from '../base/errors';
import { SLOT_COUNT } from '../protocol/slot';
import { type Style, type StyledText, say, sayTable } from './terminal';

const COLOURS: Style[] = ['cyan', 'magenta', 'yellow', 'blue', 'green'];
/** Letters tell the shards apart where there is no colour. */
const LETTERS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const BAR_CELLS = 64;

const markOf = (index: number): StyledText => [
  COLOURS[index % COLOURS.length] as Style,
  LETTERS[index] ?? '+',
];

function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

function describeReplica({ id, address, lagBytes }: ReplicaReport): string {
  return `${id.slice(0, 8)} ${address} ${lagBytes === null ? 'no link' : `lag ${formatBytes(lagBytes)}`}`;
}

/** Each cell goes to the shard that owns most of it, or is `!` if any of its slots has no owner. */
function drawSlots(shards: readonly ShardReport[]): StyledText[] {
  const owners = Array<number>(SLOT_COUNT).fill(-1);
  for (const [index, { ranges }] of shards.entries())
    for (const [first, last] of ranges) owners.fill(index, first, last + 1);
  const size = SLOT_COUNT / BAR_CELLS;
  return Array.from({ length: BAR_CELLS }, (_, i) => {
    const cell = owners.slice(i * size, (i + 1) * size);
    const counts = shards.map((_, index) => cell.filter((owner) => owner === index).length);
    return cell.includes(-1) ? ['red', '!'] : markOf(counts.indexOf(Math.max(...counts)));
  });
}

export function showReport({ shards, problems }: Report): void {
  const rows = shards.flatMap(
    ({ id, address, slots, keys, memoryBytes, replicas }, index): StyledText[][] => {
      const [first = 'none', ...others] = replicas.map(describeReplica);
      const memory = memoryBytes === null ? '?' : formatBytes(memoryBytes);
      return [
        [
          markOf(index),
          id.slice(0, 8),
          address,
          String(slots),
          keys?.toLocaleString('en') ?? '?',
          memory,
          first,
        ],
        ...others.map((replica) => [...Array<string>(6).fill(''), replica]),
      ];
    },
  );
  sayTable(['', 'Id', 'Primary', 'Slots', 'Keys', 'Memory', 'Replicas'], rows);
  say();
  say(['dim', '0 '], ...drawSlots(shards), ['dim', ` ${SLOT_COUNT - 1}`]);
  say();
  for (const { kind, message } of problems) say(['red', `${kind}: `], `${message}.`);
  if (problems.length === 0) say(['green', 'Healthy.'], ' Every slot is served, and all nodes agree.');
}

export function showPlan({ steps, notes }: Plan<unknown>, print: typeof say): void {
  print(['bold', steps.length > 0 ? 'Plan' : 'Nothing to do.']);
  for (const [i, step] of steps.entries()) print(`  ${i + 1}. ${step}.`);
  for (const note of notes) print(['yellow', note]);
}

export function showConflicts(conflicts: readonly Conflict[]): void {
  for (const { key, savedAs, foundOn, database } of conflicts) {
    const where = database === 0 ? '' : ` in database ${database}`;
    say(
      ['yellow', 'Kept both values'],
      ` of ${quoteKeys([key])}${where}: the one from ${foundOn} is now ${JSON.stringify(String(savedAs))}.`,
    );
  }
}

export function showBackup(files: readonly BackupFile[]): void {
  sayTable(
    ['Primary', 'File', 'Slots'],
    files.map(({ address, path, ranges }) => [address, path, formatRanges(ranges, Infinity)]),
  );
}
