import { REQUIRED } from '../../ir/attributes.js';
import type { GraphBuilder } from '../../ir/builder.js';
import { define } from '../../ir/definition.js';
import { fail } from '../../ir/errors.js';
import { type EvaluateContext, type Graph, graphAttribute, Op, type Value } from '../../ir/graph.js';
import { range } from '../../ir/shape.js';
import type { Data, Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import type { ValueType } from '../../ir/value-type.js';
import { addData, zerosLikeData } from '../core/data-arithmetic.js';
import { forwardIn, type GradContext, type GradInputs, GradOp, gradOut } from '../core/grad-op.js';
import { knownNumber } from '../core/shape-tools.js';
import { subgraphGradient } from './body-gradient.js';
import { expectInputs, joinTypes, retyped } from './subgraph.js';

type IfInputs<T, Any = T> = { readonly cond: T; readonly all: readonly Any[] };

/** The one element of a condition or a trip count. */
export function onlyElement(x: Tensor): number {
  if (x.size !== 1) fail('SHAPE_MISMATCH', `a condition or a trip count must have one element, not ${x.size}.`);
  return numbersOf(x)[0];
}

export class IfOp extends Op<typeof IfOp.definition> {
  static readonly definition = define({
    type: 'If',
    since: [1, 11, 13, 16, 19, 21, 23, 24, 25],
    inputs: ['cond: bool'],
    outputs: ['...outputs: any'],
    attributes: { then_branch: graphAttribute(REQUIRED), else_branch: graphAttribute(REQUIRED) },
    byValue: ['cond'],
    method: false,
  });

  /** The branches that may be taken. */
  private branches(cond: number | undefined): Graph[] {
    return cond === undefined ? this.subgraphs : [cond ? this.attrs.thenBranch : this.attrs.elseBranch];
  }

  override setup({ cond, all }: IfInputs<Value>): ValueType[] {
    for (const branch of this.subgraphs) expectInputs(branch, 0);
    const [first, second] = this.subgraphs.map(({ outputs }) => outputs.length);
    if (first !== second) fail('INVALID_GRAPH', `one branch gives ${first} values, and the other ${second}.`);
    const results = this.branches(knownNumber(cond)).map((branch) => retyped(branch, this.capturedBy(branch, all)));
    return range(0, first).map((at) => results.map(({ outputs }) => outputs[at].type).reduce(joinTypes));
  }

  override specialize(b: GraphBuilder, { cond, all }: IfInputs<Value>): Value[] | undefined {
    const [branch, other] = this.branches(knownNumber(cond));
    return other ? undefined : b.inline(branch, this.capturedBy(branch, all));
  }

  override evaluate({ cond, all }: IfInputs<Tensor, Data>, context: EvaluateContext): Data[] {
    const [branch] = this.branches(onlyElement(cond));
    return context.runGraph(branch, this.capturedBy(branch, all));
  }

  override getGradOps(context: GradContext): GradOp[] {
    return [new IfGradOp(this, context)];
  }
}

type Branch = (b: GraphBuilder) => readonly Value[];

export function appendIf(b: GraphBuilder, cond: Value, whenTrue: Branch, whenFalse: Branch, name = ''): Value[] {
  const op = new IfOp({ thenBranch: b.subgraph([], whenTrue), elseBranch: b.subgraph([], whenFalse) });
  op.name = name;
  return [...b.append(op, [cond])];
}

/** An If on the same condition, whose branches are the gradients of the forward ones. */
class IfGradOp extends GradOp<IfOp> {
  private readonly flowing: number[];
  private readonly served: number[];
  /** Each branch's gradient graph, and which of the served inputs its outputs belong to. */
  private readonly gradients: { graph: Graph; serves: number[] }[];

  constructor(forward: IfOp, context: GradContext) {
    super(forward);
    const { inputs } = forward;
    this.flowing = range(0, forward.outputs.length).filter((at) => context.flows(at));
    // What both branches capture is an input twice, but needs one gradient.
    this.served = range(1, inputs.length).filter((at) => context.wants(at) && inputs.indexOf(inputs[at]) === at);
    this.gradients = forward.subgraphs.map((branch) => {
      const firsts = forward.capturedBy(branch, inputs).map((capture) => inputs.indexOf(capture));
      const wrt = range(0, firsts.length).filter((at) => this.served.includes(firsts[at]));
      return { graph: subgraphGradient(context, branch, this.flowing, wrt), serves: wrt.map((at) => firsts[at]) };
    });
  }

  override gradInputInfo() {
    return { all: range(0, this.forward.inputs.length).map(forwardIn), dys: this.flowing.map(gradOut) };
  }

  override gradOutToNonGradIn(): number[] {
    return this.served;
  }

  override setup({ all }: GradInputs<IfGradOp>): ValueType[] {
    return this.served.map((at) => all[at].type);
  }

  override expand(b: GraphBuilder, { all, dys }: GradInputs<IfGradOp>): Value[] {
    const { forward, served } = this;
    const [whenTrue, whenFalse] = this.gradients.map(({ graph, serves }, side): Branch => {
      return (inner) => {
        const parts = inner.inline(graph, [...forward.capturedBy(forward.subgraphs[side], all), ...dys]);
        return served.map((at) => {
          const own = parts.filter((_, part) => serves[part] === at);
          return own.length > 0 ? own.reduce((sum, part) => addData(inner, sum, part)) : zerosLikeData(inner, all[at]);
        });
      };
    });
    return appendIf(b, all[0], whenTrue, whenFalse);
  }
}
