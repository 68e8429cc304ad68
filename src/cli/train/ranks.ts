/** `train --mpi`: every rank runs the command, and the first speaks for all. */
import { replicasOfJob } from '../../mpi/job.js';
import type { Terminal } from '../terminal.js';

/** A failure of any rank, also in reading its data or in saving, ends all with one message and one exit code. */
export async function onEveryRank(terminal: Terminal, work: () => Promise<void>): Promise<void> {
  const { world } = await replicasOfJob();
  if (world.rank > 0) terminal.silence();
  await world.together(async () => {
    await work();
    world.meet('the end of the command');
  });
}
