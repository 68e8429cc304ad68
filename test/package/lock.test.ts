import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (name) => JSON.parse(readFileSync(new URL(`../../${name}`, import.meta.url), 'utf8'));
const { packages } = read('package-lock.json');

test('the lock file names no registry', () => {
  expect(Object.keys(packages).filter((name) => packages[name].resolved)).toEqual([]);
});

// Its install script downloads CUDA libraries from outside the registry, also when onnxgrad is installed from git.
// Its own switch in .npmrc would make npm 11 warn. Newer npm obeys `allowScripts`. Older npm runs only the scripts that
// the lock file marks, so after an upgrade of onnxruntime-node, delete its `hasInstallScript` line there again.
test('the install script of onnxruntime-node does not run', () => {
  expect(read('package.json').allowScripts['onnxruntime-node']).toBe(false);
  expect(packages['node_modules/onnxruntime-node']).not.toHaveProperty('hasInstallScript');
});
