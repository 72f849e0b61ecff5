import { expect, test } from 'vitest';
import { findDisagreement } from '../../src/admin/cluster/agreement';
import { NodeList } from '../../src/topology/cluster-nodes';

const A = 'a 10.0.0.1:7000@17000 master - 0 0 1 connected 0-99';
const B = 'b 10.0.0.2:7000@17000 master - 0 0 2 connected 100-16383';
const node = (id) => ({ id, toString: () => id });
const own = (line) => line.replace('master', 'myself,master');

function compare(aSeesB, b = B) {
  const nodeLists = new Map()
    .set(node('a'), new NodeList(`${own(A)}\n${aSeesB}`))
    .set(node('b'), new NodeList(`${A}\n${own(b)}`));
  return findDisagreement(nodeLists);
}

test('reads host names, IPv6, single slots and open slots', () => {
  const nodeList = new NodeList(
    'a ::1:7000@17000,db.example myself,master - 0 0 7 connected 0-5 9 [9->-b] [12-<-b]\n',
  );
  expect(nodeList.self).toMatchObject({ address: { host: '::1', port: 7000 }, busPort: 17000, epoch: 7 });
  expect(nodeList.self.ranges.flat()).toEqual([0, 5, 9, 9]);
  expect([...nodeList.self.migrating.keys(), ...nodeList.self.importing.keys()]).toEqual([9, 12]);
});

test('nodes with the same node list agree', () => {
  expect(compare(B)).toBeUndefined();
});

test.each([
  ['', /a does not know b/],
  [B.replace('master', 'master,fail?'), /a thinks b is down/],
  [B.replace('master -', 'slave a'), /a does not know the role of b/],
  [B.replace(' 2 connected', ' 0 connected'), /a has an old epoch for b/],
  [B.replace('100-', '101-'), /differ on who owns the slots/],
])('nodes disagree when one sees the other as %j', (line, reason) => {
  expect(compare(line)).toMatch(reason);
});

test('nodes that share an epoch have not settled', () => {
  const colliding = B.replace(' 2 connected', ' 1 connected');
  expect(compare(colliding, colliding)).toMatch(/shares its epoch/);
});
