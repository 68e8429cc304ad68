import { bytesOf } from '../../ir/tensor-tools.js';
import { finishNow } from '../../runtime/task.js';
import type { Borrowed } from '../compiled/constant-pool.js';
import { layOut } from '../compiled/memory.js';
import { type Buffer, bufferOf, type Step } from '../compiled/steps.js';
import { BLOCK_ALIGNMENT, type Block, type Device } from './device.js';
import { Replay } from './replay.js';
import type { KernelCall } from './schedule.js';

/**
 * Runs the steps that compute a plan's constants. What is only on the way to those, such as a weight before it is
 * packed, takes turns in one block: fresh memory costs more than the copy into it.
 */
export function computeConstants(device: Device, { steps, blocks }: Borrowed<KernelCall, Block>): void {
  const passing = steps.map(({ touches }) =>
    touches.map(({ view }) => bufferOf(view)).filter((buffer) => !blocks.has(buffer)),
  );
  const { offsets, arenaBytes } = layOut(passing, BLOCK_ALIGNMENT);
  const scratch = device.allocate(arenaBytes);
  const placeOf = (buffer: Buffer) => ({ block: blocks.get(buffer) ?? scratch, byteOffset: offsets.get(buffer) ?? 0 });
  const waiting: Step<KernelCall>[] = [];
  const runWaiting = () => {
    const replay = new Replay(device, waiting.splice(0), placeOf);
    try {
      finishNow(replay.run(false));
    } finally {
      replay.dispose();
    }
  };
  const loaded = new Set<Buffer>();
  try {
    for (const [time, step] of steps.entries()) {
      for (const buffer of passing[time]) {
        if (!buffer.data || loaded.has(buffer)) continue;
        runWaiting();
        device.bytes(scratch, offsets.get(buffer), buffer.bytes).set(bytesOf(buffer.data));
        loaded.add(buffer);
      }
      waiting.push(step);
    }
    runWaiting();
  } finally {
    device.free(scratch);
  }
}
