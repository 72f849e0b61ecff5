import type { Address } from '../base/address';
import type { Argument } from '../protocol/encode';
import type { NodeEntry } from '../topology/node-list';
import type { Member } from './member';
import { readView } from './view';

const KEYS_PER_MIGRATE = 100;
/** How long the source waits on a silent target, not a limit on the whole transfer. */
const MIGRATE_TIMEOUT_MS = 60_000;

/** Slots on their way, key by key, from one primary to another. All of them take each step together. */
export class KeyMigration {
  private constructor(
    private readonly source: Member,
    private readonly target: Member,
    private readonly slots: readonly number[],
    private readonly targetAddress: Address,
  ) {}

  /** Opens the slots. From now on the source answers `ASK` for any key that it does not hold. */
  static async begin(source: Member, target: Member, slots: readonly number[]): Promise<KeyMigration> {
    const { address } = (await readView(source)).entry(target.id) as NodeEntry;
    const migration = new KeyMigration(source, target, slots, address);
    await migration.setSlots(target, 'IMPORTING', source);
    await migration.setSlots(source, 'MIGRATING', target);
    return migration;
  }

  /**
   * Moves keys of one slot, with their TTLs. Without `REPLACE`, a key that the target already holds
   * stops the migration with both copies intact.
   */
  async moveKeys(keys: readonly Argument[]): Promise<void> {
    const { host, port } = this.targetAddress;
    for (let i = 0; i < keys.length; i += KEYS_PER_MIGRATE) {
      const head = ['MIGRATE', host, port, '', 0, MIGRATE_TIMEOUT_MS, ...(await this.login())];
      await this.source.call(...head, 'KEYS', ...keys.slice(i, i + KEYS_PER_MIGRATE));
    }
  }

  async moveAllKeys(): Promise<void> {
    await Promise.all(
      this.slots.map(async (slot) => {
        for (;;) {
          const keys = await keysInSlot(this.source, slot, KEYS_PER_MIGRATE);
          if (keys.length === 0) return;
          await this.moveKeys(keys);
        }
      }),
    );
  }

  /**
   * Hands the emptied slots over. The target goes first, or the two would redirect to each other.
   * The rest of the cluster hears it from the target, whose epoch is now the highest.
   */
  async finish(): Promise<void> {
    await this.setSlots(this.target, 'NODE', this.target);
    try {
      await this.setSlots(this.source, 'NODE', this.target);
    } catch (error) {
      // A primary that loses its last slot may turn replica, and then refuses SETSLOT.
      if ((await readView(this.source)).self.primaryId !== this.target.id) throw error;
    }
  }

  private async setSlots(member: Member, state: string, peer: Member): Promise<void> {
    await Promise.all(this.slots.map((slot) => member.call('CLUSTER', 'SETSLOT', slot, state, peer.id)));
  }

  private async login(): Promise<string[]> {
    const credentials = await this.target.settings.credentials?.();
    return credentials ? ['AUTH2', credentials.username ?? 'default', credentials.password] : [];
  }
}

export async function keysInSlot(member: Member, slot: number, limit: number): Promise<Buffer[]> {
  return (await member.callBuffers('CLUSTER', 'GETKEYSINSLOT', slot, limit)) as Buffer[];
}
