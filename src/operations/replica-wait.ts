import type { SlotwiseError } from '../base/errors';
import { blockingMs, type CommandFacts, lookup } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { NO_SLOT, Request } from '../routing/request';
import { Session } from '../routing/session';
import { merge } from './merge';
import { mapLoaded } from './node-call';
import { Deferred, type Scope, withOptions } from './scope';

/** What a primary says once a failover has made it a replica, which can vouch for nothing. */
const DEMOTED = /^UNBLOCKED force unblock|^ERR WAIT(AOF)? cannot be used with replica/;

export function isWait({ word }: CommandFacts): boolean {
  return word === 'WAIT' || word === 'WAITAOF';
}

/** The `WAIT` that ends a pipeline. It counts only its own connection's writes, so the pipeline runs on leased ones. */
export class ReplicaWait {
  private readonly session = new Session('blocking');
  private readonly fields: Field[];
  private readonly facts: CommandFacts;

  constructor(
    private readonly scope: Scope,
    facts: CommandFacts,
    args: unknown[],
  ) {
    this.fields = toFields(facts.name, args);
    this.facts = { ...facts, repeatable: true };
  }

  /** Takes the leases first, so that no request keeps others waiting in its slot while it waits for one. */
  async leaseFor(requests: readonly Request[]): Promise<void> {
    const { router, settings } = this.scope;
    if (!router.topology.loaded) await mapLoaded(this.scope, this.facts.name);
    const slots = new Map(requests.map(({ slot }) => [router.topology.owners[slot], slot]));
    const facts = { ...(lookup('PING') as CommandFacts), name: this.facts.name };
    const leased = [...slots.values()].map((slot) => {
      const deferred = new Deferred();
      const request = new Request(facts, slot, undefined, new Frame('PING', []), settings, deferred, 0);
      request.session = this.session;
      request.ordered = false;
      router.submit(request);
      return deferred.promise.catch((error) => {
        if (error.code !== 'NOPERM') throw error;
      });
    });
    const failure = (await Promise.allSettled(leased)).find(({ status }) => status === 'rejected');
    if (failure?.status === 'rejected') throw failure.reason;
    for (const request of requests) {
      request.session = this.session;
      request.ordered ||= request.mayUseReplica;
      request.mayUseReplica = false;
    }
  }

  /** Asks on each connection that wrote, and gives the smallest count. */
  async run(): Promise<Reply> {
    const { facts, fields, session, scope } = this;
    const { settings } = withOptions(scope, {
      timeoutMs: scope.settings.timeoutMs + (blockingMs(facts, fields) ?? 0),
    });
    const loans =
      session.written.size > 0 ? [...session.written] : session.latest ? [session.latest.loan] : [];
    const none = facts.word === 'WAIT' ? 0 : [0, 0];
    if (loans.length === 0) return none;
    const answers = loans.map((loan) => {
      const deferred = new Deferred<Reply>();
      const request = new Request(
        facts,
        NO_SLOT,
        undefined,
        new Frame(facts.word, fields),
        settings,
        deferred,
        0,
      );
      scope.router.submitOn(loan, request);
      return deferred.promise.catch((error: SlotwiseError) => {
        if (DEMOTED.test(error.message)) return none;
        throw error;
      });
    });
    return merge(facts.name, 'min', await Promise.allSettled(answers));
  }

  release(): void {
    this.session.release();
  }
}
