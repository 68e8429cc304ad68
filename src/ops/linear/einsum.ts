import { attribute, REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { DTYPES, isInteger, NUMERIC } from '../../ir/dtype.js';
import { fail, quote } from '../../ir/errors.js';
import { type Inputs, Op, type Value } from '../../ir/graph.js';
import { checkLimit } from '../../ir/limits.js';
import { range, unifyDims } from '../../ir/shape.js';
import { castTo, declareRank, dimOf, iota, reshapeTo, shapeOf, sizeMath } from '../core/shape-tools.js';

/** A value with a label for each axis: a letter, or `.0`, `.1` and so on for an ellipsis, counted from its end. */
interface Term {
  readonly value: Value;
  readonly labels: readonly string[];
}

const SUBSCRIPTS = /^([a-zA-Z]*)(?:(\.\.\.)([a-zA-Z]*))?$/;

function labelsOf(subscripts: string, ellipsisRank: (letters: number) => number): string[] {
  const [, before, dots, after = ''] =
    subscripts.match(SUBSCRIPTS) ??
    fail('INVALID_ATTRIBUTE', `${quote(subscripts)} in the equation is no list of subscripts.`);
  const unnamed = range(0, dots ? ellipsisRank(before.length + after.length) : 0).map((axis) => `.${axis}`);
  return [...before, ...unnamed.reverse(), ...after];
}

function parse(equation: string, operands: readonly Value[]): { terms: Term[]; result: string[] } {
  const [left, right, ...extra] = equation.replaceAll(' ', '').split('->');
  const lists = left.split(',');
  if (lists.length !== operands.length || extra.length > 0) {
    fail(
      'INVALID_ATTRIBUTE',
      `the equation ${quote(equation)} does not describe ${operands.length} inputs and a result.`,
    );
  }
  const terms = operands.map((value, i) => {
    const labels = labelsOf(lists[i], (letters) => value.rank - letters);
    checkLimit('rank', labels.length, 'the number of subscripts');
    return { value: declareRank(value, labels.length), labels };
  });
  const all = terms.flatMap(({ labels }) => labels);
  const distinct = [...new Set(all)];
  const letters = distinct.filter((label) => label[0] !== '.');
  const lone = letters.filter((label) => all.indexOf(label) === all.lastIndexOf(label));
  const result = labelsOf(right ?? `...${lone.sort().join('')}`, () => distinct.length - letters.length);
  if (new Set(result).size < result.length || result.some((label) => !distinct.includes(label))) {
    fail('INVALID_ATTRIBUTE', `each subscript of the result in ${quote(equation)} must be an input's, and stand once.`);
  }
  return { terms, result };
}

function arranged(b: GraphBuilder, { value, labels }: Term, order: readonly string[]): Value {
  const perm = order.map((label) => labels.indexOf(label));
  return perm.every((axis, at) => axis === at) ? value : b.transpose(value, { perm });
}

/** Takes the diagonal of each pair of axes that share a label. */
function withoutRepeats(b: GraphBuilder, { value, labels }: Term): Term {
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) return { value, labels };
  const first = labels.indexOf(labels[second]);
  unifyDims(value.shape[first], value.shape[second]);
  const others = range(0, value.rank).filter((axis) => axis !== first && axis !== second);
  const steps = b.unsqueeze(iota(b, dimOf(b, value, first)), [1]);
  const diagonal = b.gatherND(
    b.transpose(value, { perm: [first, second, ...others] }),
    b.concat([steps, steps], { axis: 1 }),
  );
  return withoutRepeats(b, { value: diagonal, labels: [first, ...others].map((axis) => labels[axis]) });
}

function summed(b: GraphBuilder, { value, labels }: Term, isKept: (label: string) => boolean): Term {
  const axes = range(0, labels.length).filter((axis) => !isKept(labels[axis]));
  return {
    value: axes.length > 0 ? b.reduceSum(value, axes, { keepdims: false }) : value,
    labels: labels.filter(isKept),
  };
}

/** Multiplies two terms, and sums over the labels that nothing later needs. */
function contracted(b: GraphBuilder, pair: readonly Term[], isNeeded: (label: string) => boolean): Term {
  // An axis of one broadcasts, so the other term can be summed along it alone.
  const isJoint = (label: string) =>
    pair.every(({ value, labels }) => labels.includes(label) && value.shape[labels.indexOf(label)] !== 1);
  const [left, right] = pair.map((term) => summed(b, term, (label) => isNeeded(label) || isJoint(label)));
  const shared = left.labels.filter((label) => right.labels.includes(label));
  const batch = shared.filter(isNeeded);
  const depth = shared.filter((label) => !isNeeded(label));
  const [rows, columns] = [left, right].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const sizes = (term: Term, group: readonly string[]) =>
    group.map((label) => dimOf(b, term.value, term.labels.indexOf(label)));
  for (const label of depth)
    unifyDims(left.value.shape[left.labels.indexOf(label)], right.value.shape[right.labels.indexOf(label)]);
  const matrices = (term: Term, ...groups: string[][]) =>
    reshapeTo(b, arranged(b, term, [...batch, ...groups.flat()]), [
      ...sizes(term, batch),
      ...groups.map((group) => (group.length > 0 ? sizeMath(b, 'mul', ...sizes(term, group)) : 1)),
    ]);
  const product = b[depth.length > 0 ? 'matMul' : 'mul'](matrices(left, rows, depth), matrices(right, depth, columns));
  const shape = [shapeOf(b, product, 0, batch.length), ...sizes(left, rows), ...sizes(right, columns)];
  return { value: reshapeTo(b, product, shape), labels: [...batch, ...rows, ...columns] };
}

export class EinsumOp extends Op<typeof EinsumOp.definition> {
  static readonly definition = define({
    type: 'Einsum',
    since: [12, 28],
    inputs: ['...operands: T'],
    outputs: ['y: T'],
    types: { T: NUMERIC },
    attributes: { equation: attribute.string(REQUIRED) },
  });

  /** Multiplies from left to right, two at a time. */
  override expand(b: GraphBuilder, { operands }: Inputs<EinsumOp>): Value[] {
    const { dtype } = operands[0];
    const type = isInteger(dtype) && DTYPES[dtype].bits < 32 ? 'int32' : dtype;
    const { terms, result } = parse(
      this.attrs.equation,
      operands.map((operand) => castTo(b, operand, type)),
    );
    const lastUse = new Map(terms.flatMap(({ labels }, at) => labels.map((label) => [label, at] as const)));
    const neededAfter = (at: number) => (label: string) => result.includes(label) || Number(lastUse.get(label)) > at;
    const product = terms
      .map((term) => withoutRepeats(b, term))
      .reduce((left, right, at) => contracted(b, [left, right], neededAfter(at)));
    return [castTo(b, arranged(b, summed(b, product, neededAfter(terms.length)), result), dtype)];
  }
}
