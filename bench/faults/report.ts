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

function inBrief(tally: Tally): string {
  const { errors, crash, recoveryMs } = tally;
  const parts = [`${cell(errors)} ${errors === 1 ? 'error' : 'errors'}`];
  for (const harm of HARMS) if (tally[harm] > 0) parts.push(`**${cell(tally[harm])} ${COLUMNS[harm]}**`);
  if (crash) parts.push('**crashed**');
  else if (recoveryMs === 'never') parts.push('**no recovery**');
  else if (recoveryMs !== undefined) parts.push(`${cell(recoveryMs)} ms`);
  return parts.join(', ');
}

export function formatSummary(trials: Trial[], clients: ClientName[]): string {
  const rows = trials
    .filter(({ tallies }) => tallies.length > 0)
    .map(({ fault, tallies }) => [faults[fault].title, ...tallies.map(inBrief)]);
  return table(['fault', ...clients], rows);
}
