import { createHash } from 'node:crypto';
import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { commandNames, expand, lookup, resolve } from '../../src/commands';
import type { TestCluster } from '../../src/testing';
import { connect, shareCluster } from '../support/real-cluster';
import { conforms, formsOf, printType, replyTypes, signatures } from './compiler';
import * as samples from './sample-calls';

const typed = signatures();
const forms = [...typed].flatMap(([word, overloads]) =>
  overloads.flatMap(formsOf).map((args) => [word, args]),
);
const nameOf = ([word, args]) => resolve(lookup(word), args).name;
const endsPipeline = (word) => word === 'wait' || word === 'waitaof';

/** The commands and subcommands that the client sends to a cluster, but for the help texts. */
const usable = commandNames.flatMap((word) => {
  const spec = lookup(word);
  return [...(spec.subcommands?.values() ?? [spec])]
    .filter(
      ({ unsupportedReason, fanOut }) => !unsupportedReason && (fanOut?.to !== 'one' || endsPipeline(word)),
    )
    .map(({ name }) => name)
    .filter((name) => !name.endsWith(' HELP'));
});

const recorder = new Proxy(
  {},
  {
    get:
      (_, word) =>
      (...args) => [word, args],
  },
);

test('every command that makes sense on a cluster has a signature, and no other has', () => {
  expect([...typed.keys()].filter((word) => !commandNames.includes(word))).toEqual([]);
  const words = new Set(usable.map((name) => name.split(' ')[0].toLowerCase()));
  expect([...typed.keys()].sort()).toEqual([...words].sort());
});

test('every array, object and Map that the types allow is accepted at run time', () => {
  const composite = forms.filter(([, args]) => args.some((arg) => typeof arg === 'object'));
  const refused = composite.flatMap(([word, args]) => {
    try {
      expand(lookup(word), args);
      return [];
    } catch (error) {
      return `${word} ${JSON.stringify(args)}: ${error.message}`;
    }
  });
  expect(refused).toEqual([]);
  expect(composite.map(nameOf)).toEqual(
    expect.arrayContaining(['EVAL', 'XADD', 'XREAD', 'CONFIG SET', 'XCLAIM']),
  );
});

test('the sample calls leave out only what an idle test cluster refuses', () => {
  const sampled = new Set(Object.values(samples).flatMap((list) => list(recorder, {}).map(nameOf)));
  expect(usable.filter((name) => !sampled.has(name))).toEqual([
    'ACL SAVE',
    'FUNCTION KILL',
    'MOVE',
    'SCRIPT KILL',
  ]);
});

describe('replies have the types that the signatures give them', () => {
  let cluster: TestCluster;
  shareCluster(
    (started) => {
      cluster = started;
    },
    { primaries: 1 },
  );

  const isRedis88 = (has) => has('arget');
  const isValkey91 = (has) => has('clusterscan');
  const SERVED = {
    everywhere: () => true,
    since72: (has) => has('waitaof'),
    newest: (has) => isRedis88(has) || isValkey91(has),
    redis88: isRedis88,
    valkey91: isValkey91,
  };

  async function prepare(redis, has) {
    const lua = "return { 1, 'text', redis.status_reply('FINE'), { false } }";
    await redis.set('dumped', 1);
    const known = {
      port: cluster.nodes[0].port,
      nodeId: (await redis.nodes())[0].id,
      lua,
      sha1: createHash('sha1').update(lua).digest('hex'),
      library: `#!lua name=numbers
        redis.register_function{ function_name = 'one', callback = function() return 1 end, flags = { 'no-writes' } }`,
      dumpedKey: await redis.dump('dumped'),
      dumpedFunctions: has('function') && (await redis.function('DUMP')),
    };
    await redis.flushall();
    return known;
  }

  test.for(Object.entries(samples))('%s', async ([list, calls], { skip }) => {
    const redis = (await connect(cluster)).with({ buffers: true });
    const served = new Set((await redis.command()).map(([name]) => String(name).toLowerCase()));
    const has = (word) => served.has(word);
    skip(!SERVED[list](has), 'this server lacks these commands');

    const types = replyTypes(list);
    const wrong = [];
    for (const [i, [word, args]] of calls(recorder, await prepare(redis, has)).entries()) {
      const reply = await (endsPipeline(word)
        ? redis
            .pipeline()
            .set('written', 1)
            [word](...args)
            .exec()
            .then((replies) => replies[1])
        : redis[word](...args)
      ).catch((error) => Symbol(error.message));
      if (!conforms(reply, types[i]))
        wrong.push(
          `${word} ${args.join(' ')}: ${inspect(reply).slice(0, 300)} is not ${printType(types[i])}`,
        );
    }
    expect(wrong).toEqual([]);
  });
});
