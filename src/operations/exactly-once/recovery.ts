import { Deadline } from '../../base/deadlines';
import { SlotwiseError } from '../../base/errors';
import { callSettings, DEFAULT_CALL_SETTINGS } from '../../base/options';
import { now, queueMicrotask, sleep } from '../../base/timers';
import { unexpectedReply } from '../../commands/replies';
import type { Node } from '../../nodes/node';
import { Frame } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { type RequestHooks, RetryState } from '../../routing/request';
import type { Router } from '../../routing/router';
import { sendToNode } from '../node-call';
import { UNFENCED } from '../scripts/script';
import type { Channel } from './channel';
import type { Group } from './group';
import { LEDGER_MISSING, LEDGER_SCRIPT, NOT_RUN, RESOLVE, refusalIn, UNKNOWABLE } from './lua';
import { ownSpec, sendToLedger } from './sweeper';
import type { Write } from './write';

/** A group has not run; or it has left no trace on its own shard, which is all that is known after a failover. */
type Absence = 'not run' | 'not on its shard';
/** Its receipt, its absence, or why neither can be known. */
type Finding = RawReply[] | Absence | { reason: string; cause?: SlotwiseError };

const FULL_BACKLOG_RETRY_MS = 50;

/** A field of `INFO`. */
function infoField(info: unknown, name: string): string | undefined {
  return new RegExp(`^${name}:(\\S+)`, 'm').exec(String(info))?.[1];
}

/** Whether two answers to `INFO` are from one process, which has been a primary all the while. */
function isUnbroken(before: unknown, after: unknown): boolean {
  const isSame = (name: string): boolean => infoField(after, name) === infoField(before, name);
  const wasPromoted = !isSame('master_replid2') && infoField(after, 'second_repl_offset') !== '-1';
  return (
    infoField(after, 'run_id') !== undefined &&
    isSame('run_id') &&
    infoField(after, 'role') === 'master' &&
    !wasPromoted
  );
}

/** Finds out what became of the groups on a lost connection, and then ends their writes' attempts, in order. */
export class Recovery {
  private readonly groups = new Set<Group>();
  private readonly router: Router;
  private readonly deadline = new Deadline(Infinity, undefined);
  private readonly settings = callSettings(DEFAULT_CALL_SETTINGS, {
    timeoutMs: Infinity,
    bigints: true,
    deadline: this.deadline,
  });

  constructor(
    private readonly channel: Channel,
    unanswered: Iterable<Group>,
  ) {
    this.router = channel.channels.router;
    for (const group of unanswered) this.add(group);
    // By then the connection has handed over the unwritten groups too.
    queueMicrotask(() => void this.run());
  }

  /** Its writes stay in flight meanwhile, so new requests for their slots must wait. */
  add(group: Group): void {
    this.groups.add(group);
    for (const { request } of group.writes) this.router.holdSlot(request.slot);
  }

  private async run(): Promise<void> {
    const { channel, router } = this;
    const groups = [...this.groups];
    const inDoubt = groups.filter(({ number, settled }) => number > 0 && !settled);
    const awaited = new Set(
      inDoubt.flatMap(({ writes }) => writes).filter(({ request }) => !request.settled),
    );
    for (const write of awaited) {
      const { request } = write;
      request.written = false;
      request.retry ??= new RetryState();
      request.retry.inDoubt = true;
      write.onSettled = () => awaited.delete(write) && awaited.size === 0 && router.cancel(this.deadline);
    }
    const findings = new Map(
      await Promise.all(inDoubt.map(async (group) => [group, await this.find(group)] as const)),
    );
    for (const write of awaited) write.onSettled = undefined;
    for (const group of groups) {
      const finding = findings.get(group) ?? 'not run';
      if (Array.isArray(finding)) {
        for (const { request } of group.writes) request.written = true;
        channel.node.counters.retries += finding.length;
        group.deliver(finding);
      } else for (const write of group.writes) this.conclude(write, group, finding);
      group.ledger.answered = group.ledger.written;
    }
    for (const ledger of new Set(groups.map(({ ledger }) => ledger))) channel.abandon(ledger);
    channel.channels.sweeper.sweep();
  }

  private conclude(
    write: Write,
    { number, shardId, ledger }: Group,
    finding: Exclude<Finding, RawReply[]>,
  ): void {
    const { request } = write;
    if (typeof finding === 'object') {
      write.unknowable(finding.reason, finding.cause);
      return;
    }
    if (finding === 'not on its shard') write.onlyShard ??= shardId ?? {};
    write.hasNotRun();
    // One that is lost again may be what ends the connections, and the router tries such a write apart from the rest.
    request.written = number > 0 && write.wasLost;
    write.wasLost ||= number > 0;
    const isUnreadable = ledger.refusal instanceof SlotwiseError;
    request.onLost((isUnreadable ? ledger.refusal : this.channel.connection.failure) as SlotwiseError);
  }

  /** The ledger is asked wherever it now is, like any key. */
  private async find(group: Group): Promise<Finding> {
    const { ledger, number, buffers, writes } = group;
    let source: Node | undefined;
    const hooks: RequestHooks = {
      fenced: UNFENCED,
      afterReply(reply, { node }) {
        source = node;
        const isAnswer = Array.isArray(reply)
          ? reply.length === writes.length
          : reply === LEDGER_MISSING || reply === NOT_RUN || reply === UNKNOWABLE;
        const refusal = refusalIn(reply);
        if (!isAnswer && !refusal) throw unexpectedReply(LEDGER_SCRIPT);
        return refusal ?? reply;
      },
    };
    try {
      const frame = new Frame('EVAL', [RESOLVE, '1', ledger.name, String(number)]);
      const reply = await sendToLedger(
        this.router,
        callSettings(this.settings, { buffers }),
        ledger,
        frame,
        hooks,
      );
      if (Array.isArray(reply)) return reply;
      if (reply === NOT_RUN) return await this.judgeAbsence(group, source as Node);
      return {
        reason:
          reply === LEDGER_MISSING
            ? 'its ledger is gone (expired, evicted, flushed or lost in a failover)'
            : 'its receipt is incomplete',
      };
    } catch (error) {
      const cause = error as SlotwiseError;
      if (cause.code !== 'QUEUE_FULL')
        return { reason: `its ledger could not be read: ${cause.message}`, cause };
      await sleep(FULL_BACKLOG_RETRY_MS);
      return this.find(group);
    }
  }

  /** A server that has lost writes, in a failover or a restart, may have a ledger from before the group ran. */
  private async judgeAbsence({ shardId, primaries, writtenAt }: Group, source: Node): Promise<Finding> {
    const { node, firstInfo, topology } = this.channel;
    const isSuccessor = (other: Node): boolean =>
      other !== node && shardId !== undefined && other.shardId === shardId;
    if (isSuccessor(source)) return 'not on its shard';
    const isReplaced = [...topology.shards.keys()].some(isSuccessor);
    const [before, own, its] = await Promise.all([
      firstInfo,
      !isReplaced && this.infoOf(node),
      source !== node && this.infoOf(source),
    ]);
    // The ledger has migrated, and its new shard may have lost its receipt while the writes stayed here.
    const wasNeverPromoted = primaries.has(source) || infoField(its, 'second_repl_offset') === '-1';
    const hasStayedUp = (Number(infoField(its, 'uptime_in_seconds')) - 1) * 1000 > now() - writtenAt;
    if (source !== node && !(wasNeverPromoted && hasStayedUp))
      return { reason: 'its ledger has migrated to a node that may have lost writes' };
    return isUnbroken(before, own) ? 'not run' : 'not on its shard';
  }

  private infoOf({ address }: Node): Promise<RawReply> {
    const settings = callSettings(this.settings, { failFast: true });
    return sendToNode(
      { router: this.router, settings },
      address,
      ownSpec('INFO'),
      new Frame('INFO', []),
    ).catch(() => null);
  }
}
