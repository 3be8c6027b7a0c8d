import js from '@eslint/js';
import globals from 'globals';

const MARKUP_SINKS = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: { eqeqeq: 'error', 'no-var': 'error', 'no-shadow': 'error', 'prefer-const': ['error', { destructuring: 'all' }] },
  },
  {
    files: ['assets/js/*.js'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-properties': ['error', ...MARKUP_SINKS.map((property) => ({ property, message: 'Build nodes with dom.js.' }))],
      // The standalone report rewrites imports by their text.
      'no-restricted-syntax': [
        'error',
        { selector: 'ImportExpression', message: 'Imports must be static.' },
        { selector: "ImportDeclaration[source.raw!=/^'\\.\\u002F[a-z-]+\\.js'$/]", message: "Write an import as from './name.js'." },
      ],
    },
  },
  // Tests also hold functions that run in the page.
  { files: ['tests/*.js'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
