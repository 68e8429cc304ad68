import type { GraphBuilder } from '../../ir/builder.js';
import { INTERNAL_DOMAIN, type OpDefinition } from '../../ir/definition.js';
import { type Graph, Op, Value } from '../../ir/graph.js';
import { type Shape, unifyShapes } from '../../ir/shape.js';
import { tensorType } from '../../ir/value-type.js';

/** Where a grad op's input comes from: the forward op's input or output, its shape, or an output's gradient. */
export interface GradInput<Optional extends boolean = boolean> {
  readonly source: 'GradOut' | 'In' | 'Out' | 'InShape';
  readonly index: number;
  readonly optional: Optional;
}

/** The gradient of the forward op's output. It is zeros if none flows there. */
export const gradOut = (index: number): GradInput<false> => ({ source: 'GradOut', index, optional: false });
/** An input of the forward op. */
export const forwardIn = (index: number): GradInput<false> => ({ source: 'In', index, optional: false });
/** An output of the forward op. */
export const forwardOut = (index: number): GradInput<false> => ({ source: 'Out', index, optional: false });
/** Only the shape of a forward input, as an int64 vector, so that its data need not be kept. */
export const forwardInShape = (index: number): GradInput<false> => ({ source: 'InShape', index, optional: false });
/** Gives `undefined` for a port that the forward op lacks, or for an output to which no gradient flows. */
export const optional = (input: GradInput): GradInput<true> => ({ ...input, optional: true });

export type GradInputInfo = Readonly<Record<string, GradInput | readonly GradInput[]>>;

type Wired<Info> = Info extends readonly (infer Item)[]
  ? readonly Wired<Item>[]
  : Info extends GradInput<false>
    ? Value
    : Value | undefined;

/** The values that a grad op's `expand()` gets, by the names in its `gradInputInfo()`. */
export type GradInputs<G extends GradOp> = {
  readonly [K in keyof ReturnType<G['gradInputInfo']>]: Wired<ReturnType<G['gradInputInfo']>[K]>;
};

/** What the gradient pass lends to `getGradOps()`. */
export interface GradContext {
  /** Whether the gradient of the forward op's input is needed. Grad ops for others are dropped anyway. */
  wants(input: number): boolean;
  /** Whether a gradient flows to the forward op's output. @internal */
  flows(output: number): boolean;
  /**
   * The gradient graph of a subgraph. It takes the subgraph's inputs, captures included, and then the gradient of
   * each output in `of`. It gives the gradient of each input in `wrt`. @internal
   */
  differentiate(graph: Graph, positions: { of: readonly number[]; wrt: readonly number[] }): Graph;
}

declare module '../../ir/graph.js' {
  interface Op {
    /** An input that no grad op serves has no derivative. Without this method, the expansion is differentiated. */
    getGradOps?(context: GradContext): readonly GradOp[];
    /** Whether this input's gradient comes from the expansion, although the op has grad ops. @internal */
    expandsForGradientOf?(position: number): boolean;
  }
}

/**
 * A node of the backward pass. It states as data what it reads and which inputs it serves, and the gradient pass wires
 * it. Its expansion into other ops is what gets saved, and differentiated again.
 */
export abstract class GradOp<Forward extends Op = Op> extends Op {
  declare readonly attrs: Forward['attrs'];
  /** Set where the results have the broadcast shape, which the pass then sums back to each input's. */
  readonly broadcasts: boolean = false;
  /** @internal */ private wiring: { definition: OpDefinition; info: GradInputInfo; inputs: GradInput[] } | undefined;

  /** `forward` is there for its attributes. Its values belong to the graph that was differentiated. */
  constructor(readonly forward: Forward) {
    super(forward.attrs);
  }

  abstract gradInputInfo(): GradInputInfo;
  /** For each output, the position of the forward input whose gradient it is. */
  abstract gradOutToNonGradIn(): readonly number[];
  abstract override expand(b: GraphBuilder, inputs: object): readonly Value[];

  /** The name of the op in graphs and errors. */
  protected get type(): string {
    return `${this.forward.definition.type}Grad`;
  }

  /**
   * Refuses a gradient that has another shape than the forward op gives for these inputs. A kernel would read or write
   * past its memory on one. @internal
   */
  protected checkGradient(dy: Value, inputs: readonly (Value | Shape | undefined)[]): void {
    const standIn = (input: Value | Shape) =>
      input instanceof Value ? input : new Value(dy.graph, '', tensorType(dy.dtype, input));
    const [result] =
      this.forward.setup?.(this.forward.nameInputs(inputs.map((input) => input && standIn(input)))) ?? [];
    if (dy.maybeShape && result.kind === 'tensor' && result.shape) unifyShapes(dy.shape, result.shape);
  }

  /** @internal */
  private get wired(): NonNullable<GradOp['wiring']> {
    if (!this.wiring) {
      const info = this.gradInputInfo();
      const ports = { inputs: ['...inputs?: any'], outputs: ['...gradients: any'] };
      const definition = { domain: INTERNAL_DOMAIN, type: this.type, since: [1], ...ports };
      this.wiring = { definition, info, inputs: Object.values(info).flat() };
    }
    return this.wiring;
  }

  override get definition(): OpDefinition {
    return this.wired.definition;
  }

  /** What the pass connects, in order. @internal */
  get gradInputs(): readonly GradInput[] {
    return this.wired.inputs;
  }

  /** A forward op's subgraphs are only attributes here: their captures are wired like any input. @internal */
  override get subgraphs(): Graph[] {
    return [];
  }

  /** @internal */
  override nameInputs<T>(list: readonly (T | undefined)[]): object {
    let next = 0;
    const take = () => list[next++];
    return Object.fromEntries(
      Object.entries(this.wired.info).map(([name, input]) => [name, Array.isArray(input) ? input.map(take) : take()]),
    );
  }

  /** @internal */
  override needsValue(position: number): boolean {
    const { source, index } = this.gradInputs[position];
    return source === 'InShape' || (source === 'In' && this.forward.needsValue(index, this.forward.inputs.length));
  }

  /** @internal */
  override takesSizes(position: number): boolean {
    const { source, index } = this.gradInputs[position];
    return source === 'InShape' || this.forward.takesSizes(index);
  }
}

/** The common case of a grad op that serves the first input alone. */
export abstract class FirstInputGradOp<Forward extends Op = Op> extends GradOp<Forward> {
  override gradOutToNonGradIn(): number[] {
    return [0];
  }
}
