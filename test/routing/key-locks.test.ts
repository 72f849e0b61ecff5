import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KeyLocks, SENT_WHOLE } from '../../src/routing/key-locks';

const call = fc.record({
  keys: fc.subarray(['a', 'b', 'c', 'd'], { minLength: 1 }),
  kind: fc.constantFrom('plain', 'exclusive', 'group', 'by hash', 'whole'),
  isPaused: fc.boolean(),
});

const LOCKS = {
  plain: () => undefined,
  exclusive: (keys) => ({ keys }),
  group: (keys) => ({ keys, shareGroup: 'group' }),
  'by hash': (keys) => ({ keys, shareGroup: 'script', mayBeMissing: true }),
  whole: (keys) => ({ keys, shareGroup: SENT_WHOLE }),
};

const overlap = (one, other) => one.keyList.some((key) => other.keyList.includes(key));

function mayFlyTogether({ lock: earlier }, { lock: later }) {
  if (earlier === undefined) return true;
  if (earlier.shareGroup === undefined) return false;
  return (
    earlier.shareGroup === later?.shareGroup || (earlier.shareGroup === SENT_WHOLE && later?.mayBeMissing)
  );
}

test('requests on a key are sent in order, never beside one that locks them out, and all in the end', () => {
  const steps = fc.array(fc.oneof(call, fc.record({ settle: fc.nat() }), fc.record({ resume: fc.nat() })), {
    maxLength: 40,
    size: 'max',
  });
  const property = fc.property(steps, (script) => {
    const live = [];
    const locks = new KeyLocks((request) => {
      expect([request.isSent, request.isPaused]).toEqual([false, false]);
      for (const earlier of live.slice(0, live.indexOf(request)).filter((other) => overlap(other, request)))
        expect([earlier.isSent, Boolean(mayFlyTogether(earlier, request))]).toEqual([true, true]);
      request.isSent = true;
    });
    const resume = (request) => {
      if (!request?.isPaused) return;
      request.isPaused = false;
      locks.resume(request);
    };
    for (const step of script) {
      if ('resume' in step) resume(live[step.resume % live.length]);
      else if ('settle' in step)
        for (const request of live.splice(step.settle % live.length, 1)) locks.leave(request);
      else {
        const { keys, kind, isPaused } = step;
        const request = { keys, slot: 0, keyList: keys, lock: LOCKS[kind](keys), isPaused, isSent: false };
        live.push(request);
        locks.enter(request, isPaused);
      }
    }
    while (live.length > 0) {
      resume(live[0]);
      expect(live[0].isSent).toBe(true);
      locks.leave(live.shift());
    }
    expect(locks.active).toBe(false);
  });
  fc.assert(property, { seed: 13, numRuns: 2000 });
});
