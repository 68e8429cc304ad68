/** AArch64 with NEON, and with its dot product if the target has one. */
import type { Target } from '../../../kernels/language/target.js';
import { FLOAT64, INTEGER32, instruction, real } from '../code.js';
import type { Processor } from '../selector.js';
import { CALL, CONVENTION, enter, IN_FRAME, leave } from './convention.js';
import { align } from './encode.js';
import { CONDITIONAL, FLOAT, INTEGER, MEMORY } from './forms.js';
import { load, loadSplat, store, transfers } from './memory.js';
import { conditionOf, operateOnScalars, test } from './scalars.js';
import { lane, operateOnVectors, shuffle } from './vectors.js';

export function armProcessor(target: Target): Processor {
  return {
    ...{ target, transfers, test, load, loadSplat, store, lane, shuffle, enter, leave, align },
    convention: CONVENTION,
    maskShape: { bank: 'vector', bytes: 16 },
    jump: INTEGER.b,
    call: CALL,
    inFrame: IN_FRAME,
    prefetch: MEMORY.prfm,
    jumpIf: (condition) => CONDITIONAL[condition].b,
    canIndex: (bytes, shift, offset) => offset === 0 && (shift === 0 || 2 ** shift === bytes),
    operate: (s, value, operation) => (value.vector ? operateOnVectors : operateOnScalars)(s, value, operation),
    loadNarrowed: (s, shape, address) => s.make(FLOAT.fcvtToSingle, shape, s.make(MEMORY.ldrD, FLOAT64, address)),
    storeSome: (s, place, source, count) => s.storeLanes(place, source, count),
    jumpIfBelow(s, integer, limit, to) {
      s.emit(INTEGER.cmpImmediate, integer, limit);
      s.emit(CONDITIONAL[conditionOf('lt')].b, to);
    },
    setResult: (result) => instruction(INTEGER.movImmediate, real(INTEGER32, 0), result),
  };
}
