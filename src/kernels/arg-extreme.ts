import type { DType } from '../ir/dtype.js';
import type { Scalar } from '../ir/scalar.js';
import { defineKernel, reads, writes } from './language/index.js';
import type { OpenView, Schedule } from './schedule.js';
import { productOf, times } from './sizes/arithmetic.js';
import type { Size } from './sizes/tape.js';
import { sizesAround } from './views.js';

export interface ExtremeSought {
  readonly greatest: boolean;
  /** Which of several that tie. */
  readonly last: boolean;
}

/** The scalar instructions that one comparison takes, about. */
const ELEMENT_COST = 6;

function argExtremeKernel(type: DType, { greatest, last }: ExtremeSought) {
  const isMissing = (x: Scalar) => x.equal(x).not();
  const beats = (a: Scalar, b: Scalar) => (greatest ? a.greater(b) : a.less(b)).or(isMissing(a).and(b.equal(b)));
  const signature = { x: reads(type), y: writes('int64'), length: 'index', inner: 'index' } as const;
  return defineKernel('argExtreme', `${type} ${greatest} ${last}`, signature, (k, { x, y, length, inner }) =>
    k.for(k.begin, k.end, (line) => {
      const [outer, column] = k.unravel(line, [0, inner]);
      const first = k.let(x.at(outer.mul(length).mul(inner).add(column)));
      const leader = k.local(first.load());
      const best = k.local(k.index(0));
      k.for(1, length, (i) => {
        const candidate = first.load(i.mul(inner));
        k.if(last ? beats(leader.value, candidate).not() : beats(candidate, leader.value), () => {
          leader.set(candidate);
          best.set(i);
        });
      });
      y.store(line, best.value.cast('int64'));
    }),
  );
}

/** The position of the extreme along an axis, row-major under `dims`. NaN counts as the extreme. */
export function argExtreme(
  s: Schedule,
  x: OpenView,
  axis: number,
  sought: ExtremeSought,
  dims: readonly Size[],
): OpenView {
  const [outer, length, inner] = sizesAround(x.dims, axis);
  const y = s.allocate('int64', dims);
  s.launch(
    argExtremeKernel(x.dtype, sought),
    { x: s.dense(x), y, length, inner },
    { count: times(outer, inner), cost: productOf([outer, length, inner, ELEMENT_COST]) },
  );
  return y;
}
