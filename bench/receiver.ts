import type { Client, FullClient } from './clients/client';
import type { Round } from './driver';
import type { Feed } from './tasks/messages';

/**
 * A server writes nothing to a subscriber while a script runs, so a whole burst is waiting when its first message
 * arrives. At about 7 MB, it is under the output buffer limits that a server has for subscribers by default.
 */
const BURST = 50_000;
const PUBLISH = `local heard = 0
for i = 0, ${BURST - 1} do heard = heard + redis.call(ARGV[1], ARGV[2], ARGV[3 + i % (#ARGV - 2)]) end
return heard`;
const LONGEST_BURST_MS = 30_000;

/** Has the server publish bursts to one client, times each from its first message to its last, and checks them all. */
export class Receiver {
  private received = 0;
  private firstAt = 0;
  private onLast: (elapsedMs: number) => void = () => {};

  /** `trigger` only starts the script, on a connection that no message delays. */
  constructor(
    private readonly trigger: Client,
    private readonly feed: Feed,
  ) {}

  async listenOn(client: FullClient): Promise<this> {
    await client.subscribe(this.feed.channel, (message, channel) => this.onMessage(message, channel));
    return this;
  }

  async round(durationMs: number): Promise<Round> {
    const cpuBefore = process.cpuUsage();
    const endsAt = performance.now() + durationMs;
    let operations = 0;
    let elapsedMs = 0;
    do {
      elapsedMs += await this.burst();
      operations += BURST;
    } while (performance.now() < endsAt);
    const { user, system } = process.cpuUsage(cpuBefore);
    return { operations, elapsedMs, clientCpuUs: user + system, latenciesUs: [] };
  }

  private async burst(): Promise<number> {
    const { command, channel, messages } = this.feed;
    this.received = 0;
    const limit = setTimeout(() => {
      throw new Error(`Only ${this.received} of ${BURST} messages came`);
    }, LONGEST_BURST_MS);
    const last = new Promise<number>((resolve) => {
      this.onLast = resolve;
    });
    const heard = await this.trigger.call('EVAL', PUBLISH, '0', command, channel, ...messages);
    if (heard !== BURST) throw new Error(`The server sent ${heard} messages, not ${BURST}`);
    const elapsedMs = await last;
    clearTimeout(limit);
    return elapsedMs;
  }

  private onMessage(message: unknown, channel: unknown): void {
    const { feed } = this;
    const turn = this.received++;
    if (turn === 0) this.firstAt = performance.now();
    if (turn >= BURST || channel !== feed.channel || message !== feed.messages[turn % feed.messages.length]) {
      // Outside the listener, whose errors a client may swallow.
      process.nextTick(() => {
        throw new Error(`Message ${turn} of a burst is wrong: ${message} on ${channel}`);
      });
    }
    if (turn === BURST - 1) this.onLast(performance.now() - this.firstAt);
  }
}
