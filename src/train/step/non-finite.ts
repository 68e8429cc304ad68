/** Finds where a loss or a gradient stopped being finite, by running the step again with every value watched. */
import { GraphBuilder } from '../../ir/builder.js';
import { isFloat } from '../../ir/dtype.js';
import { quote } from '../../ir/errors.js';
import { extract } from '../../ir/extract.js';
import type { Value } from '../../ir/graph.js';
import { replay } from '../../ir/rebuild.js';
import { type Data, Tensor } from '../../ir/tensor.js';
import { numbersOf } from '../../ir/tensor-tools.js';
import { castTo } from '../../ops/core/shape-tools.js';
import { RowSumsOp } from '../../ops/indexing/row-sums.js';
import { type Engine, jobOf } from '../../runtime/engine.js';
import type { Job } from '../../runtime/job.js';
import type { Task } from '../../runtime/task.js';
import { rowOf } from '../batches/rows.js';

export const NO_CAUSE = 'A second run did not show the cause.';

const FINITE = 0;
const INFINITE = 1;
const NOT_A_NUMBER = 2;

/** The same job without its writes. For each of `watched`, it gives the worst that an element is. */
function watching({ graph, reads }: Job, watched: readonly Value[]): Job {
  const b = new GraphBuilder();
  const copyOf = replay(graph, b);
  const outputs = watched.map((value) => {
    let x: Value = Object.assign(copyOf(value), { type: value.type });
    if (value.producer instanceof RowSumsOp) x = b.gather(x, copyOf(value.producer.inputs[1] as Value));
    const faults = b.add(castTo(b, b.isNaN(x), 'float32'), castTo(b, b.not(b.less(b.abs(x), Infinity)), 'float32'));
    return b.reduceMax(faults, { keepdims: false });
  });
  return jobOf(extract(b.graph, { outputs }).graph, { reads });
}

/** `job` computes a loss, and writes gradients and statistics. Gives a sentence about the cause. */
export function* explainNonFinite(engine: Engine, job: Job, inputs: readonly Data[]): Task<string> {
  const { graph, reads, writes } = job;
  const watched = [...graph.values()].filter(({ type }) => type.kind === 'tensor' && isFloat(type.dtype));
  const results = yield* engine.run(watching(job, watched), inputs);
  const faults = new Map<Value | undefined, number>(
    watched.map((value, i) => [value, numbersOf(results[i] as Tensor)[0]]),
  );
  const faultOf = (value: Value | undefined) => faults.get(value) ?? FINITE;

  // Going back from the result passes over infinities that do no harm, such as those of an attention mask.
  let value = graph.outputs.find(
    (output, position) => (position === 0 || writes[position]) && faultOf(output) > FINITE,
  );
  if (!value) return NO_CAUSE;
  for (let source: Value | undefined = value; source; ) {
    value = source;
    const candidates: readonly (Value | undefined)[] = value.producer?.inputs ?? [];
    const infinite = candidates.filter((input) => faultOf(input) === INFINITE);
    source =
      candidates.find((input) => faultOf(input) === NOT_A_NUMBER) ??
      infinite.find((input) => !input?.constant) ??
      infinite[0];
  }
  const what = faultOf(value) === NOT_A_NUMBER ? 'NaN' : 'an infinity';
  if (value.producer) {
    const pass = value.producer.phase === 'forward' ? 'forward' : 'backward';
    return `${value.producer} was the first to make ${what}, in the ${pass} pass. Try a lower learning rate, or clipNorm.`;
  }
  const fed = inputs[graph.inputs.filter((_, position) => !reads[position]).indexOf(value)];
  if (!(fed instanceof Tensor)) return `${value} holds ${what}.`;
  const element = Array.from(numbersOf(fed)).findIndex((x) => !Number.isFinite(x));
  return `Row ${rowOf(fed, element)} of the batch's ${quote(value.name)} holds ${what}.`;
}
