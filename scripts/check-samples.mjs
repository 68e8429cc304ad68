// Type-checks every code sample of the manual against the built package. `check-install.mjs` runs the first one.
import { spawnSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import * as onnxgrad from 'onnxgrad';
import { PAGES, ROOT, samplesOf } from './samples.mjs';

// Inside the package, so that its own name resolves.
const folder = join(ROOT, 'out/samples');
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });

/** A sample that imports nothing from onnxgrad is a fragment, and gets the exports that it calls. */
function withImports(code) {
  if (/from '(onnxgrad|\.\/onnxgrad\.min\.js)'/.test(code))
    return code.replace('./onnxgrad.min', 'onnxgrad/onnxgrad.min');
  const called = Object.keys(onnxgrad).filter((name) =>
    new RegExp(`(?<![.\\w])${name}(\\(|\\.\\w)|instanceof ${name}`).test(code),
  );
  return `${code}\nimport { ${called.join(', ')} } from 'onnxgrad';`;
}

const files = PAGES.flatMap((page) =>
  samplesOf(page).map(({ line, code }) => {
    const file = `${basename(page, '.md')}-${line}.ts`;
    // The blank lines give an error the line number that it has on the page.
    writeFileSync(join(folder, file), '\n'.repeat(line - 1) + withImports(code));
    return file;
  }),
);

const config = {
  // JavaScript is checked as TypeScript, which also finds misspelt options. It cannot annotate or assert a type.
  compilerOptions: {
    noImplicitAny: false,
    strictNullChecks: false,
    noEmit: true,
    module: 'nodenext',
    types: ['node'],
    skipLibCheck: true,
  },
  files: [...files, join(ROOT, 'test/package/free-names.d.ts'), join(ROOT, 'examples/custom-op.ts')],
};
writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(config));
const { status } = spawnSync(join(ROOT, 'node_modules/.bin/tsc'), ['--project', folder], { stdio: 'inherit' });
console.log(`Checked ${files.length} samples on ${PAGES.length} pages.`);
process.exitCode = status ?? 1;
