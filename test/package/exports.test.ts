/** What is exported stays for good, so a change has to show in `exports.txt`. `vitest run exports -u` rewrites it. */
import { fileURLToPath } from 'node:url';
import { API, ModifierFlags, SymbolFlags } from 'typescript/sync';
import { afterAll, expect, test } from 'vitest';

const ENTRIES = {
  onnxgrad: 'node',
  'onnxgrad/data': 'data/node',
  'onnxgrad/extend': 'extend',
  'onnxgrad/mpi': 'mpi/index',
  'onnxgrad/ort': 'ort/node',
};
const BROWSER_TWINS = { node: 'browser', 'data/node': 'data/browser', 'ort/node': 'ort/browser' };

const pathOf = (entry) => fileURLToPath(new URL(`../../src/${entry}.ts`, import.meta.url));
const api = new API();
afterAll(() => api.close());
const { options } = api.parseConfigFile(fileURLToPath(new URL('../../tsconfig.json', import.meta.url)));
const { checker } = api
  .createProgram([...Object.values(ENTRIES), ...Object.values(BROWSER_TWINS)].map(pathOf), options)
  .getProject();

const byName = (a, b) => (a.name < b.name ? -1 : 1);

/** The members of a namespace, such as `layers`, stand in for it. */
function exportsOf(module, prefix = '') {
  return checker
    .getExportsOfModule(module)
    .flatMap((exported) => {
      const name = prefix + exported.name;
      const symbol = exported.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      return symbol.flags & SymbolFlags.ValueModule ? exportsOf(symbol, `${name}.`) : [{ name, symbol }];
    })
    .sort(byName);
}

const entryExports = (entry) => exportsOf(checker.getSymbolOfSourceFile(pathOf(entry)));

function isPublic(member) {
  const node = member.declarations[0]?.resolve();
  const comment = node?.getSourceFile().text.slice(node.pos, node.getStart());
  const isPrivate = node?.modifierFlags & ModifierFlags.Private || member.name.includes('#');
  return member.name !== 'prototype' && !isPrivate && !comment?.includes('@internal');
}

function membersOf(symbol) {
  if (!(symbol.flags & SymbolFlags.Class)) return [];
  const names = (type, prefix) =>
    checker
      .getPropertiesOfType(type)
      .filter((member) => isPublic(member) && !member.declarations[0]?.path.match(/node_modules|^bundled/))
      .map(({ name }) => prefix + name.replace(/^__@(\w+)@\d+$/, '[$1]'))
      .sort();
  return [...names(checker.getTypeOfSymbol(symbol), 'static '), ...names(checker.getDeclaredTypeOfSymbol(symbol), '')];
}

test('the exports, and the members of the classes among them, are those listed', async () => {
  const lines = [];
  for (const [specifier, entry] of Object.entries(ENTRIES)) {
    const values = await import(pathOf(entry));
    lines.push(`# ${specifier}`);
    for (const { name, symbol } of entryExports(entry)) {
      lines.push(name.split('.')[0] in values ? name : `type ${name}`);
      lines.push(...membersOf(symbol).map((member) => `  ${member}`));
    }
  }
  await expect(`${lines.join('\n')}\n`).toMatchFileSnapshot('exports.txt');
});

test.each(Object.entries(BROWSER_TWINS))('%s exports the same as %s, since both have its typings', (node, browser) => {
  const names = (entry) => entryExports(entry).map(({ name }) => name);
  expect(names(browser)).toEqual(names(node));
});

test.each(Object.values(ENTRIES))('each export of %s that is declared here has a doc comment', (entry) => {
  const own = entryExports(entry).filter(({ symbol }) => !symbol.declarations[0].path.includes('node_modules'));
  const bare = own.filter(({ symbol }) => !checker.getDocumentationCommentOfSymbol(symbol));
  expect(bare.map(({ name }) => name)).toEqual([]);
});
