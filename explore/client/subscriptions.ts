import type { Sighting } from '../history';
import { CHANNEL, isSharded, keysOf, MATCHED_CHANNEL, PATTERN } from '../keys';
import type { Recorder } from './recorder';
import type { Turn } from './turn';

/** Listens for as long as the client is open, to each channel from a context of its own. */
export function subscribeToAll(
  { redis, call, terms, isRedis6 }: Turn,
  tags: string[],
  recorder: Recorder,
): void {
  // A client that is closing would speak for its successor.
  const note = (sighting: Sighting): unknown => terms.closedAt ?? recorder.note(sighting);
  const sharded = isRedis6 ? [] : tags.map((tag) => keysOf(tag).shardedChannel);
  for (const channel of [CHANNEL, MATCHED_CHANNEL, ...sharded]) {
    const context = {};
    const listener = (token: string): void => {
      note({ type: 'message', channel, token });
      if (recorder.context.getStore() !== context)
        recorder.complain("a listener ran in another caller's context", channel);
    };
    const options = { onGap: () => note({ type: 'gap', channel }) };
    const subscribe = (): Promise<unknown> => {
      if (channel === MATCHED_CHANNEL) return redis.psubscribe(PATTERN, listener, options);
      return redis[isSharded(channel) ? 'ssubscribe' : 'subscribe'](channel, listener, options);
    };
    const intent = isSharded(channel) ? { key: channel } : { needs: ['every primary' as const] };
    // The subscription rightly keeps its context, so that is not the one that the recorder watches.
    const subscribed = recorder.context.run(context, subscribe);
    void call(intent, async () => {
      await subscribed;
      note({ type: 'subscribed', channel });
    });
  }
}
