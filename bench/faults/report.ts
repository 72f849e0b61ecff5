import type { ClientName } from '../clients';
import { table, whole } from '../table';
import { faults } from './faults';
import type { Tally } from './tally';
import type { Trial } from './trial';

const COLUMNS = {
  writes: 'writes',
  errors: 'errors',
  unknown: "'unknown'",
  notApplied: "'not-applied'",
  otherShards: 'on other shards',
  doubled: 'doubled',
  lost: 'lost',
  unreplicated: 'unreplicated',
  phantom: 'phantom',
  reordered: 'reordered',
  wrongReplies: 'wrong replies',
  unsettled: 'unsettled',
  recoveryMs: 'ms to recover',
} satisfies Partial<Record<keyof Tally, string>>;

const HARMS = [
  'doubled',
  'lost',
  'unreplicated',
  'phantom',
  'reordered',
  'wrongReplies',
  'unsettled',
] as const;

const cell = (value: number | string | undefined): string =>
  typeof value === 'number' ? whole.format(value) : (value ?? '-');

export function formatTrial({ fault, server, tallies }: Trial): string {
  const heading = `${fault}: ${faults[fault].title}`;
  if (tallies.length === 0) return `${heading}\n\nSKIPPED: ${server} has no atomic migration.`;
  const fields = Object.keys(COLUMNS) as (keyof typeof COLUMNS)[];
  const rows = tallies.map((tally) => [tally.client, ...fields.map((field) => cell(tally[field]))]);
  const crashes = tallies.flatMap(({ client, crash }) => (crash ? `${client} CRASHED: ${crash}` : []));
  return [heading, table(['client', ...Object.values(COLUMNS)], rows), ...crashes].join('\n\n');
}

function inBrief(tally: Tally, withTime: boolean): string {
  const { errors, crash, recoveryMs } = tally;
  const parts = [`${cell(errors)} ${errors === 1 ? 'error' : 'errors'}`];
  for (const harm of HARMS) if (tally[harm] > 0) parts.push(`**${cell(tally[harm])} ${COLUMNS[harm]}**`);
  if (crash) parts.push('**crashed**');
  else if (recoveryMs === 'never') parts.push('**no recovery**');
  else if (withTime && recoveryMs !== undefined) parts.push(`${cell(recoveryMs)} ms`);
  return parts.join(', ');
}

/** A row for each fault, and a column for each of `titles`' clients. */
function faultTable(
  trials: Trial[],
  titles: Partial<Record<ClientName, string>>,
  withTimes: boolean,
): string {
  const rows = trials
    .filter(({ tallies }) => tallies.length > 0)
    .map(({ fault, tallies }) => [
      faults[fault].title,
      ...tallies.filter(({ client }) => titles[client]).map((tally) => inBrief(tally, withTimes)),
    ]);
  return table(['fault', ...Object.values(titles)], rows);
}

export const formatSummary = (trials: Trial[], clients: ClientName[]): string =>
  faultTable(trials, Object.fromEntries(clients.map((client) => [client, client])), true);

/** In the order of `faultEntrants`. */
const README_TITLES = {
  slotwise: 'slotwise',
  'slotwise-once': 'with `exactlyOnce`',
  ioredis: 'ioredis',
  'node-redis': 'node-redis',
  glide: 'GLIDE',
};

export const formatForReadme = (trials: Trial[]): string => faultTable(trials, README_TITLES, false);
