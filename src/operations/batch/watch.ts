import { backoffMs } from '../../base/backoff';
import { invalidArgument, type Outcome, quoteKeys, SlotwiseError } from '../../base/errors';
import type { ViewOptions } from '../../base/options';
import { SilenceTimer } from '../../base/stalls';
import { sleep } from '../../base/timers';
import { type CommandSpec, lookup } from '../../commands';
import { allowingFor } from '../../connection/congestion';
import { sendDirect } from '../../connection/connection';
import type { Lease } from '../../nodes/lease';
import { type Field, Frame, toFields } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { Request, RetryState } from '../../routing/request';
import { onLease } from '../../routing/route';
import { Session } from '../../routing/session';
import { distinctKeys, unsupported } from '../command';
import { commonSlot, refusal } from '../common-slot';
import { type CallContext, Deferred, withDeadline, withOptions } from '../context';
import { prefixed } from '../prefix';
import type { Committer } from './transaction';

const FRESH_READS: ViewOptions = { readFrom: 'primary', cache: false };
const FIRST_BACKOFF_MS = 2;
const LONGEST_BACKOFF_MS = 100;
/** How long a connection has to confirm `UNWATCH`, before it is ended instead of reused. */
const UNWATCH_MS = 1000;

/**
 * Runs `body` with the keys watched, again after each conflict, until it ends without one.
 * `body` is given the context to read with, and the committer for its transaction.
 */
export async function watch<T>(
  outer: CallContext,
  givenKeys: unknown,
  attempts: number,
  body: (context: CallContext, attempt: Attempt) => T,
): Promise<Awaited<T>> {
  const context = withDeadline(outer);
  const { router, settings, deadline } = context;
  if (settings.exactlyOnce) {
    throw unsupported(
      'WATCH',
      'exactlyOnce cannot cover watch(). Run it through with({ exactlyOnce: false })',
    );
  }
  const keys = toFields('watch', Array.isArray(givenKeys) ? [...givenKeys] : [givenKeys]).map((key) =>
    prefixed(settings.keyPrefix, key),
  );
  if (keys.length === 0) throw invalidArgument('watch() needs at least one key.', 'WATCH');
  let slot: number;
  try {
    slot = commonSlot(router.topology, 'watch()', keys);
  } catch (error) {
    return refusal(context, error);
  }
  const spec = { ...(lookup('WATCH') as CommandSpec), retryable: true };
  // The caller's function may hang, so the call as a whole is a wait.
  const limit = new Deferred<never>();
  limit.promise.catch(() => {});
  const whole = router.wait({ command: 'WATCH', slot }, settings, {
    resolve: () => {},
    reject: limit.reject,
  });
  const reads = withOptions(context, FRESH_READS);
  let attempt: Attempt | undefined;
  const interrupted = async ({ code, cause }: SlotwiseError): Promise<never> => {
    const why =
      code === 'TIMEOUT' ? `did not finish within timeoutMs (${settings.timeoutMs})` : 'was ended early';
    const reason = attempt?.conflict?.message ?? 'Its function had not returned.';
    const outcome = (await attempt?.end()) ?? 'not-applied';
    throw new SlotwiseError(code, `watch() of slot ${slot} ${why}. ${reason}`, {
      outcome,
      command: 'WATCH',
      cause,
    });
  };
  try {
    for (let count = 1; ; count++) {
      const current = await Attempt.begin(context, spec, slot, keys);
      attempt = current;
      const result = (async () => body(reads, current))();
      await Promise.race([result.catch(() => {}), limit.promise]).catch(interrupted);
      await current.end();
      if (current.conflict === undefined) return await result;
      if (count >= attempts) throw current.conflict;
      const pauseMs = backoffMs(count, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
      const isLast = deadline.leftMs() <= 2 * pauseMs;
      await Promise.race(isLast ? [limit.promise] : [sleep(pauseMs), limit.promise]).catch(interrupted);
    }
  } finally {
    whole.resolve();
  }
}

/** One run of the caller's function: from `WATCH` on a leased connection to `EXEC` on the same one. */
class Attempt implements Committer {
  /** Set if the transaction provably did not run, for a reason that another attempt may not meet. */
  conflict: SlotwiseError | undefined = undefined;
  /** `WATCH` does not see a key that is created on the other side of a migration. With this, `EXEC` is redirected. */
  readonly guard: { keys: Field[]; frame: Frame };
  private outcome: Promise<Outcome> | undefined = undefined;
  private ended = false;

  private constructor(
    private readonly context: CallContext,
    private readonly lease: Lease,
    private readonly asking: boolean,
    keys: Field[],
  ) {
    this.guard = { keys, frame: new Frame('EXISTS', keys) };
  }

  static async begin(context: CallContext, spec: CommandSpec, slot: number, keys: Field[]): Promise<Attempt> {
    const deferred = new Deferred();
    const session = new Session('normal');
    const request = new Request(
      spec,
      slot,
      distinctKeys(keys),
      new Frame('WATCH', keys),
      context.settings,
      deferred,
      0,
    );
    request.route = session.route(false);
    context.router.submit(request);
    try {
      await deferred.promise;
    } catch (error) {
      session.release();
      throw Object.assign(error as SlotwiseError, { outcome: 'not-applied' });
    }
    const { lease, asking } = session.latest as { lease: Lease; asking: boolean };
    session.release(lease);
    return new Attempt(context, lease, asking, keys);
  }

  commit(request: Request, replies: Promise<RawReply>): Promise<RawReply> {
    if (this.ended || this.outcome) {
      throw invalidArgument(
        'A watch guards one transaction, which must run before its function returns.',
        'EXEC',
      );
    }
    if (this.asking) request.retry = Object.assign(new RetryState(), { askAt: this.lease.node.address });
    const route = onLease(this.lease);
    request.route = route;
    this.context.router.submit(request);
    const committed = replies.then(
      (reply) => reply ?? this.retry(`${quoteKeys(this.guard.keys)} changed while being watched.`),
      (error: SlotwiseError) => {
        const mayRetry =
          error.outcome === 'not-applied' && (route.wasRefused || error.code === 'CONNECTION_LOST');
        if (mayRetry) this.retry(`Its transaction did not run: ${error.message}`, error);
        throw error;
      },
    );
    this.outcome = committed.then(
      () => 'applied',
      ({ outcome }: SlotwiseError) => outcome,
    );
    return committed;
  }

  /** Waits for any transaction that is on its way, and gives the connection back. */
  async end(): Promise<Outcome> {
    const isFirst = !this.ended;
    this.ended = true;
    const outcome = await this.outcome;
    const { lease } = this;
    if (outcome === 'applied') lease.end(true);
    else if (isFirst && lease.pooled) {
      const limitMs = allowingFor(2, lease.node.roundTripMs, UNWATCH_MS);
      const timer = new SilenceTimer(limitMs, () => lease.end(false));
      sendDirect(lease.pooled.connection, ['UNWATCH'])
        .then(
          () => lease.end(true),
          () => lease.end(false),
        )
        .finally(() => timer.cancel());
    }
    return outcome ?? 'not-applied';
  }

  private retry(message: string, cause?: SlotwiseError): never {
    const node = this.lease.node.label;
    this.conflict = new SlotwiseError('WATCH_CONFLICT', message, {
      outcome: 'not-applied',
      command: 'EXEC',
      node,
      cause,
    });
    throw this.conflict;
  }
}
