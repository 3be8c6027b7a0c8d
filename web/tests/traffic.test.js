// What a session shows of its traffic, and of the fleet that would serve it.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { GAIN, TRUST, assertFits, column, region, shows } from './browser.js';
import { binary, spec } from './lab.js';
import { suite } from './suite.js';

/** Its variant is several times as fast at any load. */
const comparing = (name, more) => spec(name, {
  kind: 'compare',
  command: [binary, 'sim-engine', '--max-batch', '4', '--token-ms', '10'],
  variants: [{ name: 'fast', add: '--token-ms 2' }],
  accuracy: { task: 'none' },
  drop_in: false,
  gpus: 1,
  ...more,
});

let sized, mixed;
const { lab, open, openAs } = suite(async () => {
  await lab.startAgent('node-a', 1);
  sized = await lab.finished(await lab.submit(comparing('sized', {
    workload: { isl: 8, osl: 4, concurrency: 4, requests: 40 },
    objective: { slo: { p99_ttft_ms: 5000 } },
    capacity: { rate: 1000, gpu_hour_cost: 2.5 },
  })));
  mixed = await lab.finished(await lab.submit(comparing('mixed', {
    workload: { isl: 32, osl: 8, concurrency: 4, requests: 24, mix: [{ name: 'chat', weight: 2, turns: 3 }, { name: 'rag', weight: 1 }] },
    objective: { levels: [2, 4] },
  })));
});

test('the size and cost of the fleet head the page and the standalone report', async (t) => {
  const { summary, baseline, best } = sized.capacity;
  for (const page of [await openAs(t, 'view', `#/sessions/${sized.id}`), await open(t, lab.standalone(sized.id))]) {
    const card = region(page, 'Capacity');
    await shows(region(page, GAIN), summary);
    assert.deepEqual(await column(card, 1), ['Baseline', 'Winner']);
    assert.deepEqual(await column(card, 4), [baseline, best].map(({ gpus }) => String(gpus)));
    assert.ok((await region(page, GAIN).getByText(summary).boundingBox()).y < (await region(page, 'Validation').boundingBox()).y);
    await shows(region(page, TRUST), 'Accuracy was not checked');
    assert.doesNotMatch(await region(page, TRUST).innerText(), /No answers were checked/);
    await page.setViewportSize({ width: 360, height: 700 });
    await assertFits(page);
  }
});

test('a mix shows each class, each turn and each level of load', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${mixed.id}`);
  for (const level of [2, 4]) await shows(region(page, 'Load levels'), `Concurrency ${level}`);
  assert.deepEqual(await column(region(page, 'Classes'), 1), ['chat', 'rag']);
  assert.deepEqual(await column(region(page, 'Turns'), 1), ['1', '2', '3']);
  await page.setViewportSize({ width: 360, height: 700 });
  await assertFits(page);
});
