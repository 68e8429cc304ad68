/** Writes docs/operators.md from the registries. `npm run docs` updates the page, and this test fails if it is stale. */
import { expect, test } from 'vitest';
import '../../src/node.js';
import { GradientOp } from '../../src/autograd/gradient-op.js';
import { CPU_KERNELS } from '../../src/backends/cpu/kernels.js';
import { GPU_KERNELS } from '../../src/backends/webgpu/kernels/index.js';
import { INTERNAL_DOMAIN, parsePort } from '../../src/ir/definition.js';
import { ANY, FLOAT, INTEGER, isFloat } from '../../src/ir/dtype.js';
import { allowedTypes } from '../../src/ir/signature.js';
import { BUILT_IN_OPS } from '../../src/ops/index.js';

const INTRODUCTION = `# Operators

This page is generated from the registries by \`npm run docs\`.

| Column | Meaning |
|---|---|
| Opsets | Those of the op's domain in which it was added or changed. All of its forms load. |
| Types | The element types of the first input, or else of the first output. \`floats\` are float32, float64, float16 and bfloat16. |
| Gradient | \`own\` has grad ops, \`derived\` is differentiated through its expansion, and \`none\` has no derivative. |
| A backend | \`kernel\`, \`expansion\` into other ops, or \`plain\` TypeScript. On a compiled backend, \`plain\` is a fallback. An \`alias\` becomes another op as it loads. |

Kernels cover the floats, the integers of 8 to 64 bits, and bool; those that only move elements cover the 8-bit floats too.
[WebGPU](webgpu.md) covers fewer. Other types fall back, unless the input is a constant. \`executor.fallbacks\` lists what a given model falls back on.
`;

const typesAt = (definition, port) => {
  const { constraint } = parsePort(port);
  return constraint === 'any' ? ANY : allowedTypes(definition, constraint);
};

function describeTypes(definition) {
  let types = typesAt(definition, definition.inputs[0] ?? definition.outputs[0]);
  if (types.length === ANY.length) return 'all';
  const families = Object.entries({ floats: FLOAT, integers: INTEGER }).filter(([, members]) =>
    members.every((type) => types.includes(type)),
  );
  types = types.filter((type) => !families.some(([, members]) => members.includes(type)));
  return [...families.map(([name]) => name), ...types].join(', ');
}

function describeGradient({ definition, prototype }) {
  const takesFloats = (ports) => ports.some((port) => typesAt(definition, port).some(isFloat));
  const passesOn = definition.straightThrough || takesFloats(definition.outputs);
  if (definition.noGradient || !takesFloats(definition.inputs) || !passesOn) return 'none';
  return prototype.getGradOps ? 'own' : 'derived';
}

function describeRun(opClass, kernels) {
  const { evaluate, expand, specialize } = opClass.prototype;
  if (kernels?.covers(opClass)) return 'kernel';
  if (!kernels && evaluate) return 'plain';
  return expand || specialize ? 'expansion' : evaluate ? 'plain' : opClass === GradientOp ? 'expansion' : 'alias';
}

test('docs/operators.md is up to date', async () => {
  const classes = [...Object.values(BUILT_IN_OPS).flat(), GradientOp].sort((a, b) =>
    a.definition.type < b.definition.type ? -1 : 1,
  );
  const domains = [...new Set(classes.map(({ definition }) => definition.domain ?? ''))]
    .filter((domain) => domain !== INTERNAL_DOMAIN)
    .sort();
  const backends = { reference: undefined, 'native, wasm': CPU_KERNELS, webgpu: GPU_KERNELS };
  const row = (cells) => `| ${cells.join(' | ')} |\n`;
  const sections = domains.map((domain) => {
    const headings = ['Op', 'Opsets', 'Types', 'Gradient', ...Object.keys(backends)];
    const rows = classes
      .filter(({ definition }) => (definition.domain ?? '') === domain)
      .map((opClass) => {
        const { definition } = opClass;
        const runs = Object.values(backends).map((kernels) => describeRun(opClass, kernels));
        return row([
          definition.type,
          definition.since.join(', '),
          describeTypes(definition),
          describeGradient(opClass),
          ...runs,
        ]);
      });
    return `\n## ${domain || 'ai.onnx'}\n\n${row(headings)}|${'---|'.repeat(headings.length)}\n${rows.join('')}`;
  });
  await expect(INTRODUCTION + sections.join('')).toMatchFileSnapshot('../../docs/operators.md');
});
