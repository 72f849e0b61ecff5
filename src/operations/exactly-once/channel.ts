import { detached, now } from '../../base/timers';
import { type Connection, sendDirect } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import type { Field } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { keySlot } from '../../protocol/slot';
import type { Request } from '../../routing/request';
import type { Topology } from '../../topology/topology';
import type { Channels } from './channels';
import { Group } from './group';
import { Ledger } from './ledger';
import { groupScript } from './lua';
import { opening, proofFor, randomSlots } from './opening';
import { Recovery } from './recovery';
import type { Write } from './write';

/** In place of a slot: the ledger that serves them all. */
const ANY_SLOT = -1;
/** For how long after a write was turned away the others in its slot ask where their keys are, which saves them a round trip. */
const MOVING_MS = 2000;
/** A group is shed whole, so on a congested connection its writes must have about the same deadline. */
const CONGESTED_SPAN_MS = 5;

/** The exactly-once writes of one connection: it gathers them into groups, and keeps a ledger open for those. */
export class Channel {
  readonly topology: Topology;
  /** The node's `INFO` as this connection began to write, if it would give that. */
  firstInfo: Promise<RawReply> | undefined = undefined;
  private readonly plainScript = groupScript([]);
  private readonly ledgers = new Map<number, Ledger>();
  private cannotSpanSlots = false;
  /** The groups that may take more writes, newest first; those that have been written; and those that wait for a ledger. */
  private filling: Group[] = [];
  private readonly unanswered = new Set<Group>();
  private waiting: Group[] = [];
  private recovery: Recovery | undefined = undefined;

  constructor(
    readonly channels: Channels,
    readonly connection: Connection,
    readonly node: Node,
  ) {
    this.topology = channels.router.topology;
  }

  get declaresKeys(): boolean {
    return !this.channels.spanSlots || this.topology.standalone;
  }

  /** Whether the write would have to wait for the ledger that serves every slot. */
  lacksLedgerFor(request: Request): boolean {
    const shared = this.ledgers.get(ANY_SLOT);
    return !this.cannotSpanSlots && !(shared?.state === 'open' && shared.admits(request));
  }

  add(write: Write, eager: boolean): void {
    const { connection } = this;
    const ledger = this.ledgerFor(write);
    const script =
      ledger.state === 'open' && !write.awaitsRead && !this.isBarred(write)
        ? (write.work?.script ?? this.plainScript)
        : undefined;
    const { asking, buffers, expiresAt } = write.request;
    let group: Group | undefined;
    for (const one of this.filling) {
      const isAlike =
        one.ledger === ledger && one.script === script && one.asking === asking && one.buffers === buffers;
      if (isAlike && one.isOpen) group ??= one;
    }
    // Joining a group overtakes what was sent after it, which does no harm only if none of that is for its slot.
    const goesAlone = this.mayBeRefused(write, ledger);
    const mayJoin =
      group?.hasRoomFor(write) &&
      !goesAlone &&
      (connection.newest === group || this.channels.router.isAloneInSlot(write.request)) &&
      !(connection.congestion.isCongested && Math.abs(expiresAt - group.expiresAt) > CONGESTED_SPAN_MS);
    if (group === undefined || !mayJoin) {
      if (group) group.isFull = true;
      group = new Group(this, ledger, script, write);
      this.filling = [group, ...this.filling.filter(({ isOpen }) => isOpen)];
      if (script === undefined) this.waiting.push(group);
      group.add(write);
      group.isFull ||= goesAlone;
      connection.send(group);
    } else group.add(write);
    if (group.isFull && eager) connection.flushEarly();
  }

  /** Whether the write may not run on this node, where an earlier attempt's effect may have migrated to. */
  isBarred({ onlyShard }: Write): boolean {
    return onlyShard !== undefined && onlyShard !== this.node.shardId;
  }

  noteMoving(slot: number): void {
    this.channels.moving.set(slot, now() + MOVING_MS);
  }

  isMoving(slot: number): boolean {
    const { moving } = this.channels;
    if (moving.size === 0) return false;
    if ((moving.get(slot) ?? Infinity) <= now()) moving.delete(slot);
    return moving.has(slot);
  }

  onWritten(group: Group): void {
    this.unanswered.add(group);
    this.forgetEnded();
  }

  /** Lets go of the groups that take no more writes, and of those whose writes have all settled. */
  forgetEnded(): void {
    this.filling = this.filling.filter(({ isOpen }) => isOpen);
    if (this.waiting.length > 0) this.waiting = this.waiting.filter(({ settled }) => !settled);
  }

  /** Each group runs only if the one before it did, so after a refusal the ledger is of no more use. */
  onAnswered(group: Group, hasRun: boolean): void {
    const { ledger, number } = group;
    this.unanswered.delete(group);
    if (number === 0) {
      this.waiting = this.waiting.filter((other) => other !== group);
      return;
    }
    ledger.answered = number;
    if (!hasRun || ledger.state === 'abandoned') this.abandon(ledger);
  }

  onLost(group: Group): void {
    this.recovery ??= new Recovery(this, this.unanswered);
    this.recovery.add(group);
  }

  abandonAll(): void {
    for (const ledger of this.ledgers.values()) this.abandon(ledger);
  }

  /** It takes no more writes, and is deleted once no receipt in it can be needed. */
  abandon(ledger: Ledger): void {
    const mayExist = ledger.refusal === undefined;
    ledger.state = 'abandoned';
    for (const key of [ANY_SLOT, ledger.slot]) if (this.ledgers.get(key) === ledger) this.ledgers.delete(key);
    if (mayExist && ledger.answered === ledger.written) this.channels.sweeper.add(ledger);
  }

  /** A proxy that wants a script's keys in one slot refuses the whole group for one write that has others. */
  private mayBeRefused({ request }: Write, { slot }: Ledger): boolean {
    return (
      this.cannotSpanSlots && this.topology.hasOneSlot && request.keyList.some((key) => keySlot(key) !== slot)
    );
  }

  private ledgerFor({ request }: Write): Ledger {
    const { ledgers, topology, node } = this;
    const { asking, settings } = request;
    const shared = ledgers.get(ANY_SLOT);
    if (shared?.admits(request)) return shared;
    // A proxy goes by the key's real slot, whatever the router counts it as.
    const slot = topology.hasOneSlot ? keySlot(request.keyList[0] as Field) : request.slot;
    // A node that is importing its first slots has no other to keep a ledger in.
    const spans =
      (this.channels.spanSlots || !this.cannotSpanSlots) && (!asking || topology.shards.has(node));
    const key = spans ? ANY_SLOT : slot;
    const present = ledgers.get(key);
    if (present?.admits(request)) return present;
    for (const former of spans ? [...ledgers.values()] : present ? [present] : []) this.abandon(former);
    const ledger = new Ledger(
      (spans ? randomSlots(topology, 1, (owner) => owner === node)[0] : slot) ?? slot,
      settings.timeoutMs,
    );
    ledgers.set(key, ledger);
    detached(() => this.open(ledger, spans, asking));
    return ledger;
  }

  /** The writes that wait for it are answered after it, and are then sent again. */
  private open(ledger: Ledger, spans: boolean, asking: boolean): void {
    const { connection, channels, topology, node } = this;
    const proof = spans && !channels.spanSlots ? proofFor(topology, node, ledger) : undefined;
    this.firstInfo ??= sendDirect(connection, ['INFO']).catch(() => null);
    const onAnswer = (answer: Error | boolean): void => {
      if (answer instanceof Error) ledger.refusal = answer;
      this.cannotSpanSlots ||= answer === false;
      if (answer !== true || ledger.state === 'abandoned') {
        this.abandon(ledger);
        return;
      }
      channels.spanSlots ||= spans;
      ledger.state = 'open';
      for (const { writes } of this.waiting)
        for (const { request } of writes) channels.router.holdSlot(request.slot);
      channels.sweeper.sweep();
    };
    connection.send(opening(ledger, asking, proof, onAnswer));
  }
}
