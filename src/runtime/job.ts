import type { Graph } from '../ir/graph.js';
import type { VariablePorts } from './backend.js';

/** A graph that is still to be planned. */
export interface Job extends VariablePorts {
  readonly graph: Graph;
  /** For each input, whether its contents decide shapes, and so are read before any kernel runs. */
  readonly byValue: readonly boolean[];
}
