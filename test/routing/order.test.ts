import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DEFAULT_CALL_SETTINGS } from '../../src/base/options';
import { lookup } from '../../src/commands';
import { Dispatcher } from '../../src/routing/dispatcher';
import { NO_FRAME, Request, RetryState } from '../../src/routing/request';

const KEYS = ['a', 'b', 'c'];

/** One slot on three nodes with no sockets. A node answers in order, and redirects as a server does. */
class Model {
  readonly nodes = [0, 1, 2].map((index) => {
    const inbox = [];
    const link = { send: (request) => inbox.push({ request, asking: request.asking }) };
    return { address: { index }, inbox, link, open: link, counters: { commands: 0 }, connect() {} };
  });
  readonly owners = [this.nodes[0]];
  readonly dispatcher = new Dispatcher(
    { owners: this.owners, loaded: true, nodeAt: ({ index }) => this.nodes[index], refresh() {} },
    undefined,
    { onTurnedAway: () => expect.unreachable(), onHeldUp() {} },
  );
  owner = this.nodes[0];
  target = undefined;
  readonly moved = new Set();
  readonly ran = Object.fromEntries(KEYS.map((key) => [key, []]));
  readonly issued = Object.fromEntries(KEYS.map((key) => [key, []]));

  issue(key) {
    const request = new Request(
      lookup('INCR'),
      0,
      key,
      NO_FRAME,
      DEFAULT_CALL_SETTINGS,
      undefined,
      this.issued[key].length,
    );
    this.issued[key].push(request.index);
    this.dispatcher.dispatch(request, true);
  }

  answer(index) {
    const node = this.nodes[index];
    if (node.inbox.length === 0) return;
    const { request, asking } = node.inbox.shift();
    const isOwner = node === this.owner;
    if (isOwner && this.moved.has(request.keys)) this.takeBack(request, this.target.address);
    else if (isOwner || (node === this.target && asking)) {
      this.ran[request.keys].push(request.index);
      request.settled = true;
      this.dispatcher.remove(request);
    } else {
      this.repoint();
      this.takeBack(request);
    }
  }

  /** A node gains a slot only when it has no request on the wire, since order is not promised across that. */
  migrate(index) {
    if (this.nodes.some((node) => node !== this.owner && node.inbox.length > 0)) return;
    if (this.target) [this.owner, this.target] = [this.target, this.moved.clear()];
    else if (this.nodes[index] !== this.owner) this.target = this.nodes[index];
  }

  moveKey(key) {
    if (this.target) this.moved.add(key);
  }

  repoint() {
    if (this.owners[0] !== this.owner) this.dispatcher.hold(0);
    this.owners[0] = this.owner;
  }

  disconnect(index) {
    const node = this.nodes[index];
    node.open = undefined;
    for (const { request } of node.inbox.splice(0)) this.takeBack(request);
  }

  reconnect(index) {
    const node = this.nodes[index];
    node.open = node.link;
    this.dispatcher.onNodeChange(node, undefined);
  }

  private takeBack(request, askAt?) {
    request.retry ??= new RetryState();
    request.retry.askAt = askAt;
    this.dispatcher.takeBack(request, 0);
  }
}

const step = (name, argument, weight = 1) => ({ arbitrary: fc.tuple(fc.constant(name), argument), weight });
const [anyKey, anyNode] = [fc.constantFrom(...KEYS), fc.nat(2)];

test("each key's commands run once and in order, through migrations, new maps and lost connections", () => {
  const steps = fc.oneof(
    step('issue', anyKey, 5),
    step('answer', anyNode, 8),
    step('migrate', anyNode, 2),
    step('moveKey', anyKey, 2),
    step('repoint', anyNode),
    step('disconnect', anyNode),
    step('reconnect', anyNode, 2),
  );
  const property = fc.property(fc.array(steps, { maxLength: 120, size: 'max' }), (script) => {
    const model = new Model();
    for (const [name, argument] of script) model[name](argument);
    for (const index of [0, 1, 2]) model.reconnect(index);
    while (model.nodes.some(({ inbox }) => inbox.length > 0))
      for (const index of [0, 1, 2]) model.answer(index);
    expect(model.ran).toEqual(model.issued);
  });
  fc.assert(property, { seed: 13, numRuns: 2000 });
});
