import { expect, test } from 'vitest';
import { drawPlan, type Plan, partsOf } from '../../explore/plan';
import { shrink } from '../../explore/shrink';

test('a seed always draws the same plan, and its neighbour another', () => {
  expect(drawPlan(7)).toEqual(drawPlan(7));
  expect(drawPlan(7).faults).not.toEqual(drawPlan(8).faults);
});

test('a schedule is cut down to the parts that the breach needs', async () => {
  const plan = drawPlan(7, 2);
  const [first, second] = plan.faults.filter(({ client }) => client === undefined);
  const needed = [first.id, second.id, 'c2'];
  const stillBreaches = async (candidate: Plan) => needed.every((id) => partsOf(candidate).includes(id));
  expect(partsOf(await shrink(plan, stillBreaches, () => false))).toEqual(needed);
});

test('shrinking stops when its time is up', async () => {
  let tries = 0;
  await shrink(
    drawPlan(7),
    async () => ++tries < 0,
    () => tries === 2,
  );
  expect(tries).toBe(2);
});
