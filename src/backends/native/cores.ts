/** How many threads this process can really keep busy. */
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { MOST_THREADS } from '../cpu/device.js';

/** A file may be missing, or closed to this process by Node's permission model. */
function read(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}

/** The CPU quotas, in cores, of this process's control group and those above it. Both versions of cgroups count. */
function quotas(): number[] {
  const root = '/sys/fs/cgroup';
  const limits = [`${read(`${root}/cpu/cpu.cfs_quota_us`)} ${read(`${root}/cpu/cpu.cfs_period_us`)}`];
  for (let group = /^0::(\/.*)$/m.exec(read('/proc/self/cgroup'))?.[1] ?? '/'; ; group = dirname(group)) {
    limits.push(read(join(root, group, 'cpu.max')));
    if (group === '/') break;
  }
  const cores = limits.map((limit) => limit.split(' ').map(Number)).map(([quota, period]) => quota / period);
  return cores.filter((count) => count > 0);
}

let cores: number | undefined;

/** Respects CPU affinity and container limits. */
export function availableCores(): number {
  cores ??= Math.ceil(Math.min(availableParallelism(), MOST_THREADS, ...quotas()));
  return cores;
}
