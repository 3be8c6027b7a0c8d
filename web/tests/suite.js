// A server and a browser for the tests of one file.

import { after, before } from 'node:test';

import { launchBrowser, openAs, openPage } from './browser.js';
import { Lab } from './lab.js';

/** `prepare` runs once the server is up. */
export function suite(prepare = async () => {}) {
  const lab = new Lab();
  let browser;
  before(async () => {
    await lab.startServer();
    browser = await launchBrowser();
    await prepare(lab);
  });
  after(async () => {
    await browser?.close();
    await lab.close();
  });
  return {
    lab,
    open: (test, url, options) => openPage(test, browser, url, options),
    openAs: (test, role, hash, options) => openAs(test, browser, lab, role, hash, options),
  };
}
