/** The primitives on AArch64. They use exclusive loads and stores, which every such processor has. */
import { Label } from '../assembler.js';
import { INTEGER32, INTEGER64, type Instruction, instruction, LABEL, perform, real } from '../code.js';
import type { Primitives } from '../primitives.js';
import { CONDITIONAL, INTEGER, SYSTEM } from './forms.js';
import { conditionOf } from './scalars.js';

/** The bit FZ of the register FPCR. */
const FLUSH_DENORMALS_BIT = 24;

export function armPrimitives(): Primitives {
  const x0 = real(INTEGER64, 0);
  const x1 = real(INTEGER64, 1);
  const x2 = real(INTEGER64, 2);
  const old = real(INTEGER64, 3);
  const status = real(INTEGER32, 4);
  const ret = perform(INTEGER.ret);
  const unlessEqual = CONDITIONAL[conditionOf('ne')].b;
  /** Stores x2 at x0, and starts again if another thread wrote there since `old` was loaded. */
  const update = (decide: (done: Label) => Instruction[]) => {
    const again = new Label();
    const done = new Label();
    return [
      perform(LABEL, again),
      instruction(SYSTEM.ldaxr, old, x0),
      ...decide(done),
      instruction(SYSTEM.stlxr, status, x2, x0),
      perform(INTEGER.cmpImmediate, status, 0),
      perform(unlessEqual, again),
      perform(LABEL, done),
      instruction(INTEGER.mov, x0, old),
      ret,
    ];
  };
  return {
    loadAcquire: [instruction(SYSTEM.ldar, x0, x0), ret],
    storeRelease: [perform(SYSTEM.stlr, x1, x0), ret],
    compareAndSwap: update((done) => [perform(INTEGER.cmp, old, x1), perform(unlessEqual, done)]),
    atomicAdd: update(() => [instruction(INTEGER.add, x2, old, x1)]),
    // `yield` does nothing on most cores. This takes about as long as x86's `pause`.
    pause: [perform(SYSTEM.isb), ret],
    flushDenormals: [
      instruction(SYSTEM.mrsFpcr, x0),
      instruction(INTEGER.movImmediate, x1, 1),
      instruction(INTEGER.lslImmediate, x1, x1, FLUSH_DENORMALS_BIT),
      instruction(INTEGER.orr, x1, x1, x0),
      perform(SYSTEM.msrFpcr, x1),
      ret,
    ],
    setFloatMode: [perform(SYSTEM.msrFpcr, x0), ret],
  };
}
