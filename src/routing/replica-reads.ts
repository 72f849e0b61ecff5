import type { SlotwiseError } from '../base/errors';
import type { CallSettings, ReadFrom } from '../base/options';
import { now } from '../base/timers';
import type { CommandSpec } from '../commands';
import type { PendingCommand } from '../connection/matcher';
import type { Node } from '../nodes/node';
import { Frame } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import type { Shard } from '../topology/topology';
import { NO_SLOT, type Request } from './request';
import { ANY_ORDER, TO_PRIMARY, TO_REPLICA } from './route';

/** A cursor holds for one server only, and `TOUCH` is for the primary's eviction. */
const PRIMARY_ONLY = new Set(['HSCAN', 'SSCAN', 'ZSCAN', 'CLUSTERSCAN', 'TOUCH']);

/** Lets a request go to a replica, if it is a read that one can serve. */
export function allowReplica(request: Request): void {
  if (request.route !== TO_PRIMARY || request.slot === NO_SLOT || !isForReplicas(request.spec)) return;
  request.route = TO_REPLICA;
  request.lock = undefined;
}

function isForReplicas({ readOnly, name }: CommandSpec): boolean {
  return readOnly && !PRIMARY_ONLY.has(name);
}

/** The reader of the replica that suits `readFrom`, or nothing if the primary should serve. */
export function chooseReplica(shard: Shard, readFrom: ReadFrom): Node | undefined {
  const time = now();
  const { primary, replicas } = shard;
  const byLatency = readFrom === 'nearest';
  const zone = typeof readFrom === 'object' ? readFrom.zone : undefined;
  if (byLatency && replicas.length > 0) primary.profile.refresh(time);
  let best: Node | undefined;
  let bestMs = primary.failure ? Infinity : primary.profile.latencyMs;
  shard.turn = (shard.turn + 1) % Math.max(1, replicas.length);
  for (let i = 0; i < replicas.length; i++) {
    const replica = replicas[(shard.turn + i) % replicas.length] as Node;
    if (zone !== undefined && replica.profile.zone !== undefined && replica.profile.zone !== zone) continue;
    const { reader } = replica;
    // This also dials it, and so finds out when one that failed is back.
    reader.profile.refresh(time);
    if (reader.failure !== undefined || reader.isExcluded) continue;
    // It may be empty, so it serves only while the primary cannot.
    if (reader.profile.isOutOfSync && !primary.failure) continue;
    if (byLatency) {
      if (reader.profile.latencyMs >= bestMs) continue;
      bestMs = reader.profile.latencyMs;
    } else if (zone !== undefined && (replica.profile.zone ?? reader.profile.zone) !== zone) continue;
    else if (reader.open) return reader;
    best = reader;
  }
  return best;
}

/** Whether a replica's reply might be that of a key which has just migrated away. */
export function looksEmpty(reply: RawReply, { word }: CommandSpec): boolean {
  if (Array.isArray(reply)) return word === 'MGET' ? reply.includes(null) : reply.every(isNothing);
  return isNothing(reply) || (word === 'TYPE' && reply === 'none');
}

function isNothing(reply: RawReply): boolean {
  return typeof reply === 'number' ? reply <= 0 : reply === null || (reply as string).length === 0;
}

/**
 * Whether its keys are counted with it: because only that can show one of them missing on this node, or because it may
 * be too slow to repeat on the primary for an empty result. Hooks have a check of their own.
 */
export function needsExists({ spec, keys, hooks }: Request, { isReader, profile }: Node): boolean {
  return (
    isReader &&
    !profile.missesAreReliable &&
    spec.word !== 'MGET' &&
    (Array.isArray(keys) || !spec.fast) &&
    hooks === undefined
  );
}

/** Sends `EXISTS` behind a read, and makes the reply empty if a key was not there. If all were, it needs no confirming. */
export class ReadWithExists implements PendingCommand {
  readonly frame: Frame;
  replies = 2;
  readonly asking = false;
  readonly spec: CommandSpec;
  readonly settings: CallSettings;
  readonly receiver: object;

  constructor(private readonly request: Request) {
    this.spec = request.spec;
    this.settings = request.settings;
    this.receiver = request.receiver;
    this.frame = new Frame(request.frame.word, request.frame.fields);
    this.frame.next = new Frame('EXISTS', request.keyList);
  }

  get buffers(): boolean {
    return this.request.buffers;
  }

  get expiresAt(): number {
    return this.request.expiresAt;
  }

  get settled(): boolean {
    return this.request.settled;
  }

  get written(): boolean {
    return this.request.written;
  }

  set written(written: boolean) {
    this.request.written = written;
  }

  onReply(replies: RawReply, unsafeInteger: bigint | undefined): void {
    const [reply = null, count] = replies as RawReply[];
    const { request } = this;
    const hasAll = count === request.keyList.length;
    if (hasAll && !(reply instanceof Error)) request.route = ANY_ORDER;
    // What the node knows may have been learned since. An empty reply would then be believed.
    const stands = hasAll || !Array.isArray(request.keys) || request.node?.profile.missesAreReliable;
    request.onReply(stands ? reply : null, unsafeInteger);
  }

  onShed(isGuess: boolean): void {
    this.request.onShed(isGuess);
  }

  onLost(error: SlotwiseError): void {
    this.request.onLost(error);
  }
}
