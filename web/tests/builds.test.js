// Series of builds, a bisection, and a winner that patches the engine.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { faults } from './axe.js';
import { GAIN, NEXT, TRUST, assertFits, column, download, press, region, saved, shows, showsAll, topics } from './browser.js';
import { binary, spec } from './lab.js';
import { suite } from './suite.js';

const SERIES = 'nightly/<b>50%</b> ?#';

/** A build's name is its milliseconds for a token, so one that is no number cannot boot. */
const tiny = (name, more) => spec(name, {
  command: [binary, 'sim-engine', '--token-ms', '{build}'],
  workload: { isl: 8, osl: 4, concurrency: 2, requests: 2 },
  accuracy: { task: 'none' },
  drop_in: false,
  ...more,
});

const { lab, open, openAs } = suite(() => lab.startAgent('node-a', 1));

const panels = (page) => page.getByRole('region').evaluateAll((all) => all.map((it) => it.ariaLabel));

async function formats(page) {
  await press(page, 'Download…');
  const offered = await page.getByLabel('Format').locator('option').evaluateAll((all) => all.map((it) => it.value));
  await press(page, 'Go back');
  return offered.flatMap((query) => /^export\?format=(.*)/.exec(query)?.[1] ?? []);
}

test('a series shows its steps, and each session its build’s result', async (t) => {
  const page = await openAs(t, 'view', '#/series');
  await shows(page, 'There is no series yet');
  const ids = [];
  // Another workload starts a segment.
  for (const [name, isl] of [['1', 4], ['2', 8], ['30', 8], ['oops', 8]]) {
    const workload = { ...tiny().workload, isl };
    ids.push((await lab.finished(await lab.submit(tiny(`build ${name}`, { series: SERIES, build: { name }, workload })))).id);
  }

  await page.reload();
  await page.getByRole('link', { name: SERIES }).click();
  await showsAll(region(page, 'Level'), 'First of a segment', 'Regression', 'Broken', 'New segment');
  await showsAll(region(page, 'News'), 'It is slower than 2 in', 'invalid value \'oops\'');
  assert.deepEqual(await column(region(page, 'Builds'), 3), ['Broken', 'Regression', 'First', 'First']);
  const [name, summary] = await saved(page, () => press(page, 'Download summary'));
  assert.match(name, /^nightly.*\.md$/);
  assert.match(summary, /regression at 30/);
  assert.deepEqual(await faults(page, 'series'), []);
  await page.setViewportSize({ width: 360, height: 800 });
  await assertFits(page);

  // The third mark is the regression.
  await region(page, 'Level').getByRole('group').focus();
  for (const key of ['End', 'ArrowLeft', 'Enter']) await page.keyboard.press(key);
  await showsAll(region(page, GAIN), 'Regression', /^−\d\d\.\d%$/);
  await shows(region(page, TRUST), 'confirmed the change');
  await showsAll(region(page, NEXT), 'Stay on build 2', 'warmlap bisect SPEC --builds 2,...,30', /^Build 2$/);
  await shows(region(page, 'Series'), 'Compared with');
  assert.deepEqual((await panels(page)).slice(0, 3), [GAIN, TRUST, NEXT]);
  assert.deepEqual((await panels(page)).filter((it) => ['Diagnosis', 'Variants'].includes(it)), []);
  assert.doesNotMatch(await region(page, GAIN).innerText(), /Flagged|candidate/);
  await region(page, GAIN).getByRole('link', { name: SERIES }).click();
  await shows(page, '4 builds');

  await page.getByRole('link', { name: 'Sessions' }).click();
  await shows(page, 'build oops');
  assert.deepEqual(await column(page, 3), ['Broken', 'Regression', 'First', 'First']);

  const file = await open(t, lab.standalone(ids[1]));
  await showsAll(region(file, GAIN), 'Later builds are compared with it', SERIES);
  assert.equal(await file.getByRole('link').count(), 0);
  assert.doesNotMatch(await file.locator('.answers').innerText(), /inconclusive|\d\.\d%/);

  // A session that still runs has no `watch` or `bisection`, and its version is the baseline's all the same.
  const report = await lab.api(`/sessions/${ids[2]}/report`);
  const running = { ...report, status: 'running', watch: undefined };
  const bisecting = { ...running, kind: 'bisect', evidence: { ...report.evidence, spec: { ...report.evidence.spec, watching: undefined } } };
  for (const [at, json] of [running, bisecting].entries()) {
    await page.route('**/report', (route) => route.fulfill({ json }));
    await page.goto(`${lab.url}/#/sessions/${ids[2 + at]}`);
    await shows(page.getByRole('heading', { level: 1 }), ['build 30', 'build oops'][at]);
    await shows(region(page, NEXT), 'Wait for the session to finish');
    await shows(region(page, 'Setup'), `${report.evidence.engine_version} (that of build ${report.evidence.spec.build})`);
  }
});

test('a bisection names the first bad build, and offers no winner', async (t) => {
  const { id } = await lab.finished(await lab.submit(tiny('hunt', { kind: 'bisect', builds: ['1', '2', '3', 'bad', 'worse', 'worst'] })));
  const page = await openAs(t, 'view', `#/sessions/${id}`);
  await showsAll(region(page, GAIN), 'First bad: bad', /^bad does not run, and 3 does/);
  assert.match((await column(region(page, 'Builds tried'), 1)).join(' '), /3\s+Last good bad\s+First bad\s+the engine exited/);
  assert.deepEqual(await panels(page), [GAIN, TRUST, NEXT, 'Health', 'Builds tried', 'Timeline', 'Jobs', 'Decisions', 'Setup']);
  assert.deepEqual(await topics(page), ['The evidence', 'The session']);
  await shows(region(page, NEXT), 'between builds 3 and bad');
  assert.deepEqual(await formats(page), []);
});

test('a winner’s source patch is shown and exported, and a failed build shows its compiler’s lines', async (t) => {
  lab.write('source/ms', '30\n');
  lab.write('source/make', `grep -q '^[0-9]' ms || { echo 'ms:1: error: no number'; echo 'ms:2: error: <b>nor here</b>'; exit 1; }
printf '#!/bin/sh\\nexec "%s" "$@" --token-ms %s\\n' '${binary}' "$(cat ms)" > "$1/engine" && chmod +x "$1/engine"`);
  const variants = [['fast', '1'], ['wrong', 'none']].map(([name, ms]) =>
    ({ name, patch: lab.write(`${name}.diff`, `diff --git a/ms b/ms\n--- a/ms\n+++ b/ms\n@@ -1 +1 @@\n-30\n+${ms}\n`) }));
  const build = { source: `${lab.folder}/source`, command: 'sh make {build.dir}' };
  const file = lab.write('spec.json', JSON.stringify(tiny('patched', { engine: 'sim', command: '{build.dir}/engine sim-engine', build, variants, sweep: false, validation: { replicas: 1 } })));
  lab.run(['submit', file, '--server', lab.url], { WARMLAP_TOKEN: lab.tokens.submit });
  const report = await lab.finished((await lab.api('/sessions?q=patched')).items[0].id);

  const page = await openAs(t, 'view');
  const earlier = [{ id: 'e1', created_at: '2026-03-02T10:00:00Z', engine_version: '0.11', score: 1234, gain_pct: -12.5 }];
  await page.route('**/report', (route) => route.fulfill({ json: { ...report, earlier } }));
  await page.goto(`${lab.url}/#/sessions/${report.id}`);
  await showsAll(region(page, 'Earlier sessions'), '0.11', '1,234', '≈ −12.5%');
  assert.deepEqual(await region(page, 'Source patches').locator('.diff > *').allTextContents(), ['ms', '−30', '+1']);
  assert.deepEqual(await region(page, NEXT).locator('ins, del').allTextContents(), ['+# patch: fast.diff']);
  await shows(region(page, 'Timeline'), /^Build$/);
  await region(page, 'Variants').getByText('Compiler output').click();
  await showsAll(region(page, 'Variants'), 'Failed: build error', '<b>nor here</b>');
  assert.deepEqual(await formats(page), ['patch', 'sh', 'spec']);
  assert.match((await download(page, 'The winner as a patch'))[1], /\n-30\n\+1\n$/);
});
