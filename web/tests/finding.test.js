// Finding sessions and recipes.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { column, hashOf, shows } from './browser.js';
import { eventually, spec, waitingSpec, winningSpec } from './lab.js';
import { suite } from './suite.js';

let won;
const { lab, openAs } = suite(async () => {
  await lab.startAgent('node-a', 1);
  won = await lab.finished(await lab.submit({ ...winningSpec('winner'), labels: { branch: 'main' }, sweep: false }));
  await lab.finished(await lab.submit(spec('careless', { kind: 'compare', variants: [{ name: 'lossy', add: '--kv-dtype int2' }] })));
  await lab.finished(await lab.submit(spec('broken', { command: [...spec().command, '--fault', 'oom-on-boot'] })));
  await lab.api(`/sessions/${await lab.submit(waitingSpec('given up'))}/cancel`, {});
  await lab.submit(waitingSpec('theirs'), 'submit');
});

const ALL = ['theirs', 'given up', 'broken', 'careless', 'winner'];

const lists = (page, ...names) => eventually(`the list to be ${names}`, async () => String(await page.locator('tbody a.name').allTextContents()) === String(names));

test('the list keeps its filters in the address', async (t) => {
  const page = await openAs(t, 'view', '#/sessions');
  await lists(page, ...ALL);
  assert.deepEqual(await column(page, 3), ['No verdict yet', 'Not validated', 'Not validated', 'Flagged: wrong answers', 'Validated win']);
  await page.getByLabel('Verdict').selectOption('validated_win');
  await page.getByLabel('Label').fill('branch=main');
  await lists(page, 'winner');
  assert.equal(await hashOf(page), '#/sessions?label=branch%3Dmain&verdict=validated_win');
  await page.reload();
  await lists(page, 'winner');
  await page.getByLabel('Search').fill('nothing like it');
  await shows(page, 'No session matches');
});

test('sessions are found by who submitted them, and by the start of an id', async (t) => {
  const page = await openAs(t, 'view', '#/sessions');
  await page.getByRole('link', { name: 'submit', exact: true }).click();
  await lists(page, 'theirs');
  await page.getByLabel('Submitted by').fill('admin');
  await lists(page, ...ALL.slice(1));
  await page.getByLabel('Search').fill(won.id.slice(0, 23));
  await lists(page, 'winner');
});

test('each word of the list is a filter, which finds the rows that show it', async (t) => {
  const page = await openAs(t, 'view', '#/sessions');
  for (const [label, at] of [['Status', 2], ['Verdict', 3]]) {
    await lists(page, ...ALL);
    const words = (await page.locator(`tbody td:nth-child(${at}) .badge`).allTextContents()).map((text) => text.split(':')[0]);
    for (const word of new Set(words)) {
      await page.getByLabel(label).selectOption({ label: word });
      await lists(page, ...ALL.filter((_, row) => words[row] === word));
    }
    await page.getByLabel(label).selectOption('');
  }
});

test('a recipe is found by any part of its model, engine, GPU or flags', async (t) => {
  const { key } = (await lab.api('/recipes')).items.find(({ session }) => session === won.id);
  const page = await openAs(t, 'view', '#/recipes');
  for (const part of [key.model.slice(1, -1), key.engine, 'i300', 'AX-BAT', '--max-batch 64']) {
    await page.getByRole('searchbox').fill('nothing like it');
    await shows(page, 'No recipe matches');
    await page.getByRole('searchbox').fill(part);
    await shows(page, '--max-batch 64');
  }
});
