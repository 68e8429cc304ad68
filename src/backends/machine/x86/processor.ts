/** x86-64 with AVX2, FMA and BMI2, or with AVX-512 as well. */
import type { Target } from '../../../kernels/language/target.js';
import { INTEGER32, instruction, real } from '../code.js';
import type { Processor } from '../selector.js';
import { callOf, conventionOf, enter, IN_FRAME, leave } from './conventions.js';
import { align } from './encode.js';
import { CONDITIONAL, CONVERSIONS, INTEGER, PACKED } from './forms.js';
import { lane, shuffle } from './lanes.js';
import { load, store, storeSome, transfers } from './memory.js';
import { conditionOf, operateOnScalars, RAX, test } from './scalars.js';
import { operateOnVectors } from './vectors.js';

export function x86Processor(target: Target, isWindows: boolean): Processor {
  const hasAvx512 = target.lanes === 16;
  const convention = conventionOf(isWindows, hasAvx512 ? 32 : 16);
  return {
    ...{ target, convention, transfers, test, load, store, storeSome, lane, shuffle, enter, leave, align },
    maskShape: hasAvx512 ? { bank: 'mask', bytes: 2 } : { bank: 'vector', bytes: 32 },
    jump: INTEGER.jmp,
    call: callOf(convention),
    inFrame: IN_FRAME,
    prefetch: INTEGER.prefetcht0,
    jumpIf: (condition) => CONDITIONAL[condition].j,
    canIndex: (_, shift) => shift <= 3,
    operate: (s, value, operation) => (value.vector ? operateOnVectors : operateOnScalars)(s, value, operation),
    loadNarrowed: (s, shape, address) =>
      s.make(CONVERSIONS.vcvtsd2ss, shape, s.constants.get(shape, Int32Array.of(0)), address),
    loadSplat: (s, address) => s.make(PACKED.vbroadcastss, s.vectorShape, address),
    jumpIfBelow(s, integer, limit, to) {
      s.emit(INTEGER.cmpImmediate, integer, limit);
      s.emit(CONDITIONAL[conditionOf('l')].j, to);
    },
    setResult: (result) => instruction(INTEGER.movImmediate, real(INTEGER32, RAX), result),
  };
}
