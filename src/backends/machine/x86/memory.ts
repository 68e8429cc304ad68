/** Loads and stores on x86-64. */
import { DTYPES } from '../../../ir/dtype.js';
import type { MemoryType } from '../../../kernels/language/program.js';
import { type Address, INTEGER32, type InstructionForm, MOVE, type Shape, type Virtual } from '../code.js';
import type { Transfers } from '../frame.js';
import type { Selector } from '../selector.js';
import type { Location, Value } from '../values.js';
import { AVX2, AVX512, DOUBLE, INTEGER, PACKED, SINGLE } from './forms.js';
import { broadcast } from './lanes.js';
import { hasAvx512 } from './operands.js';
import { XMM } from './scalars.js';

const OF_INTEGERS: Transfers = { copy: INTEGER.mov, load: INTEGER.mov, store: INTEGER.movStore };
const OF_MASKS: Transfers = { copy: AVX512.kmovw, load: AVX512.kmovw, store: AVX512.kmovwStore };
const OF_SINGLES: Transfers = { copy: PACKED.vmovaps, load: SINGLE.vmov, store: SINGLE.vmovStore };
const OF_DOUBLES: Transfers = { copy: PACKED.vmovaps, load: DOUBLE.vmov, store: DOUBLE.vmovStore };
const OF_VECTORS: Transfers = { copy: PACKED.vmovaps, load: PACKED.vmovups, store: PACKED.vmovupsStore };

export function transfers({ bank, bytes }: Shape): Transfers {
  if (bank !== 'vector') return bank === 'integer' ? OF_INTEGERS : OF_MASKS;
  return bytes === 4 ? OF_SINGLES : bytes === 8 ? OF_DOUBLES : OF_VECTORS;
}

const WIDENING: Partial<Record<MemoryType, { scalar: InstructionForm; vector: InstructionForm }>> = {
  int8: { scalar: INTEGER.movsxFrom8, vector: PACKED.vpmovsxbd },
  uint8: { scalar: INTEGER.movzxFrom8, vector: PACKED.vpmovzxbd },
  int16: { scalar: INTEGER.movsxFrom16, vector: PACKED.vpmovsxwd },
  uint16: { scalar: INTEGER.movzxFrom16, vector: PACKED.vpmovzxwd },
};

/** By the bits that are kept. */
const NARROWING: Partial<
  Record<number, { scalar: InstructionForm; vector: InstructionForm; masked: InstructionForm }>
> = {
  8: { scalar: INTEGER.movStore8, vector: AVX512.vpmovdb, masked: AVX512.vpmovdbMasked },
  16: { scalar: INTEGER.movStore16, vector: AVX512.vpmovdw, masked: AVX512.vpmovdwMasked },
};

export function load(s: Selector, shape: Shape, memory: MemoryType, address: Address): Virtual {
  const widening = WIDENING[memory]?.[shape.bank === 'vector' ? 'vector' : 'scalar'];
  return s.make(widening ?? transfers(shape).load, shape, address);
}

/**
 * AVX2 has no store that truncates. This brings the low bytes of the lanes together in each half, and then the
 * halves.
 */
function narrow(s: Selector, vector: Virtual, bytes: number): Virtual {
  const lowBytes = Int8Array.from({ length: 16 }, (_, byte) => (4 * Math.floor(byte / bytes) + (byte % bytes)) % 16);
  const halves = s.make(AVX2.vpshufb, vector, vector, s.constants.get(vector, lowBytes));
  const joined = s.make(PACKED.vpermps, vector, bytes === 1 ? s.integers(0, 4) : s.integers(0, 1, 4, 5), halves);
  return s.make(MOVE, { ...XMM, bytes: 8 * bytes }, joined);
}

export function store(s: Selector, memory: MemoryType, address: Address, source: Virtual): void {
  const { bits } = DTYPES[memory];
  const narrowing = NARROWING[bits];
  if (!narrowing) s.emit(transfers(source).store, address, source);
  else if (source.bank === 'integer') s.emit(narrowing.scalar, address, source);
  else if (hasAvx512(s)) s.emit(narrowing.vector, address, source);
  else {
    const narrowed = narrow(s, source, bits / 8);
    s.emit(transfers(narrowed).store, address, narrowed);
  }
}

export function storeSome(s: Selector, place: Location, source: Value, count: Virtual): void {
  const narrowing = NARROWING[DTYPES[place.memory].bits];
  if (narrowing && !hasAvx512(s)) {
    s.storeLanes(place, source, count);
    return;
  }
  const lanes = s.make(MOVE, INTEGER32, count);
  if (hasAvx512(s)) {
    const bits = s.make(INTEGER.bzhi, INTEGER32, s.constants.get(INTEGER32, Int32Array.of(-1)), lanes);
    const mask = s.make(AVX512.kmovwFromInteger, s.processor.maskShape, bits);
    s.emit(narrowing?.masked ?? AVX512.vmovupsMasked, s.address(place, true), mask, s.use(source));
  } else {
    const mask = s.make(PACKED.vpcmpgtd, s.vectorShape, broadcast(s, lanes), s.integers(0, 1, 2, 3, 4, 5, 6, 7));
    s.emit(AVX2.vmaskmovps, s.address(place, true), mask, s.use(source));
  }
}
