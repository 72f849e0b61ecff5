import { afterAll, beforeAll, test } from 'vitest';
import { judge } from '../../explore/checks';
import { drawPlan } from '../../explore/plan';
import { play } from '../../explore/play';
import { compile, type Programs } from '../../explore/programs';
import { describeBreaches } from '../../explore/report';

const SEEDS = [8, 22];

let programs: Programs;
beforeAll(async () => {
  programs = await compile();
});
afterAll(() => programs[Symbol.asyncDispose]());

test.concurrent.for(SEEDS)("the explorer's seed %i breaches no promise", async (seed, { expect }) => {
  const history = await play(drawPlan(seed), programs, undefined);
  expect(describeBreaches(judge(history), history)).toBe('');
  expect(history.executions.length).toBeGreaterThan(100);
});
