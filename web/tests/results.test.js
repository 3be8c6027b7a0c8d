// Reading what a finished session found.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { GAIN, NEXT, TRUST, assertFits, column, hasFocus, hashOf, press, region, shows, showsAll, topics } from './browser.js';
import { eventually, spec, winningSpec } from './lab.js';
import { suite } from './suite.js';

let won, flagged, broken;
const { lab, open, openAs } = suite(async () => {
  await lab.startAgent('node-a', 1);
  won = await lab.finished(await lab.submit({ ...winningSpec('winner'), labels: { branch: 'main' } }));
  const lossy = { kind: 'compare', gpus: 1, variants: [{ name: 'lossy', add: '--kv-dtype int2' }], workload: { isl: 64, osl: 8, concurrency: 4, requests: 8 } };
  flagged = await lab.finished(await lab.submit(spec('careless', lossy)));
  broken = await lab.finished(await lab.submit(spec('broken', { command: [...spec().command, '--fault', 'oom-on-boot'] })));
});

const jobOf = (name) => won.variants.find((variant) => variant.name === name).job;

/** The winner's page, with its real report changed on the way. */
async function showEdited(page, edit, query = '') {
  await page.route('**/report', (route) => route.fulfill({ json: { ...won, ...edit } }));
  await page.goto(`${lab.url}/#/sessions/${won.id}${query}`);
}

test('a win shows its gain, its grounds and the command to copy', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id}`, { permissions: ['clipboard-read', 'clipboard-write'] });
  const verdict = region(page, GAIN);
  await shows(verdict, `raises output throughput by ${won.gain_pct.toFixed(1)}%`);
  await showsAll(verdict, 'Validated win', '95% interval +', /tok\/s → .* tok\/s/, '--max-batch 64');
  await showsAll(region(page, TRUST), `${won.evidence.pairs.length} pairs of fresh boots`, 'above zero', 'The answers are as good as the baseline’s', 'Simulated engine');
  assert.equal(await region(page, 'Validation').getByText(/^Pair \d/).count(), won.evidence.pairs.length);

  const command = region(page, NEXT);
  assert.deepEqual(await command.locator('del .part').allTextContents(), ['--eager', '--max-batch 2']);
  assert.deepEqual(await command.locator('ins .part').allTextContents(), ['--max-batch 64']);
  await press(command, 'Copy command');
  await shows(command, 'Copied');
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), won.best.command);

  await shows(region(page, 'What each change adds'), '--max-batch 64');
  await shows(region(page, 'Decisions'), 'measure the baseline: your command, unchanged');
  await shows(region(page, 'Timeline'), 'node-a');
  await shows(region(page, 'Sweep'), 'Speed per user');
  assert.deepEqual(await region(page, 'Sweep').getByRole('listitem').allTextContents(), ['Baseline', 'Winner']);
});

test('the three questions come first, in order, and fit on one screen, in the standalone report too', async (t) => {
  const options = { viewport: { width: 1280, height: 800 } };
  for (const page of [await openAs(t, 'view', `#/sessions/${won.id}`, options), await open(t, lab.standalone(won.id), options)]) {
    await shows(region(page, NEXT), 'Copy command');
    assert.deepEqual((await page.getByRole('heading', { level: 2 }).allInnerTexts()).slice(0, 3), [GAIN, TRUST, NEXT]);
    const boxes = () => Promise.all([GAIN, TRUST, NEXT].map((name) => region(page, name).boundingBox()));
    const [gain, trust, next] = await boxes();
    assert.ok(gain.x < trust.x && gain.y === trust.y && trust.y + trust.height < next.y);
    assert.ok(next.y + next.height <= 800, `the answers end at ${next.y + next.height}`);
    await page.setViewportSize({ width: 390, height: 800 });
    const tops = (await boxes()).map(({ y }) => y);
    assert.ok(tops[0] < tops[1] && tops[1] < tops[2]);
  }
});

test('a part that a session does not have takes no room', async (t) => {
  const page = await openAs(t, 'view');
  for (const [{ id }, text, expected] of [[won, 'Best so far', ['The evidence', 'Under load', 'The bottleneck', 'The search', 'The session']], [broken, 'out of memory', ['The session']]]) {
    await page.goto(`${lab.url}/#/sessions/${id}`);
    await shows(region(page, NEXT), 'Copy command');
    await shows(page, text);
    assert.deepEqual(await topics(page), expected);
    for (const name of ['Layout', 'Classes', 'Capacity', 'Trade-offs', 'Patch', 'Candidate', 'Series']) assert.equal(await region(page, name).count(), 0, name);
    // An empty box would add a gap of its own.
    const gaps = await page.evaluate(() => {
      const boxes = [...document.querySelectorAll('.card, .topic > h2')].filter((it) => it.checkVisibility()).map((it) => [it.tagName, it.getBoundingClientRect()]);
      return boxes.slice(1).map(([tag, box], at) => box.top - boxes[at][1].bottom - (tag === 'H2' ? 14 : 0));
    });
    assert.deepEqual(gaps.filter((gap) => gap > 14.5), []);
  }
});

test('without a win, the next step follows from why there is none', async (t) => {
  const none = { verdict: 'unvalidated', gain_pct: null, gain_ci95_pct: null, best: won.baseline };
  const missed = { metric: 'p99_ttft_ms', bound: 10, baseline: { name: 'baseline', value: 20, margin_pct: -100, requests: 8 }, candidate: null };
  const cases = [
    [{ verdict_reason: 'no_budget', stop_reason: 'time_exhausted', resume_with: 'budget.time=4h' }, `warmlap resume ${won.id} --set budget.time=4h`],
    [{ verdict_reason: 'no_candidate', stop_reason: 'boots_exhausted' }, `warmlap resume ${won.id} --set budget.`],
    [{ verdict_reason: 'stopped', stop_reason: 'cancelled' }, `To continue, run: warmlap resume ${won.id}`],
    [{ verdict: 'flagged', verdict_reason: 'slo', stop_reason: 'cancelled' }, `warmlap resume ${won.id}`],
    [{ verdict_reason: 'no_candidate' }, 'To search further'],
    [{ verdict_reason: 'no_candidate', slos: [], baseline: { ...won.baseline, outcome: 'slo_rejected' } }, 'The baseline misses an SLO'],
    [{ verdict_reason: 'inconclusive', slos: [missed], candidate: { ...won.candidate, checks: { slo: 'held' } } }, 'fast met every SLO, but has not won'],
    [{ verdict_reason: 'stopped', stop_reason: 'queue_timeout' }, 'Free a node'],
    [{ verdict: null, status: 'running', stop_reason: null }, 'Wait for the session to finish'],
  ];
  const page = await openAs(t, 'view');
  for (const [at, [change, expected]] of cases.entries()) {
    await showEdited(page, { ...none, ...change }, `?case=${at}`);
    await showsAll(region(page, NEXT), expected, /^The baseline$/);
    assert.equal(await region(page, NEXT).locator('ins, del').count(), 0);
  }
});

test('a fleet that could not be sized says why at the top', async (t) => {
  const page = await openAs(t, 'view');
  const figures = ['rate_ci95', 'safe_rate_per_replica', 'replicas', 'gpus', 'cost_per_hour', 'cost_per_million_tokens'];
  const sizing = { ...Object.fromEntries(figures.map((name) => [name, null])), name: 'baseline', boots: 2, rate_per_replica: 0.5, reason: 'its boots disagree' };
  await showEdited(page, { capacity: { rate: 40, gpu_hour_cost: null, summary: null, notes: [], baseline: sizing, best: sizing } });
  await shows(region(page, GAIN), 'No size for baseline: its boots disagree');
});

test('a search with no change to explain has no panel for that', async (t) => {
  const page = await openAs(t, 'view');
  await showEdited(page, { explanation: { changes: [], left_out: [], failing_regions: [] } });
  await region(page, 'Pareto front').waitFor();
  assert.equal(await region(page, 'What each change adds').count(), 0);
});

test('a warning is told once, as text, among the grounds', async (t) => {
  const page = await openAs(t, 'view');
  await showEdited(page, { warnings: [...won.warnings, 'the node was <b>busy</b>'] });
  await shows(region(page, TRUST), 'The node was <b>busy</b>');
  assert.equal(await region(page, TRUST).getByRole('listitem').filter({ hasText: 'simulated' }).count(), 1);
});

test('the validated gain is the only bare figure for the winner, and the search’s are marked as estimates', async (t) => {
  const page = await openAs(t, 'view');
  const variants = won.variants.map((entry) => (entry.name === won.best.name ? { ...entry, search_gain_pct: 77.7 } : entry));
  const explanation = { ...won.explanation, changes: [{ ...won.explanation.changes[0], gain_pct: 77.7 }] };
  await showEdited(page, { gain_pct: 55.5, variants, explanation });
  await shows(region(page, 'Metrics').getByRole('row', { name: 'Output throughput' }), '+55.5%');
  await showsAll(region(page, 'Variants').getByRole('row', { name: 'Winner' }), '≈ +77.7%', 'Validated: +55.5%');
  await shows(region(page, 'What each change adds'), '≈ +77.7%');
  assert.doesNotMatch(await page.locator('main').innerText(), /(?<!≈ )\+77\.7/);
});

test('Back from a job, and a reload, keep the filters, the order, the scroll position and the focus', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id}`, { viewport: { width: 1280, height: 500 } });
  const [jobs, events] = [region(page, 'Jobs'), page.getByLabel('Events shown')];
  await events.selectOption('All events');
  await jobs.getByRole('searchbox').fill('validate');
  await press(jobs, 'Job');
  const link = jobs.getByRole('link').first();
  await link.scrollIntoViewIfNeeded();
  const state = async () => JSON.stringify([await page.evaluate(() => scrollY), await column(jobs, 1), await events.inputValue()]);
  const before = await state();
  assert.ok(JSON.parse(before)[0] > 1000);
  const isBack = () => eventually('the same place', async () => (await state()) === before && hasFocus(link));
  for (const comeBack of [() => page.goBack(), () => page.getByRole('link', { name: 'winner' }).click()]) {
    await link.click();
    await region(page, 'Launch').waitFor();
    assert.equal(await page.evaluate(() => scrollY), 0);
    await comeBack();
    await isBack();
  }
  await page.reload();
  await isBack();
});

test('a job that is opened by the start of its session’s id leads to that session', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id.slice(0, 23)}/jobs/${jobOf('fast')}`);
  await page.getByRole('link', { name: 'winner' }).click();
  await shows(region(page, GAIN), 'Validated win');
  assert.equal(await hashOf(page), `#/sessions/${won.id}`);
});

test('the roofline and the advisor’s answers are shown', async (t) => {
  const page = await openAs(t, 'view', '#/sessions');
  await showEdited(page, {
    roofline: { ceiling: 2644.4, bound_by: 'memory bandwidth', reached_pct: 37.8, unknown: null },
    advisor: [{ after_trials: 1, tokens: 900, error: null, accepted: ['advisor: --fused'], refused: ['--model: it is no tuning setting'] }],
  });
  await shows(region(page, 'Setup'), 'Memory bandwidth caps decoding at about 2,644 tok/s; the best launch reaches 38% of that');
  for (const answer of ['advisor: --fused', 'it is no tuning setting']) await shows(region(page, 'Advisor'), answer);
});

test('variants sort and filter, and say why they lost', async (t) => {
  const variants = region(await openAs(t, 'view', `#/sessions/${won.id}`), 'Variants');
  const names = () => variants.getByRole('link').allTextContents();
  await press(variants, 'Variant');
  const ascending = await names();
  assert.deepEqual(ascending.filter((name) => ['fast', 'greedy', 'lossy'].includes(name)), ['fast', 'greedy', 'lossy']);
  await press(variants, 'Variant');
  assert.deepEqual(await names(), ascending.toReversed());
  await shows(variants, 'Wrong answers');
  await variants.getByRole('searchbox').fill('out of memory');
  const outOfMemory = won.variants.filter((variant) => variant.failure_class === 'out_of_memory').map((variant) => variant.name);
  assert.ok(outOfMemory.includes('greedy'));
  assert.deepEqual((await names()).sort(), outOfMemory.sort());
});

test('a chart can be read and followed with the keyboard', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id}`);
  const progress = region(page, 'Progress');
  await shows(progress, 'Best so far');
  await progress.getByRole('group').press('ArrowRight');
  await shows(progress, `Job ${won.baseline.job} · Baseline`);
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: `Job ${won.baseline.job}: baseline` }).waitFor();
});

test('a job shows its launch, latencies, telemetry and changed answers', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${won.id}/jobs/${jobOf('lossy')}`);
  const job = await lab.api(`/sessions/${won.id}/jobs/${jobOf('lossy')}`);
  await shows(region(page, 'Answers'), 'Accuracy check failed');
  assert.deepEqual(await region(page, 'Launch').getByRole('listitem').allTextContents(), job.argv);
  assert.equal(await region(page, 'Answers').locator('td').nth(2).textContent(), job.accuracy.parity.changed[0].reply);
  await shows(region(page, 'Latency'), 'TTFT (ms)');
  await shows(region(page, 'Latency'), 'Baseline');
  await shows(region(page, 'GPU telemetry'), '500 W');
});

test('a job lists the questions that were marked otherwise than the baseline’s', async (t) => {
  const page = await openAs(t, 'view');
  const answers = (...marks) => marks.map((mark, at) => `${JSON.stringify({ stage: 'gsm8k', id: `q${at}`, mark, extracted: '1', expected: '2', reply: 'so' })}\n`).join('');
  await page.route(`**/jobs/${won.baseline.job}/records`, (route) => route.fulfill({ body: answers('right', 'right', 'wrong') }));
  await page.route(`**/jobs/${jobOf('fast')}/records`, (route) => route.fulfill({ body: `${answers('right', 'wrong', 'wrong')}{"cut` }));
  await page.goto(`${lab.url}/#/sessions/${won.id}/jobs/${jobOf('fast')}`);
  await shows(region(page, 'Answers'), 'q1');
  assert.deepEqual(await column(region(page, 'Answers'), 1), ['gsm8k q1, expecting 2']);
});

test('a failed baseline leads to its cause and its log', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${broken.id}`);
  await showsAll(region(page, NEXT), 'fix the baseline', 'The baseline failed: out of memory');
  await page.getByRole('link', { name: 'has the whole log' }).click();
  await shows(region(page, 'Failure'), 'CUDA out of memory');
  await shows(region(page, 'Log'), 'CUDA out of memory');
});

test('a candidate with wrong answers is neither praised nor offered for copying', async (t) => {
  const page = await openAs(t, 'view', `#/sessions/${flagged.id}`, { permissions: ['clipboard-read', 'clipboard-write'] });
  await shows(region(page, GAIN), 'its speed does not count');
  assert.doesNotMatch(await page.locator('.answers').innerText(), /\+\d/);
  await press(page, 'Copy command');
  await shows(page, 'Copied');
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), flagged.baseline.command);
});

test('the verdict’s sentence follows the metric and the evidence', async (t) => {
  const cases = [
    [{ metric: 'p99_ttft_ms', gain_pct: 12 }, 'lowers p99 TTFT by 12.0%'],
    [{ won_on: 'slo', gain_pct: -3 }, 'meets the SLOs that the baseline misses, and lowers output throughput by 3.0%'],
    [{ verdict: 'flagged', verdict_reason: 'regression', gain_pct: -8, gain_ci95_pct: [-9, -7] }, 'The 95% interval is below zero', TRUST],
    [{ verdict: 'validated_no_win', verdict_reason: 'inconclusive', gain_ci95_pct: [-99, 9000], detectable_pct: 9900 }, 'too far apart for a useful interval', TRUST],
    [{ verdict: 'validated_no_win', verdict_reason: 'inconclusive', gain_ci95_pct: [-2, 4], detectable_pct: 5 }, 'An effect under 5.0% could have been missed', TRUST],
    [{ verdict: 'unvalidated', verdict_reason: 'no_budget', gain_pct: null, gain_ci95_pct: null }, 'in the search, which is only an estimate'],
    [{ gain_ci95_pct: null }, 'One pair cannot show how much boots vary', TRUST],
    [{ verdict: 'flagged', verdict_reason: 'unearned', gain_pct: null }, 'only looks faster'],
    [{ verdict: 'flagged', verdict_reason: 'slo', candidate: { ...won.candidate, outcome: 'held_back' } }, 'makes another metric worse'],
    [{ verdict: 'flagged', verdict_reason: 'unusable_data', stop_detail: '3 validation pairs were disturbed' }, '3 validation pairs were disturbed', TRUST],
  ];
  const page = await openAs(t, 'view');
  for (const [at, [change, expected, question = GAIN]] of cases.entries()) {
    await showEdited(page, change, `?case=${at}`);
    await shows(region(page, question), expected);
  }
});

test('a report from before there were findings says only that the accuracy check passed', async (t) => {
  const later = ['side_effects', 'slos', 'trade_offs', 'checks', 'drop_in', 'finding', 'grounds'];
  const earlier = JSON.parse(JSON.stringify(won, (key, value) => (later.includes(key) ? undefined : value)));
  const page = await openAs(t, 'view');
  await page.route('**/report', (route) => route.fulfill({ json: earlier }));
  await page.goto(`${lab.url}/#/sessions/${won.id}`);
  await shows(region(page, TRUST), 'The accuracy check passed');
  assert.doesNotMatch(await region(page, TRUST).innerText(), /did not get worse|checks? passed\nIt is shown to/);
});

test('a changed value sits below the old one, and what is unchanged runs together', async (t) => {
  const baseline = { ...won.baseline, env: { A: '1' }, argv: ['serve', '--keep', '--too', '--x', '1', '--y', '-1'] };
  const best = { ...won.best, env: { A: 'a b' }, argv: ['serve', '--keep', '--too', '--x', '2', '--y', '-2'] };
  const page = await openAs(t, 'view');
  await showEdited(page, { baseline, best });
  await shows(region(page, NEXT), '--keep');
  assert.deepEqual(await page.locator('.diff > *').allTextContents(), ['−A=1', "+A='a b'", ' serve --keep --too', '−--x 1', '+--x 2', '−--y -1', '+--y -2']);
});

test('best so far falls for a latency, and passes over rejected trials and lucky controls', async (t) => {
  const boots = [['baseline', 100], ['lossy', 10], ['baseline', 90], ['fast', 120], ['fast', 50]];
  const jobs = boots.map(([name, score], at) => ({ ...won.evidence.jobs[0], number: at + 1, name, score, phase: 'explore', start_seconds: 10 * at }));
  const page = await openAs(t, 'view');
  await showEdited(page, { metric: 'p99_ttft_ms', evidence: { ...won.evidence, jobs } });
  await shows(region(page, 'Progress'), 'lower is better');
  const heights = async (selector) => {
    const path = await region(page, 'Progress').locator(`.plot ${selector}`).getAttribute('d');
    return [...new Set([...path.matchAll(/[ML][\d.]+ ([\d.]+)/g)].map(([, y]) => y))];
  };
  assert.deepEqual(await heights('.line.trial'), [(await heights('.diamond'))[0], (await heights('.circle'))[1]]);
});

test('an outage leaves no hole and no second lane in the timeline', async (t) => {
  // The second job ran on while the server's clock stood still, and the last was handed out late.
  const boots = [[0, 10], [10, 30], [20, 10], [70, 10]];
  const jobs = boots.map(([start, boot], at) => ({ ...won.evidence.jobs.at(-1), number: at + 1, start_seconds: start, seconds: { boot } }));
  const page = await openAs(t, 'view');
  await showEdited(page, { evidence: { ...won.evidence, jobs } });
  await shows(region(page, 'Timeline'), 'Waiting, or not reported yet');
  const spans = async (selector) => [...(await region(page, 'Timeline').locator(`.plot ${selector}`).getAttribute('d')).matchAll(/M(\S+) ([\d.]+)H([\d.]+)/g)]
    .map(([, from, y, to]) => ({ from, y, to }));
  const [bars, gaps] = [await spans('.boot'), await spans('.dashed')];
  assert.equal(new Set(bars.map(({ y }) => y)).size, 1);
  assert.deepEqual([bars[1].from, bars[2].from, gaps[0].from, bars[3].from], [bars[0].to, bars[1].to, bars[2].to, gaps[0].to]);
});

test('words from a newer server are shown as they are', async (t) => {
  const variants = [{ ...won.variants[0], source: 'oracle', outcome: 'constructor', replay: 'not_reproduced' }];
  const jobs = won.evidence.jobs.map((job) => ({ ...job, phase: 'profile', seconds: { ...job.seconds, trace: 1 } }));
  const page = await openAs(t, 'view');
  await showEdited(page, { kind: 'profile', verdict: 'too_early', verdict_reason: 'moon_phase', variants, evidence: { ...won.evidence, jobs } });
  await shows(region(page, GAIN), 'Too early: moon phase');
  for (const word of ['oracle', 'Constructor', 'Not reproduced']) await shows(region(page, 'Variants'), word);
  await shows(region(page, 'Jobs'), 'Profile');
});

test('the standalone report draws the same charts from one file', async (t) => {
  const page = await open(t, lab.standalone(won.id), { offline: true });
  await shows(region(page, GAIN), `by ${won.gain_pct.toFixed(1)}%`);
  for (const name of ['Progress', 'Pareto front', 'Sweep']) await shows(region(page, name), 'Output throughput (tok/s)');
  await shows(region(page, 'Timeline'), 'node-a');
  assert.equal(await page.getByRole('link').count(), 0);
  await shows(page, 'tune · sim · simulated-7b · finished');
  assert.equal(await page.locator('time').getAttribute('datetime'), (await lab.api(`/sessions/${won.id}`)).finished_at);
  await region(page, 'Variants').getByRole('searchbox').fill('wrong answers');
  assert.match(String(await column(region(page, 'Variants'), 1)), /^lossy/);
  await page.setViewportSize({ width: 360, height: 700 });
  await assertFits(page);
});

test('no page or table is wider than a phone', async (t) => {
  const page = await openAs(t, 'admin', undefined, { viewport: { width: 360, height: 700 } });
  const pages = [
    ['sessions', 'winner'], [`sessions/${won.id}`, 'Best so far'], [`sessions/${won.id}/jobs/${jobOf('lossy')}`, 'TTFT (ms)'],
    ['fleet', 'node-a'], ['new', 'Paste a command'], [`compare?a=${won.id}&b=${flagged.id}`, 'Conditions'],
  ];
  for (const [path, text] of pages) {
    await page.goto(`${lab.url}/#/${path}`);
    await shows(page, text);
    await assertFits(page, path);
  }
});
