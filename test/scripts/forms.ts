import { onTestFinished } from 'vitest';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import type { TestCluster } from '../../src/testing';

let libraries = 0;

const everywhere = (cluster: TestCluster, ...command) =>
  Promise.all(cluster.nodes.map((node) => node.call(...command)));

function library(lua: string) {
  const name = `f${++libraries}`;
  return [name, `#!lua name=${name}\nredis.register_function('${name}', function(KEYS, ARGV) ${lua} end)`];
}

const raw = (word, named, start) => (keys, args) => start()[word](named, keys.length, ...keys, ...args);

/** A transaction's one result, or the error of its one command. */
const only = (batch) =>
  batch.exec().then(
    ([reply]) => reply,
    (error) => Promise.reject(error.failures?.[0].error ?? error),
  );

const inMulti = (word, named, redis) => (keys, args) =>
  only(raw(word, named, () => redis.multi())(keys, args));

/** Each way to run Lua. It takes the source, and gives a function of keys and arguments. */
export const FORMS = {
  defineScript: (lua, redis) => redis.defineScript(lua),
  'defineScript with exactlyOnce': (lua, redis) => redis.with({ exactlyOnce: true }).defineScript(lua),
  'defineScript in multi': (lua, redis) => (keys, args) =>
    only(redis.multi().run(redis.defineScript(lua), keys, args)),
  eval: (lua, redis) => raw('eval', lua, () => redis),
  'eval in a pipeline': (lua, redis) => (keys, args) =>
    only(redis.pipeline().eval(lua, keys.length, ...keys, ...args)),
  'eval in multi': (lua, redis) => inMulti('eval', lua, redis),
  'evalsha of its own script': async (lua, redis) =>
    raw('evalsha', await redis.script('LOAD', lua), () => redis),
  "evalsha of another's script": async (lua, redis, cluster) =>
    raw('evalsha', (await everywhere(cluster, 'SCRIPT', 'LOAD', lua))[0], () => redis),
  "evalsha of another's script in multi": async (lua, redis, cluster) =>
    inMulti('evalsha', (await everywhere(cluster, 'SCRIPT', 'LOAD', lua))[0], redis),
  'fcall of its own function': async (lua, redis) => {
    const [name, source] = library(lua);
    await redis.function('LOAD', source);
    return raw('fcall', name, () => redis);
  },
  "fcall of another's function": async (lua, redis, cluster) => {
    const [name, source] = library(lua);
    await everywhere(cluster, 'FUNCTION', 'LOAD', source);
    return raw('fcall', name, () => redis);
  },
  "the adapter's custom command": (lua, _redis, cluster) => {
    const adapter = new Adapter(cluster.seeds);
    onTestFinished(() => adapter.disconnect());
    adapter.defineCommand('custom', { lua });
    return (keys, args) => adapter.custom(keys.length, ...keys, ...args);
  },
};

export const lacksForm = ({ server }: TestCluster, form: string) =>
  form.startsWith('fcall') && server.version.startsWith('6.');
