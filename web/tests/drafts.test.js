// Writing a new session's spec, without ever losing it.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { GAIN, hasFocus, hashOf, press, region, shows } from './browser.js';
import { binary } from './lab.js';
import { suite } from './suite.js';

const { lab, openAs } = suite(() => lab.startAgent('node-a', 1));

test('a pasted command is checked as it is typed, submitted, and followed to its end', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  const [preview, start] = [region(page, 'What would boot'), page.getByRole('button', { name: 'Start session' })];
  await page.getByLabel('Command').fill(`'${binary}' sim-engine --label 'unclosed`);
  await shows(preview.getByRole('alert'), /quote/);
  assert.ok(await start.isDisabled());

  await page.getByLabel('Command').fill(`GREETING=hi '${binary}' sim-engine \\\n  --overrides '{"a": 1}'`);
  const fields = { 'Input tokens': '1k', 'Output tokens': '4', Concurrency: '2', 'Boot limit': '1', Name: 'from the form' };
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
  await shows(preview, 'from the form');
  for (const text of ['{"a": 1}', 'GREETING=hi', '1,024 in, 4 out', 'rarely confirm a gain']) await shows(preview, text);

  await start.dblclick();
  await shows(region(page, 'Health'), 'Finished');
  await shows(region(page, GAIN), 'Baseline output throughput');
  const report = await lab.api(`${(await hashOf(page)).slice(1)}/report`);
  assert.deepEqual([report.baseline.argv.slice(-2), report.baseline.env, report.evidence.spec.budget.boots], [['--overrides', '{"a": 1}'], { GREETING: 'hi' }, 1]);
  assert.equal((await lab.api('/sessions')).items.length, 1);
  await page.goBack();
  assert.equal(await page.getByLabel('Command').inputValue(), '');
});

test('the form becomes YAML, which is checked too', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  await page.getByLabel('Command').fill('vllm serve some/model');
  await press(page, 'Edit as YAML');
  const yaml = await page.getByLabel('Spec').inputValue();
  assert.match(yaml, /^command: "vllm serve some\/model"$/m);
  await page.getByLabel('Spec').fill(`${yaml}budgett: {}`);
  await shows(page.getByRole('alert'), 'budgett');
});

test('the form leaves the objective to the server, which picks a latency at a fixed rate', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  await page.getByLabel('Command').fill('vllm serve some/model');
  await press(page, 'Edit as YAML');
  await page.getByLabel('Spec').fill(`${await page.getByLabel('Spec').inputValue()}workload: {rate: 4}`);
  await shows(region(page, 'What would boot'), '4 req/s');

  await press(page, 'Use the form');
  assert.equal(await page.getByLabel('Other keys').inputValue(), 'workload: {rate: 4}');
  await page.getByRole('combobox', { name: 'Objective' }).selectOption('p99_e2el_ms');
  await press(page, 'Edit as YAML');
  assert.match(await page.getByLabel('Spec').inputValue(), /"metric":"p99_e2el_ms"/);
});

test('a draft outlasts Back, a reload and both editors, and its key stays in the tab', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  const [command, yaml] = ['vllm serve some/model \\\n  --api-key made-up-for-this-test', page.getByLabel('Spec')];
  await page.getByLabel('Command').fill(command);
  await page.getByLabel('Input tokens').fill('8k');
  await page.getByRole('link', { name: 'Fleet' }).click();
  await region(page, 'node-a').waitFor();
  await page.goBack();
  assert.equal(await page.getByLabel('Command').inputValue(), command);

  await press(page, 'Edit as YAML');
  const byHand = '# 3.10 must stay as it is\nspace:\n  VLLM_X: [3.10, off]\nbudget:\n  boots: 40\n';
  const edited = (await yaml.inputValue()).replace('8k', '2k') + byHand;
  await yaml.fill(edited);
  await page.reload();
  assert.equal(await yaml.inputValue(), edited);
  await press(page, 'Use the form');
  await page.reload();
  const values = await Promise.all(['Command', 'Input tokens', 'Other keys'].map((label) => page.getByLabel(label).inputValue()));
  assert.deepEqual(values, [command, '2k', byHand]);
  await shows(region(page, 'What would boot'), '2,048 in');
  assert.ok(await page.getByLabel('Boot limit').isDisabled());
  await press(page, 'Edit as YAML');
  assert.equal(await yaml.inputValue(), edited);

  const lasting = [await page.context().storageState(), await page.evaluate(() => [history.state, navigation.entries().map(({ url }) => url)])];
  assert.doesNotMatch(JSON.stringify(lasting), /made-up/);
  await press(page, 'Sign out');
  await page.getByLabel('Token', { exact: true }).waitFor();
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(sessionStorage)), /made-up/);
});

test('an error points at its field, and at a line only where the lines are shown', async (t) => {
  const page = await openAs(t, 'submit', '#/new');
  const [preview, selected] = [region(page, 'What would boot'), (control) => control.evaluate((it) => it.value.slice(it.selectionStart, it.selectionEnd))];
  await page.getByLabel('Command').fill('vllm serve some/model');
  const cases = [
    ['Output tokens', 'plenty', /^Output tokens: (?!line)/, 'Go to the field'],
    ['Time budget', '5', /^Time budget: (?!line)/, 'Go to the field'],
    ['Variants', "--a\n\n--b 'open", /^Variants: line 3: .*quote/, 'Go to line 3', "--b 'open"],
    ['Other keys', 'seed: 2\nbudgett: {}', /^Other keys: line 2: budgett/, 'Go to line 2', 'budgett: {}'],
  ];
  for (const [label, text, message, button, line] of cases) {
    const control = page.getByLabel(label);
    await control.fill(text);
    await shows(preview.getByRole('alert'), message);
    assert.deepEqual(await page.locator('[aria-invalid]').evaluateAll((all) => all.map(({ value }) => value)), [text]);
    await press(preview, button);
    assert.ok(await hasFocus(control), label);
    if (line) assert.equal(await selected(control), line);
    await control.fill('');
  }
});
