// The keys and channels of a run. Each belongs to one of a few hash tags, and each tag has a slot to itself.

/** A new cluster of three shards has the first and fourth on its first shard, and so on. */
export const TAGS = ['b', 'c', 'a', 'f', 'g', 'd'];

export const keysOf = (tag: string) =>
  ({
    /** Writes append their token to a log, so its value is the order in which they ran. */
    log: `{${tag}}log`,
    scriptLog: `{${tag}}script-log`,
    untaggedLog: tag,
    /** Holds its own name, and is never written. */
    constant: `{${tag}}constant`,
    /** These two are only ever written together, with one value. */
    debit: `{${tag}}debit`,
    credit: `{${tag}}credit`,
    /** A list of one item, so that a pop deletes it. */
    ring: `{${tag}}ring`,
    queue: `{${tag}}queue`,
    hash: `{${tag}}hash`,
    blob: `{${tag}}blob`,
    scratch: `{${tag}}scratch`,
    shardedChannel: `{${tag}}channel`,
  }) as const;

export type Keys = ReturnType<typeof keysOf>;

export const logsOf = ({ log, scriptLog, untaggedLog }: Keys): string[] => [log, scriptLog, untaggedLog];
export const tagOf = (key: string): string => (key.startsWith('{') ? key.slice(1, key.indexOf('}')) : key);

export const CHANNEL = 'news';
export const MATCHED_CHANNEL = 'matched:news';
export const PATTERN = 'matched:*';
export const isSharded = (channel: string): boolean => channel.startsWith('{');

export const BLOB_BYTES = 10_000;
/** Field names that mean something to a JavaScript object. */
export const HASH = { constructor: 'a', toString: 'b', plain: 'c' };

/** What a call writes: a text that no other call of the run has. */
export const tokenOf = (client: string, call: number): string => `#${client}.${call};`;
export const TOKEN = /#\w+\.\d+;/g;
export const tokensIn = (text: string): string[] => text.match(TOKEN) ?? [];
/** What each log holds at the start, so that a miss is never right. */
export const FIRST_TOKEN = tokenOf('first', 0);

/**
 * Keeps a server busy for about `ARGV[1]` milliseconds, and shows `ARGV[2]` to its monitor. It counts its work
 * as well as the time, because newer servers stop the clock during a script.
 */
export const SLOW_SCRIPT = `
local function now() local time = redis.call('TIME') return time[1] * 1000 + time[2] / 1000 end
local finish = now() + ARGV[1]
for _ = 1, ARGV[1] do
  for _ = 1, 300000 do end
  if now() >= finish then break end
end
return redis.call('ECHO', ARGV[2])`;
