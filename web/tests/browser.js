// Headless Chromium, with pages that fail their test on any script error, policy violation or foreign request.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

import { PATIENCE_MS } from './lab.js';

export function launchBrowser() {
  const candidates = process.env.PATH.split(delimiter).flatMap((folder) => ['chromium', 'chromium-browser'].map((name) => join(folder, name)));
  const executablePath = candidates.find(existsSync);
  if (!executablePath) throw new Error('there is no chromium on PATH');
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}

/** A page with cookies of its own, which may ask only `origin` for anything, and is closed with the test. */
async function blankPage(test, browser, origin, options) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, reducedMotion: 'reduce', ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const [page, problems] = [await context.newPage(), []];
  page.on('pageerror', (error) => problems.push(error.stack));
  // The browser logs each 4xx and refused connection, and tests cause those on purpose.
  page.on('console', (message) => message.type() === 'error' && !message.text().startsWith('Failed to load resource') && problems.push(message.text()));
  page.on('request', (request) => ['null', origin].includes(new URL(request.url()).origin) || problems.push(`asked for ${request.url()}`));
  test.after(async () => {
    await context.close();
    assert.deepEqual(problems, []);
  });
  return page;
}

export async function openPage(test, browser, url, options) {
  const page = await blankPage(test, browser, new URL(url).origin, options);
  await page.goto(url);
  return page;
}

/** Signs in as `role`, and goes to `hash` if there is one. */
export async function openAs(test, browser, lab, role, hash, options) {
  const page = await blankPage(test, browser, lab.url, options);
  await page.request.post(`${lab.url}/api/v1/sign-in`, { headers: { authorization: `Bearer ${lab.tokens[role]}` } });
  if (hash) await page.goto(`${lab.url}/${hash}`);
  return page;
}

/** As the page has it, since `page.url()` hears of a change a little later. */
export const hashOf = (page) => page.evaluate(() => location.hash);

export const region = (page, name) => page.getByRole('region', { name, exact: true });

/** The three questions that a session's page opens with. */
export const [GAIN, TRUST, NEXT] = ['What did I gain?', 'Can I trust it?', 'What do I do now?'];

/** The headings of the topics below the three questions. */
export const topics = (page) => page.locator('.topic > h2').filter({ visible: true }).allInnerTexts();

export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();

/** Fails unless the text comes to be shown there. */
export const shows = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

/** The text of one column of a table, from the top. */
export const column = (scope, number) => scope.locator(`tbody td:nth-child(${number})`).allInnerTexts();

export async function showsAll(scope, ...texts) {
  for (const text of texts) await shows(scope, text);
}

/** Fails unless the text comes to be gone from there. */
export const hides = (scope, text) => scope.getByText(text).first().waitFor({ state: 'detached' });

export const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

/** Fails if the page or any of its tables is wider than the screen. */
export async function assertFits(page, what) {
  const cutOff = await page.evaluate(() => [document.documentElement, ...document.querySelectorAll('.scroll')]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.closest('section')?.ariaLabel ?? box.tagName));
  assert.deepEqual(cutOff, [], what);
}

/** The name and the text of the file that `act` saves. */
export async function saved(page, act) {
  const [file] = await Promise.all([page.waitForEvent('download'), act()]);
  return [file.suggestedFilename(), await readFile(await file.path(), 'utf8')];
}

/** One of a session's reports or exports, by its label. */
export async function download(page, what) {
  await press(page, 'Download…');
  await page.getByLabel('Format').selectOption({ label: what });
  return saved(page, () => press(page.getByRole('dialog'), 'Download'));
}
