import { expect, test } from 'vitest';
import { SlotwiseError } from '../../src';
import { retryableErrorIn } from '../../src/routing/retry-table';
import { parseSlotMap } from '../../src/topology/cluster-slots';

const asked = { host: 'asked', port: 7000 };

test.for([
  ['MOVED 12 10.0.0.1:7001', { kind: 'MOVED', slot: 12, to: { host: '10.0.0.1', port: 7001 } }],
  ['ASK 16383 ::1:7001', { kind: 'ASK', slot: 16_383, to: { host: '::1', port: 7001 } }],
  ['MOVED 0 :7001', { kind: 'MOVED', slot: 0, to: { host: 'asked', port: 7001 } }],
  ['MOVED 12 ?:7001', { kind: 'unavailable', mapIsSuspect: true }],
  ['MOVED 12 a:0', { kind: 'unavailable', mapIsSuspect: true }],
  ['TRYAGAIN Multiple keys request during rehashing of slot', { kind: 'TRYAGAIN' }],
  ['LOADING Redis is loading the dataset in memory', { kind: 'unavailable', mapIsSuspect: false }],
  ['CLUSTERDOWN The cluster is down', { kind: 'unavailable', mapIsSuspect: true }],
  [
    'UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)',
    { kind: 'unavailable', mapIsSuspect: true },
  ],
])('%s proves that a command did not run', ([message, refusal]) => {
  expect(retryableErrorIn(new Error(message), asked)).toEqual(refusal);
});

test.for([
  'ERR MOVED 12 a:7001',
  'MOVED 16384 a:7001',
  'MOVED 12 a:7001 script: on line 1',
  'MOVED',
  'BUSYKEY Target key name already exists.',
  'BUSYGROUP Consumer Group name already exists',
  'UNBLOCKED client unblocked via CLIENT UNBLOCK',
  "OOM command not allowed when used memory > 'maxmemory'.",
])('%s is no reason to send it again', (message) => {
  expect(retryableErrorIn(new Error(message), asked)).toBeUndefined();
});

test('an error that the client has already judged is final', () => {
  expect(
    retryableErrorIn(new SlotwiseError('BUSY', 'BUSY now', { outcome: 'unknown' }), asked),
  ).toBeUndefined();
});

test('reads a slot map with gaps, in any order, with empty and unknown hosts', () => {
  const reply = [
    [100, 200, ['?', 7003, 'c']],
    [0, 9, ['', 7001, 'a', ['hostname', 'x']], [null, 7002, 'b']],
  ];
  const member = (id, port) => ({ id, address: { host: 'asked', port } });
  expect(parseSlotMap(reply, asked)).toEqual([
    { first: 0, last: 9, primary: member('a', 7001), replicas: [member('b', 7002)] },
    { first: 100, last: 200, primary: { id: 'c', address: undefined }, replicas: [] },
  ]);
});

const node = ['a', 7000, 'id'];

test.for([
  { reply: 'OK', problem: /array/ },
  { reply: [[0, 16_384, node]], problem: /bounds/ },
  { reply: [[9, 1, node]], problem: /bounds/ },
  { reply: [[0, 1]], problem: /no primary/ },
  { reply: [[0, 1, ['a']]], problem: /host and port/ },
  {
    reply: [
      [0, 5, node],
      [5, 9, node],
    ],
    problem: /overlap/,
  },
])('refuses the slot map $reply', ({ reply, problem }) => {
  expect(() => parseSlotMap(reply, asked)).toThrow(problem);
});
