/** What RNN, GRU and LSTM share: a Scan for each direction, with the inputs of all steps projected before it. */
import { attribute, since } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { type Attributes, define, type OpDefinition } from '../../ir/definition.js';
import { FLOAT } from '../../ir/dtype.js';
import { fail } from '../../ir/errors.js';
import { Op, type Value } from '../../ir/graph.js';
import { type Dim, range, repeat, unifyDims } from '../../ir/shape.js';
import { tensorType, type ValueType } from '../../ir/value-type.js';
import {
  castTo,
  declareRank,
  declareShape,
  dimOf,
  iota,
  joinSizes,
  swapAxes,
  widened,
  zerosOfShape,
} from '../core/shape-tools.js';
import { type FileNode, withoutAttributes } from '../core/upgrade.js';
import { type Activation, activationsOf } from './activations.js';

export const RECURRENT = define({
  type: 'RNN' as string,
  since: [1, 7, 14, 22],
  inputs: ['x: T', 'w: T', 'r: T', 'bias?: T', 'lengths?: int32', 'initialH?: T'],
  outputs: ['y?: T', 'lastH?: T'],
  types: { T: FLOAT },
  attributes: {
    activation_alpha: attribute.floats(),
    activation_beta: attribute.floats(),
    activations: attribute.strings(),
    clip: attribute.float(),
    direction: attribute.oneOf('forward', 'reverse', 'bidirectional')('forward'),
    hidden_size: attribute.int(),
    layout: since(14, attribute.int(0)),
  },
});

type RecurrentInputs = Readonly<
  Record<'x' | 'w' | 'r', Value> & Partial<Record<'bias' | 'lengths' | 'initialH' | 'initialC' | 'peepholes', Value>>
>;

/** The weights of one direction, and how to use them. */
export interface Direction {
  readonly hidden: number;
  /** [hidden, gates × hidden], to multiply a state by. */
  readonly r: Value;
  /** The biases of the input and of the state, each [gates × hidden]. */
  readonly biases: readonly [Value, Value] | undefined;
  readonly peepholes: Value | undefined;
  readonly activations: readonly Activation[];
  /** Bounds what goes into a gate's activation. */
  clip(b: GraphBuilder, x: Value): Value;
}

export interface Cell {
  /** What is added to the projected inputs. */
  readonly bias: Value | undefined;
  /** The next states, the hidden one first, from one step's projected input. */
  step(b: GraphBuilder, states: readonly Value[], projected: Value): Value[];
}

export abstract class RecurrentOp<D extends OpDefinition> extends Op<D> {
  static upgrade(_b: GraphBuilder, node: FileNode): FileNode {
    return node.opset < 7 ? withoutAttributes(node, 'output_sequence') : node;
  }

  protected abstract kind(): { gates: number; states: number; activations: readonly string[] };
  /** Prepares the weights, outside the Scan. */
  protected abstract cell(b: GraphBuilder, direction: Direction): Cell;

  private get shared(): Attributes<typeof RECURRENT> {
    return this.attrs as Attributes<OpDefinition> as Attributes<typeof RECURRENT>;
  }

  private get directions(): number {
    return this.shared.direction === 'bidirectional' ? 2 : 1;
  }

  private hiddenSize(r: Value): Dim {
    return unifyDims(this.shared.hiddenSize ?? null, declareRank(r, 3).shape[2]);
  }

  private activations(): Activation[] {
    const usual = this.kind().activations;
    const { activations = [...usual, ...usual], activationAlpha, activationBeta } = this.shared;
    if (activations.length < usual.length * this.directions) {
      fail('INVALID_ATTRIBUTE', `it needs ${usual.length * this.directions} activations, not ${activations.length}.`);
    }
    return activationsOf(activations, activationAlpha, activationBeta);
  }

  override setup({ x, w, r, bias, lengths, initialH, initialC, peepholes }: RecurrentInputs): ValueType[] {
    const { directions } = this;
    const { gates, states } = this.kind();
    const isBatchFirst = this.shared.layout !== 0;
    const [first, second, features] = declareRank(x, 3).shape;
    const [steps, batch] = isBatchFirst ? [second, first] : [first, second];
    const hidden = this.hiddenSize(r);
    const times = (factor: number) => (typeof hidden === 'number' ? factor * hidden : null);
    const state = isBatchFirst ? [batch, directions, hidden] : [directions, batch, hidden];
    this.activations();
    declareShape(w, [directions, times(gates), features]);
    declareShape(r, [directions, times(gates), hidden]);
    if (bias) declareShape(bias, [directions, times(2 * gates)]);
    if (lengths) declareShape(lengths, [batch]);
    if (peepholes) declareShape(peepholes, [directions, times(3)]);
    for (const initial of [initialH, initialC]) if (initial) declareShape(initial, state);
    const y = isBatchFirst ? [batch, steps, directions, hidden] : [steps, directions, batch, hidden];
    return [y, ...repeat(state, states)].map((shape) => tensorType(x.dtype, shape));
  }

  override expand(b: GraphBuilder, inputs: RecurrentInputs): Value[] {
    this.setup(inputs);
    const { layout, clip, direction } = this.shared;
    const { states: stateCount, activations: usual } = this.kind();
    const hidden = this.hiddenSize(inputs.r);
    if (typeof hidden !== 'number') fail('UNKNOWN_SHAPE', 'its hidden size is known only at run time.');
    const timeFirst = (value: Value) => (layout ? swapAxes(b, value, 0, 1) : value);
    const x = timeFirst(widened(b, inputs.x));
    const lengths = inputs.lengths && b.unsqueeze(castTo(b, inputs.lengths, 'int64'), [1]);
    const within = lengths && b.less(b.unsqueeze(iota(b, dimOf(b, x, 0)), [1, 2]), lengths);
    const activations = this.activations();

    const runs = range(0, this.directions).map((side) => {
      const own = (value: Value) =>
        widened(b, this.directions === 1 ? b.squeeze(value, [0]) : b.squeeze(b.slice(value, [side], [side + 1]), [0]));
      const cell = this.cell(b, {
        hidden,
        r: b.transpose(own(inputs.r)),
        biases: inputs.bias && (b.split(own(inputs.bias), { numOutputs: 2 }) as [Value, Value]),
        peepholes: inputs.peepholes && own(inputs.peepholes),
        activations: activations.slice(side * usual.length),
        clip: (inner, value) => (clip === undefined ? value : inner.clip(value, -clip, clip)),
      });
      const product = b.matMul(x, b.transpose(own(inputs.w)));
      const projected = cell.bias ? b.add(product, cell.bias) : product;
      const carried = [inputs.initialH, inputs.initialC]
        .slice(0, stateCount)
        .map((given) =>
          given ? own(timeFirst(given)) : zerosOfShape(b, joinSizes(b, [dimOf(b, x, 1), hidden]), x.dtype),
        );
      const reverse = side === 1 || direction === 'reverse';
      const scanned = within ? [projected, within] : [projected];
      const run = b.scan({ inputs: scanned, carried, reverse }, (inner, states, [slice, isWithin]) => {
        const next = cell.step(inner, states, slice);
        if (!isWithin) return { carried: next, outputs: [next[0]] };
        // Past a sequence's end the states wait, so going backwards starts at its last real step.
        const held = next.map((state, at) => inner.where(isWithin, state, states[at]));
        return { carried: held, outputs: [inner.where(isWithin, next[0], 0)] };
      });
      // As in onnxruntime, a sequence of no steps ends in zeros, whatever it started with.
      const last = run.carried.map((state) => (lengths ? b.where(b.greater(lengths, 0), state, 0) : state));
      return [b.unsqueeze(run.outputs[0], [1]), ...last.map((state) => b.unsqueeze(state, [0]))];
    });

    return runs[0].map((only, at) => {
      const joined = runs.length === 1 ? only : b.concat([only, runs[1][at]], { axis: at === 0 ? 1 : 0 });
      const laidOut = layout && at === 0 ? b.transpose(joined, { perm: [2, 0, 1, 3] }) : timeFirst(joined);
      return castTo(b, laidOut, inputs.x.dtype);
    });
  }
}
