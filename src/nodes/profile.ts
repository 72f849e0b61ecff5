import { performance } from 'node:perf_hooks';
import { fieldsOf } from '../commands';
import type { Reply } from '../protocol/replies';
import type { Node } from './node';

const SAMPLE_GAP_MS = 1000;
/** The first few samples are taken back to back, since a cold connection's first says little. */
const KEPT_SAMPLES = 4;

/** What choosing a node to read from needs to know of it. It is measured only while such reads are made. */
export class Profile {
  /** The best of the latest round trips: queues and pauses only ever add to one. */
  latencyMs = Infinity;
  zone: string | undefined = undefined;
  /** Whether it redirects a read of a key that has migrated. Valkey's replicas do; Redis's say that it is missing. */
  knowsMigrations = false;
  private readonly samples: number[] = [];
  private dueAt = 0;

  constructor(private readonly node: Node) {}

  /** Takes a sample if one is due. `HELLO` needs no permission, and tells the rest too. */
  refresh(time: number): void {
    if (time < this.dueAt || this.node.resting) return;
    this.dueAt = Infinity;
    this.sample()
      .catch(() => {})
      .finally(() => {
        this.dueAt = performance.now() + SAMPLE_GAP_MS;
      });
  }

  private async sample(): Promise<void> {
    const { node, samples } = this;
    if (!node.open) this.learn(await node.ask('HELLO'));
    do {
      const start = performance.now();
      this.learn(await node.ask('HELLO'));
      if (samples.push(performance.now() - start) > KEPT_SAMPLES) samples.shift();
      this.latencyMs = Math.min(...samples);
    } while (samples.length < KEPT_SAMPLES);
  }

  private learn(hello: Reply): void {
    const fields = fieldsOf(hello);
    const zone = fields.get('availability_zone');
    if (typeof zone === 'string') this.zone = zone;
    this.knowsMigrations =
      fields.get('server') === 'valkey' && Number.parseInt(String(fields.get('version')), 10) >= 8;
  }
}
