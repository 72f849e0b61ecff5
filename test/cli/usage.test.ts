import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { version } from '../../package.json';
import { describeProgress } from '../../src/cli/progress';
import { printable } from '../../src/cli/terminal';
import type { TestCluster } from '../../src/testing';
import { shareCluster } from '../support/real-cluster';
import { useCommand } from './command';

const password = 'hunter2';
const { folder, start, run, slotwise } = useCommand({ SLOTWISE_PASSWORD: password });
let cluster: TestCluster;
let seed: string[];

shareCluster(
  (started) => {
    cluster = started;
    const ca = join(folder, 'ca.crt');
    writeFileSync(ca, cluster.tls.ca);
    seed = [cluster.seeds[0], '--cacert', ca];
  },
  { password, tls: true, nodeTimeoutMs: 5000 },
);

test('shows a plan, and changes nothing without a terminal or with --dry-run', async () => {
  const reshard = ['reshard', ...seed, '--from', 'all', '--to', cluster.seeds[0], '--slots', 10];
  expect(await run(...reshard)).toMatchObject({
    status: 2,
    stdout: expect.stringContaining('Move 5 slots (5462-5466)'),
    stderr: expect.stringContaining('--yes'),
  });
  expect(await slotwise(...reshard, '--dry-run', '--yes')).toMatchObject({ ran: false });
  expect((await run('check', ...seed)).stdout).toMatch(/ 5462 .*A{21}B{22}C{21}.*Healthy/s);
});

test("gives a key's slot, and its owner", async () => {
  expect((await run('keyslot', 'foo{}{bar}')).stdout).toBe('8363\n');
  expect(await slotwise('keyslot', 'b', ...seed)).toMatchObject({
    slot: 3300,
    owner: { id: cluster.nodes[0].id },
  });
});

test('check exits with 1 on an open slot, which fix closes', async () => {
  await cluster.holdSlot(3300, cluster.nodes[1]);
  expect(await run('check', ...seed)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('migrating slot 3300'),
  });
  await slotwise('fix', ...seed, '--yes');
  await slotwise('check', ...seed);
});

test('escapes control characters', async () => {
  expect(printable('a\x1b[2J\x9b\u202e\n')).toBe('a\\u001b[2J\\u009b\\u202e\\u000a');
  const { stderr } = await run('check', ...seed, '--\x1b[2J');
  expect(stderr).toContain('\\u001b[2J');
  expect(stderr).not.toContain('\x1b');
});

test('never repeats a password', async () => {
  const url = `rediss://:wrong-${password}@${cluster.seeds[0]}`;
  const failures = await Promise.all([
    run('check', url, ...seed.slice(1)),
    run(url),
    run('failover', ...seed, url),
    run('check', ...seed, `--password=${password}`),
    run('check', '--cacert', url, cluster.seeds[0]),
    run('check', 'rediss://:a', `--${password}`, `b@${cluster.seeds[0]}`),
    run('failover', `rediss://:a@${cluster.seeds[0]}`, `${password}@${cluster.seeds[0]}`),
    run('failover', ...seed, `default:${password}`),
    start(['check', ...seed, '--json'], { SLOTWISE_PASSWORD: `wrong-${password}` }).ended,
  ]);
  expect(failures.map(({ status }) => status)).toEqual([1, 2, 2, 2, 2, 2, 2, 2, 1]);
  expect(JSON.stringify(failures)).not.toContain(password);
});

test.each([
  [['check'], /Usage: slotwise check SEED/],
  [['check', '127.0.0.1:1', '--drain'], /does not take --drain/],
  [['reshard', '127.0.0.1:1', '--slots', 'many'], /whole number/],
  [['rebalance', '127.0.0.1:1', '--weight', 'abc'], /NODE=W/],
  [['rebalance', '127.0.0.1:1', '--weight', 'a=0', '--weight', 'a=2'], /names a node twice/],
  [['reshard', '127.0.0.1:1', '--from', 'a,', '--to', 'b', '--slots', '1'], /empty name/],
  [['rebalance', '127.0.0.1:1', '--by', 'size'], /one of slots, keys, memory/],
])('explains %j', async (args, message) => {
  expect(await run(...args)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});

test('says where the password goes when there is none', async () => {
  const { stderr } = await start(['check', ...seed], { SLOTWISE_PASSWORD: '', REDISCLI_AUTH: '' }).ended;
  expect(stderr).toContain('SLOTWISE_PASSWORD');
});

test.each(['del-node --help', 'help del-node'])('%s helps with examples', async (line) => {
  expect(await run(...line.split(' '))).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/--drain.*Examples\n {2}slotwise del-node/s),
  });
});

test('gives its version', async () => {
  expect(await run('--version')).toMatchObject({ status: 0, stdout: `${version}\n` });
});

test('shows the rate and the time left', () => {
  expect(describeProgress({ moved: 250, total: 1000 }, 5000)).toMatch(
    /^█{6}░{18} 250\/1000 slots, 50 a second, 15 s left$/,
  );
});
