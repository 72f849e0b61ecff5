import { createHash } from 'node:crypto';
import type { SlotwiseError } from '../../base/errors';
import type { Argument } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { keySlot } from '../../protocol/slot';
import type { AdminNode } from '../cluster/admin-node';
import { countInSlot, databasesOf, keysInSlot } from '../cluster/keyspace';

/** A key that had different values on two nodes, with nothing to show which is the later. */
export interface Conflict {
  /** Holds the value that the slot's owner had. */
  key: Buffer;
  /** A new key in the same slot, which holds the other value, with its TTL. */
  savedAs: Buffer;
  database: number;
  /** The address of the node that had the other value. */
  foundOn: string;
}

interface Duplicate {
  /** The connection to the key's database on the node that does not own it. */
  holder: AdminNode;
  key: Buffer;
}

/**
 * Finds the keys that both nodes hold, and saves the holder's value under another name wherever it differs.
 * The holder must be importing the slots. Saving a value again changes nothing.
 */
export async function saveDuplicates(
  holder: AdminNode,
  owner: AdminNode,
  slots: readonly number[],
  report: (conflict: Conflict) => void,
): Promise<Duplicate[]> {
  const duplicates: Duplicate[] = [];
  for (const here of await databasesOf(holder)) {
    const there = owner.sibling(here.database);
    for (const slot of slots) {
      for (const key of await sharedKeys(here, there, slot)) {
        duplicates.push({ holder: here, key });
        const [ours, ttlMs, theirs] = await Promise.all([
          asking(here, 'DUMP', key) as Promise<Buffer | null>,
          asking(here, 'PTTL', key) as Promise<number>,
          there.callBuffers('DUMP', key).catch(unlessGone) as Promise<Buffer | null>,
        ]);
        if (!ours || ttlMs === -2 || theirs?.equals(ours)) continue;
        const digest = createHash('sha256').update(ours).digest('hex').slice(0, 12);
        const savedAs = Buffer.concat([Buffer.from(`slotwise-conflict:{${tagOf(slot)}}:${digest}:`), key]);
        await asking(here, 'RESTORE', savedAs, ttlMs < 0 ? 0 : Math.max(ttlMs, 1), ours, 'REPLACE');
        report({ key, savedAs, database: here.database, foundOn: String(holder) });
      }
    }
  }
  return duplicates;
}

export async function dropDuplicates(duplicates: readonly Duplicate[]): Promise<void> {
  await Promise.all(duplicates.map(({ holder, key }) => asking(holder, 'UNLINK', key)));
}

async function sharedKeys(a: AdminNode, b: AdminNode, slot: number): Promise<Buffer[]> {
  const ours = await allKeys(a, slot);
  if (ours.length === 0) return [];
  const theirs = new Set((await allKeys(b, slot)).map((key) => key.toString('latin1')));
  return ours.filter((key) => theirs.has(key.toString('latin1')));
}

async function allKeys(node: AdminNode, slot: number): Promise<Buffer[]> {
  return keysInSlot(node, slot, await countInSlot(node, slot));
}

async function asking(node: AdminNode, ...command: Argument[]): Promise<Reply> {
  return (await Promise.all([node.call('ASKING'), node.callBuffers(...command)]))[1];
}

/** A migrating owner answers `ASK` for a key that was deleted since it was listed. */
function unlessGone(error: SlotwiseError): null {
  if (error.code !== 'ASK') throw error;
  return null;
}

function tagOf(slot: number): number {
  let tag = 0;
  while (keySlot(String(tag)) !== slot) tag++;
  return tag;
}
