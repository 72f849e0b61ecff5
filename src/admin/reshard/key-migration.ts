import type { Address } from '../../base/address';
import type { Argument } from '../../protocol/encode';
import type { NodeEntry } from '../../topology/cluster-nodes';
import type { AdminNode } from '../cluster/admin-node';
import { databasesOf, keysInSlot } from '../cluster/keyspace';
import { readNodeList } from '../cluster/node-lists';
import { waitFor } from '../cluster/poll';
import { identifyServer } from '../cluster/server-kind';
import { describeSlots } from '../cluster/slot-ranges';

const KEYS_PER_MIGRATE = 100;
/** A server runs all the `MIGRATE`s that it has read before it turns to its clients. */
const MIGRATES_AT_ONCE = 8;
const MIGRATE_TIMEOUT_MS = 60_000;
const SETSLOT_CONNECTIONS = 32;

interface TransferOptions {
  /** How long the source waits on a silent target, not a limit on the whole transfer. */
  timeoutMs?: number | undefined;
  /** Without it, a key that the target already holds stops the transfer with both copies intact. */
  replace?: boolean | undefined;
}

/**
 * Slots on their way, key by key, from one primary to another. All of them take each step together, and every
 * reply to one step is in before the next is sent, so nothing overtakes what it depends on.
 */
export class KeyMigration {
  private constructor(
    private readonly source: AdminNode,
    private readonly target: AdminNode,
    private readonly slots: readonly number[],
    private readonly targetAddress: Address,
    private readonly options: TransferOptions,
  ) {}

  /** Leaves the state of the slots as it is. */
  static async between(
    source: AdminNode,
    target: AdminNode,
    slots: readonly number[],
    options: TransferOptions = {},
  ): Promise<KeyMigration> {
    const { address } = (await readNodeList(source)).entry(target.id) as NodeEntry;
    return new KeyMigration(source, target, slots, address, options);
  }

  /** Opens the slots. From now on the source answers `ASK` for any key that it does not hold. */
  static async begin(
    source: AdminNode,
    target: AdminNode,
    slots: readonly number[],
    options?: TransferOptions,
  ): Promise<KeyMigration> {
    const [migration] = await Promise.all([
      KeyMigration.between(source, target, slots, options),
      setSlots(target, slots, 'IMPORTING', source.id),
    ]);
    await setSlots(source, slots, 'MIGRATING', target.id);
    return migration;
  }

  /** Moves keys of one slot, with their TTLs, into the database of the same number. */
  async moveKeys(keys: readonly Argument[], from = this.source): Promise<void> {
    await this.send(from, await this.commandFor(from), keys);
  }

  async moveAllKeys(): Promise<void> {
    for (const from of await databasesOf(this.source)) {
      const command = await this.commandFor(from);
      const left = [...this.slots];
      const empty = async (slot: number): Promise<void> => {
        for (;;) {
          const keys = await keysInSlot(from, slot, KEYS_PER_MIGRATE);
          if (keys.length === 0) return;
          await this.send(from, command, keys);
        }
      };
      const work = async (): Promise<void> => {
        try {
          while (left.length > 0) await empty(left.shift() as number);
        } finally {
          // After a failure, the others take no further slot.
          left.length = 0;
        }
      };
      await allEnded(Array.from({ length: MIGRATES_AT_ONCE }, work));
    }
  }

  /**
   * Hands the emptied slots over. The target goes first, or the two would redirect to each other.
   * The rest of the cluster hears it from the target, whose epoch is now the highest.
   */
  async finish(): Promise<void> {
    await setSlots(this.target, this.slots, 'NODE', this.target.id);
    await concede(this.source, this.slots, this.target);
  }

  private async send(from: AdminNode, command: Argument[], keys: readonly Argument[]): Promise<void> {
    for (let i = 0; i < keys.length; i += KEYS_PER_MIGRATE)
      await from.call(...command, 'KEYS', ...keys.slice(i, i + KEYS_PER_MIGRATE));
  }

  private async commandFor({ database }: AdminNode): Promise<Argument[]> {
    const { host, port } = this.targetAddress;
    const { timeoutMs = MIGRATE_TIMEOUT_MS, replace } = this.options;
    const credentials = await this.target.settings.credentials?.();
    const login = credentials ? ['AUTH2', credentials.username ?? 'default', credentials.password] : [];
    return ['MIGRATE', host, port, '', database, timeoutMs, ...(replace ? ['REPLACE'] : []), ...login];
  }
}

/** Tells a primary that the slots are `owner`'s. */
export async function concede(node: AdminNode, slots: readonly number[], owner: AdminNode): Promise<void> {
  try {
    await setSlots(node, slots, 'NODE', owner.id);
  } catch (error) {
    // A primary that loses its last slot may turn replica, and then refuses SETSLOT.
    if (!(await readNodeList(node)).self.primaryId) throw error;
  }
}

/**
 * Valkey holds each `SETSLOT`, and its connection, until the replicas have it. Spread over several connections,
 * many share one such wait.
 */
export async function setSlots(node: AdminNode, slots: readonly number[], ...state: string[]): Promise<void> {
  const connections = slots.length > 1 && (await waitsForReplicas(node)) ? SETSLOT_CONNECTIONS : 1;
  let left = slots;
  // Redis refuses a slot until it has deleted, in the background, the keys that an atomic migration left in it.
  await waitFor(`${node} to clear what an atomic migration left`, async () => {
    const refused: number[] = [];
    const set = (slot: number, i: number): Promise<unknown> =>
      node
        .sibling(0, i % connections)
        .call('CLUSTER', 'SETSLOT', slot, ...state)
        .catch((error) => {
          if (!String(error).includes('pending trim job')) throw error;
          refused.push(slot);
        });
    await allEnded(left.map(set));
    left = refused;
    return left.length > 0 ? `it is still trimming ${describeSlots(left)}` : undefined;
  });
}

const isValkey = new WeakMap<AdminNode, boolean>();

async function waitsForReplicas(node: AdminNode): Promise<boolean> {
  if (!isValkey.has(node)) isValkey.set(node, (await identifyServer(node)).name === 'valkey');
  return isValkey.get(node) === true && (await node.fields('INFO', 'replication')).connected_slaves !== '0';
}

/** As `Promise.all`, but nothing is still under way when it rejects. */
async function allEnded(work: Promise<unknown>[]): Promise<void> {
  for (const result of await Promise.allSettled(work)) if (result.status === 'rejected') throw result.reason;
}
