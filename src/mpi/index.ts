/** `onnxgrad/mpi`: training in many processes, on the system's MPI. */
import type { Replicas } from '../train/trainer.js';
import { replicasOfJob } from './job.js';

export type { Replicas };

/**
 * Joins the job that `mpirun` or `srun` has started this process in, and gives what a trainer takes as `replicas`.
 * Without a launcher, it is a job of one rank. MPI ends when the process does.
 */
export function mpi(): Promise<Replicas> {
  return replicasOfJob();
}
