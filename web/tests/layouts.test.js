// What a session shows of a deployment of several parts.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { NEXT, assertFits, region, shows } from './browser.js';
import { binary, spec } from './lab.js';
import { suite } from './suite.js';

let routed;
const { lab, openAs } = suite(async () => {
  await lab.startAgent('node-a', 4);
  routed = await lab.finished(await lab.submit(spec('routed', {
    command: undefined,
    gpus: 4,
    parts: {
      worker: { command: [binary, 'sim-engine', '--max-batch', '1', '--token-ms', '10'], replicas: 2, gpus: 2 },
      router: { command: [binary, 'sim-engine', '--workers', '{worker.urls}'] },
    },
    workload: { isl: 8, osl: 8, concurrency: 4, requests: 8 },
    variants: [{ name: 'lazy', part: 'router', add: '--policy first' }, { name: 'four', part: 'worker', replicas: 4, gpus: 1 }],
    validation: { replicas: 1 },
    accuracy: { task: 'none' },
    drop_in: false,
  })));
});

test('a layout is drawn for both arms, and each part has its own command', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${routed.id}`);
  await shows(region(page, 'Layout'), /Baseline[^]*worker 1\s*2 GPUs[^]*Requests → router → worker[^]*Winner[^]*worker 3\s*1 GPU/);
  assert.equal(await region(page, 'Layout').locator('.slots i').count(), 8);
  await shows(region(page, NEXT), /warmlap export[^]*worker[^]*# replicas: 2[^]*# replicas: 4[^]*router[^]*\{worker\.urls\}/);
  await page.setViewportSize({ width: 390, height: 800 });
  await assertFits(page);
});

test('a job opens on the log of the process that failed first, and any other can be chosen', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${routed.id}/jobs/3`);
  await shows(region(page, 'Layout'), /worker 1\s*2 GPUs, failed first/);
  await shows(region(page, 'Log'), /--max-batch 1/);
  assert.equal(await page.getByLabel('Process').locator('option:checked').textContent(), 'worker 1');
  await region(page, 'Layout').getByRole('button', { name: /router/ }).click();
  await shows(region(page, 'Log'), /--workers http:/);
});
