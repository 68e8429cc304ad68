import { expect, test } from 'vitest';
import { GradientOp } from '../../src/autograd/gradient-op.js';
import { INTERNAL_DOMAIN, opName, parsePort } from '../../src/ir/definition.js';
import { isFloat } from '../../src/ir/dtype.js';
import { allowedTypes } from '../../src/ir/signature.js';
import { GraphBuilder } from '../../src/node.js';
import { findOp, registerOps } from '../../src/ops/core/registry.js';
import { AbsOp } from '../../src/ops/elementwise/abs.js';
import { GeGLUOp } from '../../src/ops/elementwise/gated.js';
import { BUILT_IN_OPS } from '../../src/ops/index.js';
import { MAP_OPS } from '../../src/ops/ml/maps.js';
import { allRecords } from './all-records.js';

const builtIn = Object.values(BUILT_IN_OPS).flat();
const namesOf = (classes) => classes.map(({ definition }) => opName(definition));
/** The others are old names, which become other ops as a file is read. */
const isInGraphs = ({ prototype }) => prototype.setup || prototype.expand;

function hasFloatPort(definition, ports) {
  return ports
    .map(parsePort)
    .some(({ constraint }) => constraint === 'any' || allowedTypes(definition, constraint).some(isFloat));
}

test('every op has a record', () => {
  const recorded = new Set(allRecords.map(({ op }) => op));
  const needed = builtIn.filter((op) => isInGraphs(op) && op.definition.domain !== INTERNAL_DOMAIN);
  // A record's inputs and results are tensors, so maps.test.ts has these.
  const onMaps = namesOf(MAP_OPS);
  expect(namesOf(needed).filter((name) => !recorded.has(name) && !onMaps.includes(name))).toEqual([]);
});

test('every record is of an op that exists', () => {
  const known = new Set(namesOf([...builtIn, GradientOp]));
  expect(allRecords.map(({ op }) => op).filter((name) => !known.has(name))).toEqual([]);
});

test('every op from floats to floats has a gradient, or declares that it has none', () => {
  const lacking = builtIn.filter(isInGraphs).filter(({ definition, prototype }) => {
    const isOnFloats = hasFloatPort(definition, definition.inputs) && hasFloatPort(definition, definition.outputs);
    return isOnFloats && !definition.noGradient && !prototype.getGradOps && !prototype.expand;
  });
  expect(namesOf(lacking)).toEqual([]);
});

test("a program's own op takes the name and the method of a new built-in one, but not of an old one", () => {
  // It computes the same, since other tests share the registry.
  class OwnGeGLU extends GeGLUOp {}
  registerOps([OwnGeGLU]);
  const b = new GraphBuilder();
  const x = b.input('x', 'float32', []);
  expect(b.geglu(x, x).producer).toBeInstanceOf(OwnGeGLU);
  expect(findOp('', 'GeGLU', 29)).toBe(OwnGeGLU);
  for (const taken of [GeGLUOp, AbsOp]) {
    expect(() => registerOps([class extends taken {}])).toThrow(/another op is registered/);
  }
});
