// Pages with nothing to show, the theme, and recipes.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { hashOf, press, region, shows } from './browser.js';
import { suite } from './suite.js';

const { lab, openAs } = suite();

test('a new server says how to begin, and a wrong address says so', async (t) => {
  const page = await openAs(t, 'view');
  const pages = [
    ['sessions', 'There are no sessions yet'], ['fleet', 'No agent has connected'], ['recipes', 'There are no recipes yet'],
    ['compare', 'Choose two sessions'], ['nowhere', 'no such page'], ['sessions/00000000-0000-0000-0000-000000000000', 'Not found'],
  ];
  for (const [path, text] of pages) {
    await page.goto(`${lab.url}/#/${path}`);
    await shows(page, text);
  }
});

test('the theme follows the system until one is chosen, and that is remembered', async (t) => {
  const page = await openAs(t, 'view', '#/sessions', { colorScheme: 'dark' });
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 128);
  await shows(page, 'Sign out');
  assert.ok(await isDark());
  await press(page, 'Theme: auto');
  await page.reload();
  await shows(page, 'Theme: light');
  assert.ok(!(await isDark()));
});

test('recipes show wins first, count plain trials, and are searched and paged', async (t) => {
  const finding = (kind, change) => ({ kind, change, gain_pct: kind === 'win' ? 12.34 : null, reason: null });
  const findings = [finding('trial', '--t1'), finding('hunch', '--new'), finding('cannot_boot', '--big'), finding('dead_end', '--slow'), finding('win', '--fast'), finding('trial', '--t2')];
  const key = { model: null, architecture: null, engine: 'vllm', engine_version: null, hardware: 'H100', gpus: 2, workload: null, metric: null };
  const recipe = (model) => ({ id: model, session: null, created_at: '2026-01-01T00:00:00Z', simulated: true, key: { ...key, model }, findings });
  const page = await openAs(t, 'view');
  await page.route('**/api/v1/recipes?*', (route) => {
    const { q, after } = Object.fromEntries(new URL(route.request().url()).searchParams);
    return route.fulfill({ json: { items: [recipe(q ?? after ?? 'first')], next: q || after ? null : 'second' } });
  });
  await page.goto(`${lab.url}/#/recipes`);
  const first = region(page, 'first');
  for (const text of ['2 other variants', '+12.3%', 'Hunch', 'Simulated', '2 × H100']) await shows(first, text);
  assert.deepEqual(await first.locator('code').allTextContents(), ['--fast', '--slow', '--big', '--new']);
  await press(page, 'Show more');
  await region(page, 'second').waitFor();
  await page.getByRole('searchbox').fill('qwen');
  await region(page, 'qwen').waitFor();
  assert.equal(await hashOf(page), '#/recipes?q=qwen');
});
