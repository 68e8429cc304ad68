/** Fills the constants that a trace is the first to need. */

import { DTYPES, type TypedArray } from '../../ir/dtype.js';
import type { Tensor } from '../../ir/tensor.js';
import { bytesOf, tensorOfBytes, zeros } from '../../ir/tensor-tools.js';
import { Weight } from '../../ir/weight.js';
import type { Unpack } from '../../kernels/schedule.js';
import { sampleOf } from '../../kernels/sizes/tape.js';
import { finishNow } from '../../runtime/task.js';
import { type Allocation, touchedBy } from '../compiled/actions.js';
import type { ConstantPool, SetUp } from '../compiled/constant-pool.js';
import { Arena, Lifetimes } from '../compiled/memory.js';
import type { Binding } from '../compiled/segment.js';
import { type Address, BLOCK_ALIGNMENT, type Device, type MemoryBlock } from './device.js';
import { Replay } from './replay.js';
import type { KernelCall } from './schedule.js';

function upload(data: Tensor, target: Uint8Array): void {
  if (data instanceof Weight) data.copyTo(target);
  else target.set(bytesOf(data));
}

/** Gives the elements of a weight from a block that holds them, as they are or packed. */
function restorer(device: Device, block: MemoryBlock, { type, dims }: Weight, unpack?: Unpack): () => Tensor {
  return () => {
    if (!unpack) return tensorOfBytes(type, device.bytes(block), dims);
    const { buffer, byteOffset, byteLength } = device.bytes(block);
    const { array } = DTYPES[type];
    const restored = zeros(type, dims);
    unpack(
      new array(buffer as ArrayBuffer, byteOffset, byteLength / array.BYTES_PER_ELEMENT),
      restored.data as TypedArray,
    );
    return restored;
  };
}

/**
 * What is only on the way to the constants, such as a weight before it is packed, takes turns in one block: fresh
 * memory costs more than the copy into it. Each weight lets go of its array as soon as a block holds it, and each block
 * is taken only when its turn has come, so that a model is never in memory twice.
 */
export function computeConstants(
  device: Device,
  pool: ConstantPool<MemoryBlock>,
  { missing, actions, written }: SetUp<KernelCall>,
  sample: Binding,
): void {
  const fresh = new Map<Allocation, MemoryBlock>();
  const keep = (allocation: Allocation, block: MemoryBlock) => {
    const { source = allocation, unpack } = allocation.packingOf ?? {};
    const weight = source.data instanceof Weight ? source.data : undefined;
    pool.fill(allocation, block, weight);
    weight?.release(restorer(device, block, weight, unpack));
  };
  for (const allocation of missing.values()) {
    if (!allocation.data) continue;
    const block = device.allocate(sampleOf(allocation.bytes));
    upload(allocation.data, device.bytes(block));
    keep(allocation, block);
  }

  const isLasting = (allocation: Allocation) =>
    written.has(allocation) ? missing.get(allocation.key) === allocation : !!pool.blockOf(allocation);
  const moments = actions.map(touchedBy);
  const passing = moments.map((moment) => moment.filter((allocation) => !isLasting(allocation)));
  const inScratch = new Set(passing.flat());
  const lastUse = new Map(moments.flatMap((moment, time) => moment.map((allocation) => [allocation, time] as const)));
  const arena = new Arena();
  const places = new Lifetimes(passing).layOut(sample.numbers, BLOCK_ALIGNMENT, arena);
  const scratch = arena.size > 0 ? device.allocate(arena.size) : undefined;
  const placeOf = (allocation: Allocation): Address => {
    if (inScratch.has(allocation)) return { block: scratch as MemoryBlock, byteOffset: places[allocation.index] };
    const block = pool.blockOf(allocation) ?? fresh.get(allocation) ?? device.allocate(sampleOf(allocation.bytes));
    if (!pool.blockOf(allocation)) fresh.set(allocation, block);
    return { block, byteOffset: 0 };
  };

  let done = 0;
  const runUpTo = (end: number) => {
    const replay = new Replay(device, actions.slice(done, end), placeOf, sample.numbers.length);
    try {
      replay.bind(sample);
      finishNow(replay.run(false));
    } finally {
      replay.dispose();
    }
    done = end;
    for (const [allocation, block] of fresh) {
      if ((lastUse.get(allocation) as number) >= end) continue;
      fresh.delete(allocation);
      keep(allocation, block);
    }
  };
  const loaded = new Set<Allocation>();
  try {
    for (const [time, moment] of passing.entries()) {
      for (const allocation of moment) {
        if (!allocation.data || loaded.has(allocation)) continue;
        runUpTo(time);
        upload(
          allocation.data,
          device.bytes(scratch as MemoryBlock, places[allocation.index], sampleOf(allocation.bytes)),
        );
        loaded.add(allocation);
      }
    }
    runUpTo(actions.length);
    // No launch writes a constant of no elements.
    for (const allocation of missing.values())
      if (!pool.blockOf(allocation)) keep(allocation, device.allocate(sampleOf(allocation.bytes)));
  } finally {
    for (const block of fresh.values()) device.free(block);
    if (scratch) device.free(scratch);
  }
}
