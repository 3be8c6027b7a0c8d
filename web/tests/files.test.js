// From a launch file to a patch, and every other download.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { NEXT, assertFits, download, press, region, shows } from './browser.js';
import { binary } from './lab.js';
import { suite } from './suite.js';

const { lab, openAs } = suite(() => lab.startAgent('node-a', 1));

const SCRIPT = `#!/bin/sh\r\nBATCH=1\r\n'${binary}' sim-engine --token-ms 5 --max-batch $BATCH # <b>tuned</b>\r\n`;

test('a dropped file is tuned, and its patch is shown and downloaded', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], 'serve.sh'));
    return transfer;
  }, SCRIPT);
  await page.locator('form').dispatchEvent('drop', { dataTransfer });
  await shows(region(page, 'What would boot'), '--token-ms');
  const fields = { 'Input tokens': '8', 'Output tokens': '2', Concurrency: '8', Variants: '--max-batch 8' };
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
  await page.getByLabel('Other keys').fill('validation: {replicas: 1}\naccuracy: {task: none}\ndrop_in: false\nsweep: false\n');
  await shows(region(page, 'What would boot'), 'one pair of boots');
  await press(page, 'Start session');

  await shows(region(page, 'Patch'), /serve\.sh[^]*BATCH=1[^]*BATCH=8[^]*<b>tuned<\/b>/);
  await shows(region(page, NEXT), /To update serve\.sh, run warmlap export \S+ --format patch/);
  await shows(region(page, 'Health'), 'Finished');
  const [name, patch] = await download(page, 'The winner as a patch');
  assert.equal(name, 'warmlap.patch');
  assert.match(patch, /^--- a\/serve\.sh\n[^]*\n-BATCH=1\r\n\+BATCH=8\r\n/);
  assert.match((await download(page, 'The report as Markdown'))[1], /```diff\n--- a\/serve\.sh/);

  await press(page, 'Download…');
  await page.getByLabel('Format').selectOption({ label: 'The winner as a Compose file' });
  await press(page.getByRole('dialog'), 'Download');
  await shows(page.getByRole('dialog'), 'ran without a container');
  await press(page, 'Go back');
  await page.setViewportSize({ width: 390, height: 800 });
  await assertFits(page);
});

test('a pasted file is refused with its own line, until its .env is given', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  await press(page, 'Paste a file');
  await page.getByLabel('Launch file').fill('services:\n  chat:\n    image: vllm/vllm-openai\n    command: ${MODEL}\n');
  await shows(page.getByRole('alert'), /MODEL is not set[^]*line 4/);
  await page.getByLabel('Its .env').fill('MODEL=some/model');
  await shows(region(page, 'What would boot'), 'some/model');
});
