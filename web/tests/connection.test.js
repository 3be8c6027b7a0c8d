// Servers that fail, freeze, restart or end.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { test } from 'node:test';

import { GAIN, hashOf, hides, press, region, shows, showsAll } from './browser.js';
import { eventually, spec, waitingSpec } from './lab.js';
import { suite } from './suite.js';

const { lab, open, openAs } = suite();

const banners = (page) => page.getByRole('complementary', { name: 'Notices' });
const isClear = (page) => eventually('the banners to clear', async () => !(await banners(page).innerText()).trim());

test('an error of the server is shown, and clears by itself', async (t) => {
  const page = await openAs(t, 'view');
  await page.route('**/api/v1/sessions?*', (route) => route.fulfill({ status: 500, json: { detail: 'the disk is on fire' } }));
  await page.goto(`${lab.url}/#/sessions`);
  await shows(page, 'the disk is on fire');
  await page.unrouteAll();
  await hides(page, 'the disk is on fire');
});

test('an open session outlasts a restart of the server, and misses and repeats no event', async (t) => {
  const id = await lab.submit(waitingSpec('patient'));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  const events = region(page, 'Decisions');
  await events.getByRole('combobox').selectOption('All events');
  await shows(events, 'Submitted');

  await lab.stopServer();
  await shows(page, 'Reconnecting');
  assert.ok(await region(page, GAIN).isVisible());
  await lab.startServer();
  await lab.api(`/sessions/${id}/cancel`, {});
  await shows(region(page, 'Health'), 'Finished');
  await isClear(page);
  assert.equal(await events.getByRole('listitem').count(), (await lab.api(`/sessions/${id}`)).revision);
});

test('every page says since when it is stale, and catches up and clears its banners after an outage', async (t) => {
  const id = await lab.submit(waitingSpec('before'));
  const pages = await Promise.all(['sessions', 'fleet', 'new', `sessions/${id}`].map((path) => openAs(t, 'submit', `#/${path}`)));
  const [list, fleet, form, session] = pages;
  await Promise.all([shows(list, 'before'), shows(fleet, 'before'), shows(form, 'Paste a command'), region(session, GAIN).waitFor()]);

  await lab.stopServer();
  await form.getByLabel('Command').fill('vllm serve typed/meanwhile');
  await press(session, 'Pause');
  await shows(session.getByRole('alert'), 'Pausing failed');
  await press(list, 'Sign out');
  await shows(list.getByRole('alert'), 'you are still signed in');
  await Promise.all(pages.map(async (page) => {
    await showsAll(banners(page), 'cannot be reached', 'not been updated since');
    const since = async () => Date.parse(await banners(page).locator('time').getAttribute('datetime'));
    const first = await since();
    await page.waitForEvent('requestfailed');
    assert.ok(await since() <= first, 'a try that failed made the data look newer');
  }));
  // A page that is opened meanwhile arrives too.
  await fleet.getByRole('link', { name: 'Sessions' }).click();

  await lab.startServer();
  await lab.submit(waitingSpec('after'));
  await Promise.all([shows(list, /^after$/), shows(fleet, /^after$/), shows(region(form, 'What would boot'), 'typed/meanwhile'), ...pages.map(isClear)]);
});

test('a frozen server is shown, even on a page that only listens', async (t) => {
  const id = await lab.submit(waitingSpec('frozen'));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  await region(page, GAIN).waitFor();
  const thaw = lab.freezeServer(t);
  await press(page, 'Sign out');
  await showsAll(banners(page), 'does not answer', 'not been updated since', 'you are still signed in');
  thaw();
  await hides(page, 'not been updated since');
  await lab.api(`/sessions/${id}/pause`, {});
  await shows(page, /^Paused$/);
});

test('a hidden tab holds no stream open, and catches up when it is shown', async (t) => {
  const id = await lab.submit(waitingSpec('in the background'));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  const setHidden = (value) => page.evaluate((hidden) => {
    Object.defineProperty(document, 'hidden', { value: hidden, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  }, value);
  await region(page, GAIN).waitFor();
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
  assert.match(await hashOf(page), /^#\/sessions\/[\w-]+$/);
  assert.equal(await page.getByRole('link', { name: 'New session' }).count(), 0);

  tune.kill('SIGINT');
  await once(tune, 'exit');
  await shows(page, 'This session has ended');
  assert.ok(await page.getByRole('heading', { name: 'local run' }).isVisible());
  assert.equal(await page.getByText('Reconnecting').count(), 0);
  assert.ok(await page.getByText(/^Running$/).isHidden());
});
