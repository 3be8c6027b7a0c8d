// Pages with nothing to show, and servers that fail, restart or end.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';

import { press, region, shows } from './browser.js';
import { eventually, spec, waitingSpec } from './lab.js';
import { suite } from './suite.js';

const { lab, open, openAs } = suite();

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
  for (const text of ['2 other trials', '+12.3%', 'Hunch', 'Simulated', '2 × H100']) await shows(first, text);
  assert.deepEqual(await first.locator('code').allTextContents(), ['--fast', '--slow', '--big', '--new']);
  await press(page, 'Show more');
  await region(page, 'second').waitFor();
  await page.getByRole('searchbox').fill('qwen');
  await region(page, 'qwen').waitFor();
  assert.equal(new URL(page.url()).hash, '#/recipes?q=qwen');
});

test('an error of the server is shown, and clears by itself', async (t) => {
  const page = await openAs(t, 'view');
  await page.route('**/api/v1/sessions?*', (route) => route.fulfill({ status: 500, json: { detail: 'the disk is on fire' } }));
  await page.goto(`${lab.url}/#/sessions`);
  await shows(page, 'the disk is on fire');
  await page.unrouteAll();
  await page.getByText('the disk is on fire').waitFor({ state: 'detached' });
});

test('an open session outlasts a restart of the server, and misses and repeats no event', async (t) => {
  const id = await lab.submit(waitingSpec('patient'));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  const events = region(page, 'Decisions');
  await events.getByRole('combobox').selectOption('All events');
  await shows(events, 'Submitted');

  await lab.stopServer();
  await shows(page, 'Reconnecting');
  assert.ok(await region(page, 'Verdict').isVisible());
  await lab.startServer();
  await lab.api(`/sessions/${id}/cancel`, {});
  await shows(region(page, 'Health'), 'Finished');
  assert.equal(await page.getByText('Reconnecting').count(), 0);
  assert.equal(await events.getByRole('listitem').count(), (await lab.api(`/sessions/${id}`)).revision);
});

test('a hidden tab holds no stream open, and catches up when it is shown', async (t) => {
  const id = await lab.submit(waitingSpec('in the background'));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  const setHidden = (value) => page.evaluate((hidden) => {
    Object.defineProperty(document, 'hidden', { value: hidden, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  }, value);
  await region(page, 'Verdict').waitFor();
  await Promise.all([page.waitForRequest(/follow=false/), setHidden(true)]);
  await lab.api(`/sessions/${id}/pause`, {});
  await Promise.all([page.waitForRequest(/follow=true/), setHidden(false)]);
  await shows(page, /^Paused$/);
});

test('the address that tune prints opens its session, and the page says when the run has ended', async (t) => {
  const file = lab.write('spec.json', JSON.stringify(spec('local run', { command: [...spec().command, '--fault', 'hang-on-boot'] })));
  const tune = lab.spawn(['tune', file, '--gpus', 'none', '--data-dir', join(lab.folder, 'tune')], {}, ['ignore', 'ignore', 'pipe']);
  let printed = '';
  tune.stderr.on('data', (chunk) => (printed += chunk));
  const page = await open(t, await eventually('the address', () => /http:\S+#token=\S+(?=\n)/.exec(printed)?.[0]));
  await shows(region(page, 'Health'), 'Boot for');
  assert.match(new URL(page.url()).hash, /^#\/sessions\/[\w-]+$/);
  assert.equal(await page.getByRole('link', { name: 'New session' }).count(), 0);

  tune.kill('SIGINT');
  await once(tune, 'exit');
  await shows(page, 'This run has ended');
  assert.ok(await page.getByRole('heading', { name: 'local run' }).isVisible());
  assert.equal(await page.getByText('Reconnecting').count(), 0);
  assert.ok(await page.getByText(/^Running$/).isHidden());
});
