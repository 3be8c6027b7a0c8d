// What a session shows of its engine's signals.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertFits, region, shows } from './browser.js';
import { binary, spec } from './lab.js';
import { suite } from './suite.js';

let queued;
const { lab, openAs } = suite(async () => {
  await lab.startAgent('node-a', 1);
  queued = await lab.finished(await lab.submit(spec('queued', {
    command: [binary, 'sim-engine', '--max-batch', '2', '--token-ms', '20', '--kv-tokens', '1000'],
    workload: { isl: 32, osl: 16, concurrency: 8, requests: 24 },
    variants: [{ name: 'wider', add: '--max-batch 32' }],
    validation: { replicas: 1 },
    accuracy: { task: 'none' },
    drop_in: false,
    sweep: false,
  })));
});

test('a report says what limited both arms, and charts their signals', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${queued.id}`);
  await shows(region(page, 'Diagnosis'), /limited by its batch limit.*--max-batch 32.*too little load/);
  const signals = region(page, 'Engine signals');
  for (const title of ['Requests running', 'Requests waiting', 'KV cache in use (%)']) await shows(signals, title);
  assert.equal(await signals.locator('.plot .mark.line').count(), 6);
  await page.setViewportSize({ width: 390, height: 800 });
  await assertFits(page);
});

test('a job has its own signals', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${queued.id}/jobs/2`);
  await shows(region(page, 'Engine signals'), 'a KV cache of 1,000 tokens');
});
