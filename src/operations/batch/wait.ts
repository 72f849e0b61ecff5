import type { SlotwiseError } from '../../base/errors';
import type { CallSettings } from '../../base/options';
import { blockingMs, type CommandSpec, lookup } from '../../commands';
import type { Lease } from '../../nodes/lease';
import { unblock } from '../../nodes/unblock';
import { type Field, Frame, toFields } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { interrupted } from '../../routing/errors';
import { NO_SLOT, Request } from '../../routing/request';
import { onLease } from '../../routing/route';
import { Session } from '../../routing/session';
import { merge } from '../cluster-wide/merge';
import { type CallContext, Deferred, withOptions } from '../context';

/** What a primary says once a failover has made it a replica, which can vouch for nothing. */
const DEMOTED = /^UNBLOCKED force unblock|^ERR WAIT(AOF)? cannot be used with replica/;

/** How long replicas have to answer once the client is closing. */
const CLOSING_WAIT_MS = 250;

export function isWait({ word }: CommandSpec): boolean {
  return word === 'WAIT' || word === 'WAITAOF';
}

/** The `WAIT` that ends a pipeline. It counts only its own connection's writes, so the pipeline runs on leased ones. */
export class ReplicaWait {
  private readonly session = new Session('blocking', () => this.onPoolFull());
  private onPoolFull = (): void => {};
  /** Aborted waits, whose connections are kept once the server has ended them. */
  private readonly unblocking: Promise<void>[] = [];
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
    const { topology } = this.context.router;
    // Until one has its lease there may be no map, by which to tell their nodes apart.
    if (!topology.loaded && requests[0]) await this.lease(requests[0].slot);
    const slots = new Map(requests.map(({ slot }) => [topology.owners[slot], slot]));
    const leased = await Promise.allSettled([...slots.values()].map((slot) => this.lease(slot)));
    for (const result of leased) if (result.status === 'rejected') throw result.reason;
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
    const answers = leases.map((lease) =>
      (context.router.shutdown.begun ? this.askBriefly(lease) : this.ask(lease, spec, settings)).catch(
        (error: SlotwiseError) => {
          if (DEMOTED.test(error.message)) return none;
          if (error.code === 'ABORTED' && lease.pooled)
            this.unblocking.push(unblock(lease.pooled, lease.node));
          throw error;
        },
      ),
    );
    return merge(spec.name, 'min', await Promise.allSettled(answers));
  }

  release(): void {
    void Promise.all(this.unblocking).then(() => this.session.release());
  }

  private async lease(slot: number): Promise<void> {
    const { router, settings } = this.context;
    const spec = { ...(lookup('PING') as CommandSpec), name: this.spec.name };
    const deferred = new Deferred();
    const request = new Request(spec, slot, undefined, new Frame('PING', []), settings, deferred, 0);
    request.route = this.session.route(false);
    router.submit(request);
    await deferred.promise.catch((error) => {
      if (error.code !== 'NOPERM') throw error;
    });
  }

  private ask(lease: Lease, spec: CommandSpec, settings: CallSettings): Promise<Reply> {
    const deferred = new Deferred<Reply>();
    const frame = new Frame(spec.word, this.fields);
    const request = new Request(spec, NO_SLOT, undefined, frame, settings, deferred, 0);
    request.route = onLease(lease);
    this.context.router.submit(request);
    return deferred.promise;
  }

  /** `close` admits no blocking command, but replicas in good health answer at once. */
  private async askBriefly(lease: Lease): Promise<Reply> {
    const { settings } = withOptions(this.context, { timeoutMs: CLOSING_WAIT_MS });
    try {
      return await this.ask(lease, { ...this.spec, blocking: undefined }, settings);
    } catch (error) {
      if ((error as SlotwiseError).code !== 'TIMEOUT') throw error;
      const reason = `was waiting for the replicas of ${lease.node.label}`;
      const ended = { command: this.spec.name, spec: this.spec, settings, written: true };
      throw interrupted(ended, 'CLOSED', { reason, node: lease.node });
    }
  }
}
