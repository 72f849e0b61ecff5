import { type CommandSpec, expand, keyPositions, resolve } from '../commands';
import { recycle, SHORTEST_RECYCLED } from '../protocol/buffer-pool';
import { type Field, Frame, toFields } from '../protocol/encode';
import { allowReplica } from '../routing/replica-reads';
import { type Receiver, Request, type RequestHooks } from '../routing/request';
import { MultiKeyCommand } from './batch/multi-key';
import { isSplittable } from './batch/multi-key-arguments';
import { wholeClusterCall } from './cluster-wide/broadcast';
import { checkSupported, commandRequest, distinctKeys, placeholder } from './command';
import { commonSlot, refusal } from './common-slot';
import { type CallContext, Deferred, forward } from './context';
import type { Command } from './exactly-once/work';
import { protect, writeOf } from './exactly-once/write';
import { prefixed } from './prefix';
import type { DefinedScript } from './scripts/defined';
import { readsByPattern, runsLua } from './scripts/registry';
import type { ScriptCall } from './scripts/script';
import { SlotGuard, usesOneKey } from './scripts/slot-guard';

/** Runs one command. */
export function call(context: CallContext, named: CommandSpec, given: unknown[]): Promise<unknown> {
  const { router } = context;
  const deferred = new Deferred();
  try {
    const spec = resolve(named, given);
    checkSupported(spec);
    if (!spec.singleKey && isSplittable(spec)) {
      const split = new MultiKeyCommand(spec, given, context, deferred, 0);
      const pieces = split.pieces(false);
      if (pieces.length === 0) split.finish();
      router.submitAll(pieces);
    } else if (spec.fanOut !== undefined) {
      return router.shutdown.during(wholeClusterCall(context, spec, expand(spec, given)));
    } else {
      router.submit(planCommand(context, spec, expand(spec, given), deferred, 0));
    }
  } catch (error) {
    return refusal(context, error);
  }
  return deferred.promise;
}

export function callScript(
  context: CallContext,
  script: DefinedScript,
  keys: unknown,
  args: unknown,
): Promise<unknown> {
  const deferred = new Deferred();
  try {
    context.router.shutdown.guard('EVAL');
    context.router.submit(planScript(context, script, keys, args, deferred, 0));
  } catch (error) {
    return refusal(context, error);
  }
  return deferred.promise;
}

/** Once a command has run it is never sent again, and only its key is still of use. */
const RECYCLING: RequestHooks = {
  afterReply(reply, { frame }) {
    if (reply instanceof Error) return reply;
    for (const field of frame.fields.slice(1)) if (typeof field !== 'string') recycle(field);
    return reply;
  },
};

/** The request for a command that goes whole to one node, with all that its kind and the settings ask for. */
export function planCommand(
  context: CallContext,
  spec: CommandSpec,
  args: unknown[],
  receiver: Receiver,
  index: number,
): Request {
  if (spec.assumed) return unknownCommand(context, spec, args, receiver, index);
  const request = commandRequest(spec, args, context, receiver, index);
  const { frame } = request;
  if (!spec.singleKey && (runsLua(frame.word) || readsByPattern(frame))) {
    const keys = keyPositions(spec, frame.fields).map((at) => frame.fields[at] as Field);
    return guarded(request, context, context.state.scripts.callFor(frame, spec, keys) as ScriptCall, frame);
  }
  if (context.settings.exactlyOnce) protect(request, context);
  if (context.settings.readFrom !== 'primary') allowReplica(request);
  if (request.size >= SHORTEST_RECYCLED && spec.singleKey) request.hooks ??= RECYCLING;
  return request;
}

export function planScript(
  context: CallContext,
  script: DefinedScript,
  keys: unknown,
  args: unknown,
  receiver: Receiver,
  index: number,
): Request {
  const call = script.call(context.settings, keys, args);
  const slot = commonSlot(context.router.topology, 'The script', call.keys);
  // Each attempt makes its own frame. This one gives the size.
  const frame = new Frame('EVALSHA', call.keys.concat(call.args));
  const request = new Request(
    call.spec,
    slot,
    distinctKeys(call.keys),
    frame,
    context.settings,
    receiver,
    index,
  );
  return guarded(request, context, call, call);
}

/** Has the request run a script, whole. `command` is what `exactlyOnce` would run in its place. */
function guarded(request: Request, context: CallContext, call: ScriptCall, command: Command): Request {
  const { exactlyOnce, readFrom } = context.settings;
  const { frame } = request;
  const mayFollowKey = (): boolean => !readsByPattern(frame) && usesOneKey(request, call);
  if (request.keys !== undefined) request.lock = call.lock;
  const once = exactlyOnce && writeOf(request, context, [command], true);
  request.hooks = new SlotGuard(once || call, context.router.topology, mayFollowKey);
  if (readFrom !== 'primary') allowReplica(request);
  return request;
}

/** Until the server has said where a command's keys are, any of its arguments may be one. */
function unknownCommand(
  context: CallContext,
  assumed: CommandSpec,
  args: unknown[],
  receiver: Receiver,
  index: number,
): Request {
  const { catalog } = context.state;
  const { settings, router } = context;
  const fields = toFields(assumed.name, args);
  const guess = commandRequest(assumed, [...fields], context, receiver, index);
  const plan = (): Request | undefined => {
    const spec = resolve(catalog.settled(assumed), args);
    checkSupported(spec);
    if (spec.fanOut !== undefined) {
      forward(router.shutdown.during(wholeClusterCall(context, spec, args)), receiver, index);
      return undefined;
    }
    const planned = planCommand(context, spec, args, receiver, index);
    // It may be in a pipeline, which could not know that it has several keys.
    if (Array.isArray(planned.keys) && planned.route.keepsOrder) planned.lock ??= { keys: planned.keyList };
    return planned;
  };
  const keys = fields.map((field) => prefixed(settings.keyPrefix, field));
  return placeholder(guess, keys, (isWanted) => catalog.lookUp(context, assumed, guess.slot, isWanted), plan);
}
