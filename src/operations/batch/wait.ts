import type { SlotwiseError } from '../../base/errors';
import { blockingMs, type CommandSpec, lookup } from '../../commands';
import { type Field, Frame, toFields } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { NO_SLOT, Request } from '../../routing/request';
import { onLease } from '../../routing/route';
import { Session } from '../../routing/session';
import { merge } from '../cluster-wide/merge';
import { type CallContext, Deferred, mapLoaded, withOptions } from '../context';

/** What a primary says once a failover has made it a replica, which can vouch for nothing. */
const DEMOTED = /^UNBLOCKED force unblock|^ERR WAIT(AOF)? cannot be used with replica/;

export function isWait({ word }: CommandSpec): boolean {
  return word === 'WAIT' || word === 'WAITAOF';
}

/** The `WAIT` that ends a pipeline. It counts only its own connection's writes, so the pipeline runs on leased ones. */
export class ReplicaWait {
  private readonly session = new Session('blocking', () => this.onPoolFull());
  private onPoolFull = (): void => {};
  private readonly fields: Field[];
  private readonly spec: CommandSpec;

  constructor(
    private readonly context: CallContext,
    spec: CommandSpec,
    args: unknown[],
  ) {
    this.fields = toFields(spec.name, args);
    this.spec = { ...spec, retryable: true };
  }

  /** Takes the leases first, so that no request keeps others waiting in its slot while it waits for one. */
  async leaseFor(requests: readonly Request[], onPoolFull: () => void): Promise<void> {
    this.onPoolFull = onPoolFull;
    const { router, settings } = this.context;
    if (!router.topology.loaded) await mapLoaded(this.context, this.spec.name);
    const slots = new Map(requests.map(({ slot }) => [router.topology.owners[slot], slot]));
    const spec = { ...(lookup('PING') as CommandSpec), name: this.spec.name };
    const leased = [...slots.values()].map((slot) => {
      const deferred = new Deferred();
      const request = new Request(spec, slot, undefined, new Frame('PING', []), settings, deferred, 0);
      request.route = this.session.route(false);
      router.submit(request);
      return deferred.promise.catch((error) => {
        if (error.code !== 'NOPERM') throw error;
      });
    });
    const failure = (await Promise.allSettled(leased)).find(({ status }) => status === 'rejected');
    if (failure?.status === 'rejected') throw failure.reason;
    const inOrder = this.session.route(true);
    const enlist = (request: Request): Request => {
      const { route } = request;
      if (route.kind === 'placeholder') {
        const plan = (): Request | undefined => {
          const planned = route.plan();
          return planned && enlist(planned);
        };
        request.route = { ...route, plan };
      } else if (route.kind !== 'blocking') request.route = inOrder;
      return request;
    };
    requests.forEach(enlist);
  }

  /** Asks on each connection that wrote, and gives the smallest count. */
  async run(): Promise<Reply> {
    const { spec, fields, session, context } = this;
    const blockMs = blockingMs(spec, fields) ?? 0;
    const { settings } = withOptions(context, { timeoutMs: context.settings.timeoutMs + blockMs });
    if (settings.deadline) settings.deadline.expiresAt += blockMs;
    const leases =
      session.written.size > 0 ? [...session.written] : session.latest ? [session.latest.lease] : [];
    const none = spec.word === 'WAIT' ? 0 : [0, 0];
    if (leases.length === 0) return none;
    const answers = leases.map((lease) => {
      const deferred = new Deferred<Reply>();
      const request = new Request(
        spec,
        NO_SLOT,
        undefined,
        new Frame(spec.word, fields),
        settings,
        deferred,
        0,
      );
      request.route = onLease(lease);
      context.router.submit(request);
      return deferred.promise.catch((error: SlotwiseError) => {
        if (DEMOTED.test(error.message)) return none;
        throw error;
      });
    });
    return merge(spec.name, 'min', await Promise.allSettled(answers));
  }

  release(): void {
    this.session.release();
  }
}
