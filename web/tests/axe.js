// What axe-core finds on a page.

import assert from 'node:assert/strict';
import axe from 'axe-core';

/** The serious and critical faults, in light and in dark. Only contrast can differ between those. */
export async function faults(page, what) {
  if (!(await page.evaluate(() => 'axe' in window))) await page.evaluate(axe.source);
  const found = [];
  for (const [colorScheme, runOnly] of [['light', undefined], ['dark', ['color-contrast', 'link-in-text-block']]]) {
    await page.emulateMedia({ colorScheme });
    const { violations, passes } = await page.evaluate((options) => window.axe.run(options), { runOnly, preload: false, resultTypes: ['violations'] });
    assert.ok(passes.length > 0, what);
    found.push(...violations.filter(({ impact }) => ['serious', 'critical'].includes(impact))
      .map(({ id, nodes }) => `${what}, ${colorScheme}: ${id} in ${nodes[0].html.slice(0, 100)}: ${nodes[0].failureSummary}`));
  }
  return found;
}
