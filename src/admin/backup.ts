import { posix } from 'node:path';
import { SlotwiseError } from '../base/errors';
import type { Member } from './member';
import { stableViews } from './plan';
import { type NodeName, nameOf } from './roster';
import type { SlotRange } from './slot-ranges';
import { readView } from './view';
import { type Obstacle, stopIfAborted, waitFor } from './wait';

export interface BackupFile extends NodeName {
  /** The RDB file, on that node's machine. */
  path: string;
  ranges: SlotRange[];
}

/** A slot that moved between two shards' snapshots would be in both files or in neither, so that is an error. */
export async function backUp(members: readonly Member[], signal?: AbortSignal): Promise<BackupFile[]> {
  const views = await stableViews(members);
  const owners = [...views].filter(([, { self }]) => self.ranges.length > 0);
  const files = await Promise.all(
    owners.map(async ([member, { self }]) => {
      const path = posix.join(await member.config('dir'), await member.config('dbfilename'));
      await save(member, signal);
      const { ranges, migrating, importing } = (await readView(member)).self;
      if (String(ranges) !== String(self.ranges) || migrating.size + importing.size > 0)
        throw failure(member, 'its slots changed meanwhile');
      return { ...nameOf(member), path, ranges };
    }),
  );
  return files.sort((a, b) => (a.ranges[0] as SlotRange)[0] - (b.ranges[0] as SlotRange)[0]);
}

async function save(member: Member, signal: AbortSignal | undefined): Promise<void> {
  // A save that is already running began too early to hold every write made before this call.
  const start = async (): Promise<Obstacle> => {
    stopIfAborted(signal);
    try {
      await member.call('BGSAVE');
      return undefined;
    } catch (error) {
      if (!/in progress|child process/i.test(String(error))) throw error;
      return 'it is busy with another';
    }
  };
  const findSave = async (): Promise<Obstacle> => {
    stopIfAborted(signal);
    const info = await member.fields('INFO', 'persistence');
    if (info.rdb_bgsave_in_progress !== '0') return 'it is still saving';
    if (info.rdb_last_bgsave_status !== 'ok') throw failure(member, 'BGSAVE failed, and its log says why');
    return undefined;
  };
  await waitFor(`${member} to start saving`, start, Infinity);
  await waitFor(`${member} to save`, findSave, Infinity);
}

function failure(member: Member, reason: string): SlotwiseError {
  const message = `The backup of ${member} cannot be used: ${reason}.`;
  return new SlotwiseError('BACKUP_FAILED', message, { outcome: 'partial', node: String(member) });
}
