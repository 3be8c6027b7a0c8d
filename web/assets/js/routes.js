// The addresses of pages. CI comments and the CLI link to those of sessions and jobs.

/** @param {string} id */
export const sessionUrl = (id) => `#/sessions/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {number} number
 */
export const jobUrl = (id, number) => `${sessionUrl(id)}/jobs/${number}`;

/** @param {string} name */
export const seriesUrl = (name) => `#/series/${encodeURIComponent(name)}`;

/** @param {string} name Of a token. */
export const submitterUrl = (name) => `#/sessions?${new URLSearchParams({ submitted_by: name })}`;
