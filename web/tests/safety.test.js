// Reading whether a faster launch can replace the baseline, and at what cost.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';

import { GAIN, NEXT, TRUST, assertFits, region, shows, showsAll } from './browser.js';
import { binary, spec } from './lab.js';
import { suite } from './suite.js';

const { lab, open, openAs } = suite(() => lab.startAgent('node-a', 1));

const ANY_TTFT = { no_worse: { p99_ttft_ms: 'any' } };

/** The baseline's tokens are so slow that a busy machine cannot hide a gain. */
async function compare(flags, more) {
  return lab.finished(await lab.submit(spec('careful', {
    kind: 'compare',
    command: [binary, 'sim-engine', '--token-ms', '60', '--prefill-us', '1'],
    workload: { isl: 32, osl: 8, concurrency: 4, requests: 8 },
    variants: [{ name: 'quick', add: `--token-ms 5 ${flags}` }],
    validation: { replicas: 1 },
    objective: ANY_TTFT,
    drop_in: { context: false },
    sweep: false,
    gpus: 1,
    ...more,
  })));
}

const pageOf = (t, report) => openAs(t, 'view', `#/sessions/${report.id}`);

test('a win shows its side effects, its SLOs and what was held back, in the one file too', async (t) => {
  const variants = [{ name: 'quick', add: '--token-ms 10 --prefill-us 2000' }, { name: 'blurry', add: '--token-ms 1 --blur 0.25' }];
  const workload = { isl: 128, osl: 32, concurrency: 8, requests: 8 };
  const report = await compare('', { kind: 'tune', variants, workload, objective: { slo: { p99_ttft_ms: 5000 } } });
  const file = await open(t, lab.standalone(report.id), { viewport: { width: 360, height: 700 } });
  for (const page of [await pageOf(t, report), file]) {
    await showsAll(region(page, TRUST), 'The answers are as good as the baseline’s', 'divergence is 0.0000', 'make tool calls', /other metrics? got worse/, /P99 TTFT \+\d/);
    await showsAll(region(page, 'SLOs'), 'P99 TTFT ≤ 5,000 ms', `${report.slos[0].candidate.margin_pct.toFixed(1)}% to spare`, '8 requests per round');
    await showsAll(region(page, 'Trade-offs'), 'blurry: ≈ +', 'only the search’s estimate', '--set accuracy.require=not_harmed');
    await shows(region(page, 'Variants'), 'Held back');
  }
  await assertFits(file);
});

test('answers that are not shown to hold are never said to', async (t) => {
  const cases = [[{}, 'No win: answers not shown to be as good'], [{ accuracy: { require: 'not_harmed' } }, 'Validated win']];
  for (const [more, label] of cases) {
    const page = await pageOf(t, await compare('--blur 0.25', more));
    await shows(region(page, GAIN), label);
    await showsAll(region(page, TRUST), 'The answers are not shown to be as good as the baseline’s', 'more than rounding');
    assert.doesNotMatch(await page.locator('.answers').innerText(), /did not get worse/);
  }
});

test('a launch that does less says what, and how to accept it', async (t) => {
  const page = await pageOf(t, await compare('--fault broken-tools'));
  await shows(region(page, GAIN), 'cannot do all that the baseline can');
  await shows(region(page, TRUST), 'It fails to make tool calls');
  await showsAll(region(page, NEXT), 'Keep the baseline', 'Trade-offs');
  await showsAll(region(page, 'Trade-offs'), 'on fresh boots', '--set drop_in.tools=false');
});

test('an unmet SLO says how far each launch is', async (t) => {
  const page = await pageOf(t, await compare('', { kind: 'tune', objective: { ...ANY_TTFT, slo: { p99_e2el_ms: 0.01 } } }));
  await showsAll(region(page, GAIN), 'SLOs not met', 'Neither the baseline nor any variant');
  await shows(region(page, 'SLOs'), 'quick came nearest');
  assert.equal(await region(page, 'SLOs').getByText('Misses by').count(), 2);
});

test('a win over no good request has figures and no percentage', async (t) => {
  const page = await pageOf(t, await compare('', { objective: { ...ANY_TTFT, metric: 'request_goodput', slo: { p99_e2el_ms: 300 } } }));
  await showsAll(region(page, GAIN), 'serves requests within the SLOs', '0.00 req/s → ');
  await shows(region(page, 'Progress'), 'Request goodput');
  await shows(region(page, 'Validation'), 'Pair 1');
  assert.equal(await region(page, 'Validation').locator('.dot').count(), 0);
  assert.match(await page.title(), /^Finished/);
  assert.doesNotMatch(await page.locator('main').innerHTML(), /NaN|Infinity%|undefined/);
});

test('a validation that failed links to the job that failed, and not to the search’s healthy one', async (t) => {
  const report = await compare(`--record ${join(lab.folder, 'starts')} --fault oom-on-boot@2`, { kind: 'tune' });
  assert.equal(report.verdict_reason, 'launch_failed');
  const page = await pageOf(t, report);
  for (const link of [region(page, 'Variants').getByRole('link', { name: 'quick' }), page.getByRole('link', { name: 'has the whole log' })]) {
    await link.click();
    await shows(region(page, 'Failure'), 'CUDA out of memory');
    await page.goBack();
  }
});

test('a win on an SLO is not shown as a loss, in the list or among the recipes', async (t) => {
  // Reading prompts faster meets the SLO, and writing slower costs throughput.
  const report = await compare('--prefill-us 1 --token-ms 100', {
    kind: 'tune',
    name: 'within the SLO',
    command: [binary, 'sim-engine', '--model', 'Org/Tiny-Chat-1B', '--token-ms', '1', '--prefill-us', '20000'],
    workload: { isl: 32, osl: 12, concurrency: 1, requests: 2 },
    objective: { slo: { p99_ttft_ms: 500 }, no_worse: { p99_e2el_ms: 'any' } },
    accuracy: { task: 'none' },
  });
  assert.deepEqual([report.won_on, report.gain_pct < 0], ['slo', true]);
  const page = await openAs(t, 'view', '#/sessions?q=within');
  await showsAll(page.getByRole('table'), 'Met the SLO', `at a cost of ${(-report.gain_pct).toFixed(1)}%`);

  await page.getByRole('link', { name: 'Recipes' }).click();
  await page.getByRole('searchbox', { name: 'any part' }).fill('no such model');
  await shows(page, 'No recipe matches');
  await page.getByRole('searchbox').fill('iny-ch sim fill-us');
  const recipe = region(page, 'Tiny-Chat-1B');
  await showsAll(recipe, 'Met the SLO', /at a cost of [\d.]+% in output throughput/);
  assert.doesNotMatch(await recipe.innerText(), /−\d/);
});
