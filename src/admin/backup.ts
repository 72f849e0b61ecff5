import { posix } from 'node:path';
import { SlotwiseError } from '../base/errors';
import type { AdminNode } from './cluster/admin-node';
import { type NodeName, nameOf } from './cluster/discovery';
import { readNodeList } from './cluster/node-lists';
import { type Obstacle, stopIfAborted, waitFor } from './cluster/poll';
import type { SlotRange } from './cluster/slot-ranges';
import { stableNodeLists } from './plan';

export interface BackupFile extends NodeName {
  /** The RDB file, on that node's machine. */
  path: string;
  ranges: SlotRange[];
}

/** A slot that moved between two shards' snapshots would be in both files or in neither, so that is an error. */
export async function backUp(nodes: readonly AdminNode[], signal?: AbortSignal): Promise<BackupFile[]> {
  const nodeLists = await stableNodeLists(nodes);
  const owners = [...nodeLists].filter(([, { self }]) => self.ranges.length > 0);
  const files = await Promise.all(
    owners.map(async ([node, { self }]) => {
      const path = posix.join(await node.config('dir'), await node.config('dbfilename'));
      await save(node, signal);
      const { ranges, migrating, importing } = (await readNodeList(node)).self;
      if (String(ranges) !== String(self.ranges) || migrating.size + importing.size > 0)
        throw failure(node, 'its slots changed meanwhile');
      return { ...nameOf(node), path, ranges };
    }),
  );
  return files.sort((a, b) => (a.ranges[0] as SlotRange)[0] - (b.ranges[0] as SlotRange)[0]);
}

async function save(node: AdminNode, signal: AbortSignal | undefined): Promise<void> {
  // A save that is already running began too early to hold every write made before this call.
  const start = async (): Promise<Obstacle> => {
    stopIfAborted(signal);
    try {
      await node.call('BGSAVE');
      return undefined;
    } catch (error) {
      if (!/in progress|child process/i.test(String(error))) throw error;
      return 'it is busy with another';
    }
  };
  const findSave = async (): Promise<Obstacle> => {
    stopIfAborted(signal);
    const info = await node.fields('INFO', 'persistence');
    if (info.rdb_bgsave_in_progress !== '0') return 'it is still saving';
    if (info.rdb_last_bgsave_status !== 'ok') throw failure(node, 'BGSAVE failed, and its log says why');
    return undefined;
  };
  await waitFor(`${node} to start saving`, start, Infinity);
  await waitFor(`${node} to save`, findSave, Infinity);
}

function failure(node: AdminNode, reason: string): SlotwiseError {
  const message = `The backup of ${node} cannot be used: ${reason}.`;
  return new SlotwiseError('BACKUP_FAILED', message, { outcome: 'partial', node: String(node) });
}
