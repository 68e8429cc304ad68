/** The oldest versions that can express a graph. */
import { type AttributeSpec, camelCase } from '../ir/attributes.js';
import { parsePort } from '../ir/definition.js';
import { DTYPES, type DType } from '../ir/dtype.js';
import { fail } from '../ir/errors.js';
import type { Op } from '../ir/graph.js';
import type { ValueType } from '../ir/value-type.js';
import { findOp } from '../ops/core/registry.js';
import { UnknownOp } from '../ops/core/unknown-op.js';
import { writeAttribute } from './attributes.js';
import type { Opsets } from './functions.js';
import type { AttributeProto, NodeProto } from './messages.js';

/** The current form of most ops dates from this opset or before. */
const OLDEST_WRITTEN = 18;
/** This opset changed nothing but to let some fifty ops take bfloat16. */
const BFLOAT16_OPSET = 22;
/** The ops that it left out, and the opset in which they followed. */
const LATE_BFLOAT16 = {
  opset: 28,
  types: [
    'Compress',
    'Einsum',
    'OneHot',
    'Optional',
    'OptionalGetElement',
    'OptionalHasElement',
    'ReverseSequence',
    'Unique',
  ],
};

/** The IR version that came with each opset, up to the newest. */
const IR_VERSIONS: Readonly<Record<string, readonly [opset: number, ir: number][]>> = {
  '': [
    [18, 8],
    [19, 9],
    [21, 10],
    [23, 11],
    [24, 12],
    [25, 13],
    [28, 14],
  ],
  'ai.onnx.ml': [
    [4, 9],
    [5, 10],
  ],
};

const dtypeIn = (type: ValueType): DType | undefined =>
  type.kind === 'tensor' ? type.dtype : 'element' in type ? dtypeIn(type.element) : undefined;

function isSame(a: unknown, b: unknown): boolean {
  return Array.isArray(a) && Array.isArray(b)
    ? a.length === b.length && a.every((x, i) => Object.is(x, b[i]))
    : Object.is(a, b);
}

/** The attributes that differ from their defaults, by their ONNX names. */
export function statedAttributes(op: Op): { name: string; spec: AttributeSpec; value: unknown }[] {
  return Object.entries(op.definition.attributes ?? {}).flatMap(([name, spec]) => {
    const value = (op.attrs as Record<string, unknown>)[camelCase(name)];
    return value === undefined || isSame(value, spec.fallback) ? [] : [{ name, spec, value }];
  });
}

function lowestOpsetOf(op: Op): number {
  const { domain, type, since, inputs, movedToInput = {} } = op.definition;
  const isGiven = (name: string) => op.inputs[inputs.findIndex((port) => parsePort(port).name === name)];
  const hasBfloat16 = [...op.inputs, ...op.outputs].some((value) => value && dtypeIn(value.type) === 'bfloat16');
  return Math.max(
    since[0],
    // Outside the default domain there is no floor at which older forms are sure to have ended.
    op.lowestOpset?.() ?? (domain ? since[since.length - 1] : 0),
    ...statedAttributes(op).map(({ spec }) => spec.since ?? 0),
    ...Object.entries(movedToInput).map(([name, opset]) => (isGiven(name) ? opset : 0)),
    hasBfloat16 && since.includes(BFLOAT16_OPSET) ? BFLOAT16_OPSET : 0,
    hasBfloat16 && !domain && LATE_BFLOAT16.types.includes(type) ? LATE_BFLOAT16.opset : 0,
  );
}

export function chooseOpsets(ops: Iterable<Op>, types: Iterable<ValueType>): Opsets {
  const opsets = new Map([['', OLDEST_WRITTEN]]);
  const raise = (domain: string, opset: number) => opsets.set(domain, Math.max(opsets.get(domain) ?? opset, opset));
  const raiseFor = (type: ValueType) => raise('', DTYPES[dtypeIn(type) ?? 'float32'].since);
  const unknown: UnknownOp[] = [];
  for (const type of types) raiseFor(type);
  for (const op of ops) {
    if (op instanceof UnknownOp) unknown.push(op);
    raise(op.definition.domain ?? '', lowestOpsetOf(op));
    for (const value of [...op.inputs, ...op.outputs]) if (value) raiseFor(value.type);
  }
  for (const op of unknown) {
    const { domain = '', type } = op.definition;
    const chosen = opsets.get(domain) ?? op.opset;
    if (findOp(domain, type, op.opset)?.definition.since.some((opset) => opset > op.opset && opset <= chosen)) {
      fail(
        'UNSUPPORTED_OP',
        `${op} cannot be brought from opset ${op.opset} to ${chosen}: an unknown op hides its inputs' types.`,
      );
    }
  }
  return opsets;
}

/**
 * Adds the attributes that a node must state although they have their defaults. onnxruntime changes its own ops
 * without a new opset, and an older one may require what is optional today, so these keep what their file stated.
 */
export function stateDefaults(node: NodeProto, op: Op, opsets: Opsets): void {
  const { domain = '', type, attributes = {} } = op.definition;
  const origin = op.origin as NodeProto | undefined;
  const before = domain === 'com.microsoft' && origin?.opType === type ? origin.attribute : [];
  for (const [name, { kind, since = 0, isAlwaysStated, fallback }] of Object.entries(attributes)) {
    const isIn = (list: readonly AttributeProto[]) => list.some((one) => one.name === name);
    const isWanted = isIn(before) || (isAlwaysStated && since <= (opsets.get(domain) ?? 0));
    if (!isWanted || isIn(node.attribute) || fallback === undefined || kind === 'graph') continue;
    Object.assign(node, { attribute: [...node.attribute, writeAttribute(name, kind, fallback)] });
  }
}

export function irVersionFor(opsets: Opsets): number {
  const reached = Object.entries(IR_VERSIONS).flatMap(([domain, steps]) =>
    steps.filter(([opset]) => opset <= (opsets.get(domain) ?? 0)),
  );
  return Math.max(...reached.map(([, ir]) => ir));
}
