// Every page and dialog, as axe-core and a keyboard find it.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { faults } from './axe.js';
import { NEXT, hasFocus, press, region, shows, showsAll } from './browser.js';
import { eventually, spec, waitingSpec, winningSpec } from './lab.js';
import { suite } from './suite.js';

let won, waiting, cancelled;
const { lab, open, openAs } = suite(async () => {
  await lab.startAgent('node-a', 1, { WARMLAP_INHERIT_ENV: 'true', NCCL_PROTO: 'LL' });
  won = await lab.finished(await lab.submit({ ...winningSpec('winner'), validation: { replicas: 2 }, drop_in: false }));
  waiting = await lab.submit(waitingSpec('waiting'));
  cancelled = await lab.submit(waitingSpec('given up'));
  await lab.api(`/sessions/${cancelled}/cancel`, {});
});

const jobOf = (name) => won.variants.find((variant) => variant.name === name).job;

test('no page has a serious fault', async (t) => {
  const running = await lab.submit(spec('running', { command: [...spec().command, '--fault', 'hang-on-boot'] }));
  t.after(() => lab.api(`/sessions/${running}/cancel`, {}).then(() => lab.finished(running)));
  await eventually('the boot', async () => (await lab.api(`/sessions/${running}`)).job?.stage === 'boot');
  await lab.startAgent('node-b', 0).then((end) => t.after(() => end()));
  await lab.api('/agents/node-b/drain', {});
  const page = await openAs(t, 'admin');
  const pages = [
    ['sessions', 'winner'], [`sessions/${won.id}`, 'Best so far'], [`sessions/${waiting}`, 'No verdict yet'], [`sessions/${running}`, 'Boot for'],
    [`sessions/${won.id}/jobs/${jobOf('lossy')}?log=sim`, 'TTFT (ms)'], [`sessions/${won.id}/jobs/${jobOf('greedy')}`, 'CUDA out of memory'],
    [`compare?a=${won.id}&b=${waiting}`, 'Conditions'], ['fleet', 'Return to service'], ['recipes', 'Open its session'], ['nowhere', 'no such page'],
    ['new', 'Paste a command'],
  ];
  const found = [];
  for (const [path, text] of pages) {
    await page.goto(`${lab.url}/#/${path}`);
    await shows(page, text);
    found.push(...await faults(page, path));
  }
  for (const [label, text, answer] of [['Command', 'vllm serve some/model', 'The budget allows'], ['Output tokens', 'plenty', 'Go to the field']]) {
    await page.getByLabel(label).fill(text);
    await shows(page, answer);
    found.push(...await faults(page, answer));
  }
  await page.route('**/api/**', (route) => route.abort());
  await press(page, 'Sign out');
  await showsAll(page, 'still signed in', 'Reconnecting');
  found.push(...await faults(page, 'banners'));
  await page.unrouteAll();
  await press(page, 'Sign out');
  await page.getByLabel('Token', { exact: true }).waitFor();
  assert.deepEqual([...found, ...await faults(page, 'sign-in')], []);
});

test('the one-file report has no serious fault, on a desktop or a phone', async (t) => {
  for (const width of [1280, 360]) {
    const page = await open(t, lab.standalone(won.id), { viewport: { width, height: 800 } });
    await shows(page, 'Best so far');
    assert.deepEqual(await faults(page, `${width} wide`), []);
  }
});

test('no dialog has a serious fault, and each opens, closes and gives the focus back by keyboard', async (t) => {
  const page = await openAs(t, 'submit');
  for (const [id, ...names] of [[waiting, 'Add variant…', 'Priority…', 'Cancel…'], [cancelled, 'Resume…', 'Run again…', 'Delete…']]) {
    await page.goto(`${lab.url}/#/sessions/${id}`);
    for (const name of names) {
      const opener = page.getByRole('button', { name });
      await opener.press('Enter');
      assert.equal(await page.getByRole('dialog').locator(':focus').count(), 1, name);
      assert.deepEqual(await faults(page, name), []);
      await page.keyboard.press('Escape');
      await page.getByRole('dialog').waitFor({ state: 'detached' });
      assert.ok(await hasFocus(opener), name);
    }
  }
});

test('Tab reaches all that a click can, on every page', async (t) => {
  const page = await openAs(t, 'admin');
  const pages = [
    ['sessions', 'winner'], [`sessions/${won.id}`, 'Speed per user'], [`sessions/${won.id}/jobs/${jobOf('greedy')}?log=memory`, 'GPU telemetry'],
    [`compare?a=${won.id}&b=${won.id}`, 'Best of B'], ['fleet', 'node-a'], ['recipes', 'Open its session'], ['new', 'Paste a command'],
  ];
  for (const [path, text] of pages) {
    await page.goto(`${lab.url}/#/${path}`);
    await shows(page, text);
    const unreached = await page.evaluateHandle(() => {
      const isClickable = (element) => element.matches('a, button, input, select, textarea, summary') || element.onclick || element.onpointerup;
      const all = new Set([...document.querySelectorAll('body *')].filter((element) => isClickable(element) && element.checkVisibility()));
      document.addEventListener('focusin', ({ target }) => all.delete(target));
      document.querySelector('.skip').focus();
      return all;
    });
    const left = () => unreached.evaluate((all) => [...all].map((element) => element.outerHTML));
    for (let presses = 0; presses < 200 && (await left()).length; presses += 10) {
      for (let at = 0; at < 10; at++) await page.keyboard.press('Tab');
    }
    assert.deepEqual(await left(), [], path);
  }
});

test('a session is started, found and cancelled, and a node drained, with the keyboard alone', async (t) => {
  const page = await open(t, `${lab.url}/#/new`);
  async function tabTo(locator, ...keys) {
    await locator.waitFor();
    for (let presses = 0; !(await hasFocus(locator)); presses++) {
      assert.ok(presses < 100, `Tab never reached ${locator}`);
      await page.keyboard.press('Tab');
    }
    for (const key of keys) await page.keyboard.press(key);
  }
  const [link, button] = ['link', 'button'].map((role) => (name) => page.getByRole(role, { name, exact: true }));
  await tabTo(page.getByLabel('Token', { exact: true }));
  await page.keyboard.type(`${lab.tokens.admin}\n`);
  await tabTo(page.getByLabel('Command'));
  await page.keyboard.type('vllm serve by/keys');
  await tabTo(page.getByLabel('GPU model'));
  await page.keyboard.type('none');
  await eventually('the check', () => button('Start session').isEnabled());
  await page.keyboard.press('Enter');
  await region(page, 'Health').waitFor();

  await tabTo(link('Sessions'), 'Enter');
  await tabTo(page.getByLabel('Search'), 'k', 'e', 'y', 's');
  await tabTo(page.getByRole('link', { name: /keys/ }), 'Enter');
  await tabTo(button('Cancel…'), 'Enter');
  await tabTo(button('Cancel session'), 'Enter');
  await shows(page, /^Cancelled$/);
  await tabTo(link('Fleet'), 'Enter');
  const node = region(page, 'node-a');
  await tabTo(node.getByRole('button', { name: 'Drain' }), 'Space');
  await tabTo(node.getByRole('button', { name: 'Return to service' }), 'Enter');
  await shows(node, /^Idle$/);
});

test('what a launch inherited from its agent is shown with its command and its job', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id}`);
  await showsAll(region(page, NEXT), 'Inherited', 'NCCL_PROTO=LL');
  await region(page, 'Variants').getByRole('link', { name: 'fast', exact: true }).click();
  await showsAll(region(page, 'Launch'), 'Inherited', 'NCCL_PROTO=LL');
});
