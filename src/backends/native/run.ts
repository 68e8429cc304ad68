/** The routine that runs a program: a header, and then a record for each launch or jump. */
import { LAUNCH, type Pool } from './pool.js';
import type { Routine } from './routine.js';
import { SYSTEM_WORDS, type Threads } from './system.js';

export const RECORD_WORDS = Object.keys(LAUNCH).length;
/** A record without a kernel is a jump. It is taken unless it has the address of a byte that is set. */
export const JUMP = { unless: 1, to: 2 };

export const HEADER = {
  /** Where this header is. */
  address: 0,
  records: 1,
  threads: 2,
  /** The address of a float64 for each record, to add its milliseconds to, or 0. */
  times: 3,
  /** The run leaves here the position of the launch that failed, or -1. */
  failed: 4,
  scratch: 5,
};
export const HEADER_WORDS = HEADER.scratch + SYSTEM_WORDS.clock;

export function runProgram(r: Routine, pool: Pool, threads: Threads, workerEntry: number): void {
  const header = r.pointer(r.argument(HEADER.address));
  const count = r.argument(HEADER.records);
  const threadCount = r.argument(HEADER.threads);
  const times = r.pointer(r.argument(HEADER.times), 'float64');
  const next = r.local(r.index(0));
  const failed = r.local(r.index(-1));

  const step = () => {
    const position = r.let(next.value);
    const record = r.let(header.at(position.mul(RECORD_WORDS).add(HEADER_WORDS)));
    next.set(position.add(1));
    const launch = () => {
      const isTimed = times.address.equal(0).not();
      const now = () => threads.now(r, header.at(HEADER.scratch));
      const start = r.local(r.zero('float64'));
      r.if(isTimed, () => start.set(now()));
      r.if(pool.launch(r, record, threadCount, workerEntry), () => failed.set(position));
      r.if(isTimed, () => times.store(position, now().sub(start.value).add(times.load(position))));
    };
    const jump = () => {
      const flag = r.pointer(record.load(JUMP.unless), 'uint8');
      const take = () => next.set(record.load(JUMP.to));
      r.if(flag.address.equal(0), take, () => r.if(flag.load().equal(0), take));
    };
    r.if(record.load(LAUNCH.kernel).equal(0), jump, launch);
  };

  // Denormals are a hundred times slower on some processors, and optimizer state decays into them.
  const mode = r.primitive('flushDenormals');
  pool.during(r, () => r.while(next.value.less(count).and(failed.value.less(0)), step));
  r.primitive('setFloatMode', mode);
  header.store(HEADER.failed, failed.value);
}
