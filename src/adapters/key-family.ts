import type { View } from '../client/view';
import { prefixedPattern } from '../operations/prefix';

/** Whether this is a `Cluster` or a view. Not `instanceof`, which would tell the ESM and CommonJS builds apart. */
export function isClient(value: unknown): value is View<boolean, boolean> {
  const client = value as Partial<View> | null | undefined;
  return typeof client?.scanKeys === 'function' && typeof client.with === 'function';
}

/** The string keys that begin with one prefix, across the whole cluster. Each goes by its name: what follows the prefix. */
export class KeyFamily {
  constructor(
    private readonly client: View<false, boolean>,
    private readonly prefix: string,
    private readonly batchSize = 1000,
  ) {}

  /** Each name once. A scan may repeat itself, so this holds the names seen so far. */
  async *names(): AsyncGenerator<string> {
    const seen = new Set<string>();
    for await (const key of this.scan()) {
      if (seen.has(key)) continue;
      seen.add(key);
      yield key.slice(this.prefix.length);
    }
  }

  /** Each name once, with its value. A key that is gone by the time it is read is left out. */
  async *entries(): AsyncGenerator<[name: string, value: string]> {
    for await (const names of this.inBatches(this.names())) {
      const values = await this.client.mget(names.map((name) => this.prefix + name));
      for (const [index, value] of values.entries())
        if (value !== null) yield [names[index] as string, value];
    }
  }

  async clear(): Promise<void> {
    for await (const keys of this.inBatches(this.scan())) await this.client.unlink(keys);
  }

  private scan(): AsyncIterable<string> {
    const match = prefixedPattern(this.prefix, '*');
    return this.client.scanKeys({ match, type: 'string', count: this.batchSize });
  }

  private async *inBatches(items: AsyncIterable<string>): AsyncGenerator<string[]> {
    const batch: string[] = [];
    for await (const item of items) if (batch.push(item) === this.batchSize) yield batch.splice(0);
    if (batch.length > 0) yield batch;
  }
}
