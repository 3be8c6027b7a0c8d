// Signing in, roles, forged requests, and text that looks like markup.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { test } from 'node:test';

import { GAIN, press, region, shows } from './browser.js';
import { spec, waitingSpec } from './lab.js';
import { suite } from './suite.js';

let waiting;
const { lab, open, openAs } = suite(async () => {
  await lab.startAgent('node-a', 0);
  waiting = await lab.submit(waitingSpec('waiting'));
});

test('signing in leads to the page that was asked for, and leaves the token where no script can read it', async (t) => {
  const page = await open(t, `${lab.url}/#/sessions/${waiting}`);
  for (const [token, answer] of [['wl_wrong', 'unknown or revoked'], ['wl_…', 'not a token']]) {
    await page.getByLabel('Token', { exact: true }).fill(token);
    await press(page, 'Sign in');
    await shows(page.getByRole('alert'), answer);
  }
  await page.getByLabel('Token', { exact: true }).fill(lab.tokens.view);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: 'waiting' }).waitFor();
  assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, JSON.stringify(sessionStorage).includes('wl_')]), ['', 0, false]);

  await press(page, 'Sign out');
  await page.getByLabel('Token', { exact: true }).waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});

test('a token in the address signs in and is gone from the history', async (t) => {
  const page = await open(t, `${lab.url}/#token=${lab.tokens.submit}`);
  await page.getByRole('link', { name: 'waiting' }).waitFor();
  assert.deepEqual(await page.evaluate(() => navigation.entries().map((entry) => entry.url)), [`${lab.url}/`]);
});

test('a token that is revoked is signed out of an open page', async (t) => {
  const { id, token } = JSON.parse(lab.token('create', '--role', 'view', '--json'));
  const page = await open(t, `${lab.url}/#token=${token}`);
  await page.getByRole('link', { name: 'waiting' }).click();
  await region(page, GAIN).waitFor();
  lab.token('revoke', id);
  await shows(page.getByRole('alert'), 'has expired or was revoked');
});

test('each role is offered only what it may do', async (t) => {
  for (const [role, maySubmit, mayDrain] of [['view', 0, 0], ['submit', 1, 0], ['admin', 1, 1]]) {
    const page = await openAs(t, role, `#/sessions/${waiting}`);
    await region(page, 'Health').waitFor();
    assert.equal(await page.getByRole('button', { name: 'Pause' }).count(), maySubmit, role);
    assert.equal(await page.getByRole('link', { name: 'New session' }).count(), maySubmit, role);
    await page.getByRole('link', { name: 'Fleet' }).click();
    await region(page, 'node-a').waitFor();
    assert.equal(await page.getByRole('button', { name: 'Drain' }).count(), mayDrain, role);
    await page.goto(`${lab.url}/#/new`);
    await shows(page, maySubmit ? 'Paste a command' : 'a token that has the submit role');
  }
});

test('a form on another port cannot use the cookie', async (t) => {
  const action = `${lab.url}/api/v1/sessions/${waiting}/cancel`;
  const other = createServer((_, reply) => reply.setHeader('content-type', 'text/html').end(`<form method="post" action="${action}"><button>Go</button></form>`));
  await once(other.listen(0, '127.0.0.1'), 'listening');
  t.after(() => other.close());
  const page = await openAs(t, 'admin', '#/sessions');
  assert.equal(await page.evaluate(async (url) => (await fetch(url, { method: 'POST' })).status, action), 403);

  // Another port is the same site, so the browser does send the cookie.
  const tab = await page.context().newPage();
  await tab.goto(`http://127.0.0.1:${other.address().port}/`);
  const [reply] = await Promise.all([tab.waitForResponse(action), press(tab, 'Go')]);
  assert.equal(reply.status(), 403);
  assert.equal((await lab.api(`/sessions/${waiting}`)).status, 'queued');
});

test('names, flags, labels and logs stay text, on every page and in the standalone file', async (t) => {
  const markup = '</script><img src=x onerror=alert(1)><b>';
  const variants = [{ name: `v${markup}`, add: ['--label', markup, '--fault', 'oom-on-boot'], env: { NOTE: markup } }];
  const report = await lab.finished(await lab.submit(spec(markup, { labels: { note: markup }, variants })));
  const { id, variants: [{ job }] } = report;
  const isText = async (scope) => {
    await shows(scope, markup);
    assert.equal(await (scope.page?.() ?? scope).locator('main img, main b').count(), 0);
  };
  const page = await openAs(t, 'view');
  const places = [['sessions', 'table'], [`sessions/${id}`, '[aria-label=Variants]'], [`sessions/${id}/jobs/${job}`, '.log'], [`compare?a=${id}&b=${waiting}`, 'h2']];
  for (const [path, selector] of places) {
    await page.goto(`${lab.url}/#/${path}`);
    await isText(page.locator(selector));
  }
  await isText(region(await open(t, lab.standalone(id)), 'Variants'));
});
