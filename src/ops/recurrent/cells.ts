/** One step of each recurrent op. */
import { attribute } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import type { Value } from '../../ir/graph.js';
import { type Cell, type Direction, RECURRENT, RecurrentOp } from './recurrent.js';

const summed = (b: GraphBuilder, biases: Direction['biases']): Value | undefined => biases && b.add(...biases);

/** The last axis in parts, each as long as so many hidden states. */
const cut = (b: GraphBuilder, x: Value, hidden: number, ...counts: number[]): Value[] =>
  b.split(x, { axis: -1, sections: counts.map((count) => count * hidden) });

export class RNNOp extends RecurrentOp<typeof RNNOp.definition> {
  static readonly definition = define({ ...RECURRENT, type: 'RNN' });

  protected override kind() {
    return { gates: 1, states: 1, activations: ['Tanh'] };
  }

  protected override cell(outer: GraphBuilder, { r, biases, activations: [f], clip }: Direction): Cell {
    return { bias: summed(outer, biases), step: (b, [h], x) => [f(b, clip(b, b.add(x, b.matMul(h, r))))] };
  }
}

export class GRUOp extends RecurrentOp<typeof GRUOp.definition> {
  static readonly definition = define({
    ...RECURRENT,
    type: 'GRU',
    since: [1, 3, 7, 14, 22],
    attributes: { ...RECURRENT.attributes, linear_before_reset: attribute.flag(false) },
  });

  protected override kind() {
    return { gates: 3, states: 1, activations: ['Sigmoid', 'Tanh'] };
  }

  protected override cell(outer: GraphBuilder, { hidden, r, biases, activations: [f, g], clip }: Direction): Cell {
    const gates = (b: GraphBuilder, x: Value, h: Value) => cut(b, f(b, clip(b, b.add(x, h))), hidden, 1, 1);
    const blend = (b: GraphBuilder, h: Value, update: Value, x: Value, recurrent: Value) => {
      const candidate = g(b, clip(b, b.add(x, recurrent)));
      return [b.add(b.mul(b.sub(1, update), candidate), b.mul(update, h))];
    };
    if (this.attrs.linearBeforeReset) {
      const step: Cell['step'] = (b, [h], x) => {
        const product = b.matMul(h, r);
        const [xGates, xNew] = cut(b, x, hidden, 2, 1);
        const [hGates, hNew] = cut(b, biases ? b.add(product, biases[1]) : product, hidden, 2, 1);
        const [update, reset] = gates(b, xGates, hGates);
        return blend(b, h, update, xNew, b.mul(reset, hNew));
      };
      return { bias: biases?.[0], step };
    }
    const [rGates, rNew] = cut(outer, r, hidden, 2, 1);
    const step: Cell['step'] = (b, [h], x) => {
      const [xGates, xNew] = cut(b, x, hidden, 2, 1);
      const [update, reset] = gates(b, xGates, b.matMul(h, rGates));
      return blend(b, h, update, xNew, b.matMul(b.mul(reset, h), rNew));
    };
    return { bias: summed(outer, biases), step };
  }
}

export class LSTMOp extends RecurrentOp<typeof LSTMOp.definition> {
  static readonly definition = define({
    ...RECURRENT,
    type: 'LSTM',
    inputs: [...RECURRENT.inputs, 'initialC?: T', 'peepholes?: T'],
    outputs: [...RECURRENT.outputs, 'lastC?: T'],
    attributes: { ...RECURRENT.attributes, input_forget: attribute.flag(false) },
  });

  protected override kind() {
    return { gates: 4, states: 2, activations: ['Sigmoid', 'Tanh', 'Tanh'] };
  }

  protected override cell(outer: GraphBuilder, direction: Direction): Cell {
    const { hidden, r, biases, peepholes, clip } = direction;
    const [f, g, squash] = direction.activations;
    const [peepInput, peepOutput, peepForget] = peepholes ? cut(outer, peepholes, hidden, 1, 1, 1) : [];
    const step: Cell['step'] = (b, [h, c], x) => {
      const gate = (sum: Value, peephole: Value | undefined, cell: Value) =>
        f(b, clip(b, peephole ? b.add(sum, b.mul(peephole, cell)) : sum));
      const [toInput, toOutput, toForget, toCell] = cut(b, b.add(x, b.matMul(h, r)), hidden, 1, 1, 1, 1);
      const input = gate(toInput, peepInput, c);
      const forget = this.attrs.inputForget ? b.sub(1, input) : gate(toForget, peepForget, c);
      const cell = b.add(b.mul(forget, c), b.mul(input, g(b, clip(b, toCell))));
      return [b.mul(gate(toOutput, peepOutput, cell), squash(b, cell)), cell];
    };
    return { bias: summed(outer, biases), step };
  }
}
