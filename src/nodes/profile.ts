import type { SlotwiseError } from '../base/errors';
import { now, preciseNow } from '../base/timers';
import { fieldsOf } from '../commands';
import type { Connection } from '../connection/connection';
import { sendDirect } from '../connection/connection';
import { isWithheld } from '../connection/handshake';
import type { Reply } from '../protocol/reader';
import type { Node } from './node';

const SAMPLE_GAP_MS = 1000;
/** Long enough for the next sample to come in while reads go on. */
const SYNC_TRUST_MS = 1500;
/** The first few samples are taken back to back, since a cold connection's first says little. */
const KEPT_SAMPLES = 4;

/** What choosing a node to read from needs to know of it. It is measured only while such reads are made. */
export class Profile {
  /** The best of the latest round trips: queues and pauses only ever add to one. */
  latencyMs = Infinity;
  zone: string | undefined = undefined;
  /** Whether it redirects a read of a key that has migrated. Valkey's replicas do; Redis's say that it is missing. */
  private redirects = false;
  /** What `ROLE` last said of its link to its primary. It holds for that connection only, as a restart ends it. */
  private link: { connection: Connection; isUp: boolean; askedAt: number } | undefined = undefined;
  private readonly samples: number[] = [];
  private dueAt = 0;
  private refusedOn: Connection | undefined = undefined;

  constructor(private readonly node: Node) {}

  /** Whether a key that it lacks is missing from the shard. A replica that has yet to sync lacks them all. */
  get missesAreReliable(): boolean {
    return this.redirects && this.isInSync;
  }

  /** This and `isOutOfSync` are both false while there is no telling. */
  get isInSync(): boolean {
    const { link, node } = this;
    return link?.isUp === true && link.connection === node.open && now() - link.askedAt < SYNC_TRUST_MS;
  }

  get isOutOfSync(): boolean {
    return this.link?.isUp === false && this.link.connection === this.node.open;
  }

  async checkSync(connection: Connection): Promise<void> {
    if (connection === this.refusedOn) return;
    const askedAt = now();
    const role = await sendDirect(connection, ['ROLE']).catch((error: SlotwiseError) => {
      if (isWithheld(error)) this.refusedOn = connection;
    });
    const isReplica = Array.isArray(role) && role[0] === 'slave';
    this.link = isReplica ? { connection, isUp: role[3] === 'connected', askedAt } : undefined;
  }

  /** Takes a sample if one is due. `HELLO` needs no permission, and tells the rest too. */
  refresh(time: number): void {
    if (time < this.dueAt || this.node.backingOff) return;
    this.dueAt = Infinity;
    this.sample()
      .catch(() => {})
      .finally(() => {
        this.dueAt = preciseNow() + SAMPLE_GAP_MS;
      });
  }

  private async sample(): Promise<void> {
    const { node, samples } = this;
    if (!node.open) this.learn(await node.sendDirect('HELLO'));
    do {
      const start = preciseNow();
      this.learn(await node.sendDirect('HELLO'));
      if (samples.push(preciseNow() - start) > KEPT_SAMPLES) samples.shift();
      this.latencyMs = Math.min(...samples);
    } while (samples.length < KEPT_SAMPLES);
    if (node.isReader && node.open) await this.checkSync(node.open);
  }

  private learn(hello: Reply): void {
    const fields = fieldsOf(hello);
    const zone = fields.get('availability_zone');
    if (typeof zone === 'string') this.zone = zone;
    this.redirects =
      fields.get('server') === 'valkey' && Number.parseInt(String(fields.get('version')), 10) >= 8;
  }
}
