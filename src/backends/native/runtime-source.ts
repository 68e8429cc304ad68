/** The C that replays a list of launches on a pool of threads. There is one pool in a process. */
import { MOST_CHUNKS } from '../cpu/device.js';

/** The int64 fields of a launch, in the order of the C struct below. */
export const LAUNCH_FIELDS = 4;

export const RUNTIME_SOURCE = `
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

typedef long long int64;
typedef int (*kernel)(const void *arguments, int64 begin, int64 end, int64 thread);
/* Without a kernel it is a jump to the record "count", unless "arguments" points to a byte that is set. */
typedef struct { kernel run; const void *arguments; int64 count, chunks; } launch;

/* A waiting thread spins, then offers its core to others, and after this long a worker sleeps. */
#define SPINS 256
#define AWAKE_MILLISECONDS 0.4
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define STORE(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&(x), value, __ATOMIC_SEQ_CST)
#define OWN_LINE __attribute__((aligned(64)))

/* Denormals are a hundred times slower on some processors, and optimizer state decays into them. */
#if defined(__x86_64__)
#define RELAX() __builtin_ia32_pause()
#define FLUSH_DENORMALS 0x8040
static int64 float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(int64 mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
#define RELAX() __asm__ volatile("isb")
#define FLUSH_DENORMALS (1 << 24)
static int64 float_mode(void) { int64 mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static void set_float_mode(int64 mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define RELAX()
#define FLUSH_DENORMALS 0
static int64 float_mode(void) { return 0; }
static void set_float_mode(int64 mode) {}
#endif

static pthread_mutex_t owner = PTHREAD_MUTEX_INITIALIZER, bed = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_clock = PTHREAD_COND_INITIALIZER;
static int workers, sleepers;
/* A notice is a serial number, a thread count and a chunk count in one word, so that it is read whole. */
static struct OWN_LINE { int64 notice; launch job; } board;
static struct OWN_LINE { int done, failed; } progress;
/* A chunk is free while its ticket equals the notice. A thread that comes late finds none, and touches nothing. */
static struct OWN_LINE { int64 notice; } tickets[${MOST_CHUNKS}];
#define THREADS(notice) ((notice) >> 12 & 0xff)
#define CHUNKS(notice) ((notice) & 0xfff)

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

static int claim(int64 notice, int64 chunk, int64 thread) {
  int64 *ticket = &tickets[chunk].notice, chunks = CHUNKS(notice);
  if (LOAD(*ticket) != notice || !__sync_bool_compare_and_swap(ticket, notice, 0)) return 0;
  launch job = board.job;
  if (job.run(job.arguments, job.count * chunk / chunks, job.count * (chunk + 1) / chunks, thread)) {
    STORE(progress.failed, 1);
  }
  return 1;
}

/* A thread starts on its own share, which it may have in cache, and then takes the others' from the back. */
static void take_part(int64 notice, int64 thread) {
  int64 chunks = CHUNKS(notice), threads = THREADS(notice);
  int64 first = chunks * thread / threads, last = chunks * (thread + 1) / threads;
  int done = 0;
  for (int64 chunk = first; chunk < last; chunk++) done += claim(notice, chunk, thread);
  for (int64 back = 1; back <= chunks - (last - first); back++) {
    done += claim(notice, (first + chunks - back) % chunks, thread);
  }
  if (done) ADD(progress.done, done);
}

static void *work(void *number) {
  int64 thread = (int64)number, seen = 0;
  set_float_mode(float_mode() | FLUSH_DENORMALS);
  for (double needed = milliseconds();;) {
    for (int spin = 0; spin < SPINS && LOAD(board.notice) == seen; spin++) RELAX();
    int64 notice = LOAD(board.notice);
    if (notice != seen && thread < THREADS(notice)) {
      take_part(notice, thread);
      needed = milliseconds();
    } else if (milliseconds() - needed < AWAKE_MILLISECONDS) {
      sched_yield();
    } else {
      pthread_mutex_lock(&bed);
      ADD(sleepers, 1);
      while (LOAD(board.notice) == notice) pthread_cond_wait(&alarm_clock, &bed);
      ADD(sleepers, -1);
      pthread_mutex_unlock(&bed);
    }
    seen = notice;
  }
  return 0;
}

/* Workers leave signals to the host. If one cannot start, the others take its chunks. */
static void hire(int threads) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t id; workers < threads - 1 && !pthread_create(&id, 0, work, (void *)(workers + 1LL)); workers++) {
    pthread_detach(id);
  }
  pthread_sigmask(SIG_SETMASK, &before, 0);
}

static int share(const launch *job, int threads) {
  if (workers < threads - 1) hire(threads);
  int64 notice = ((board.notice >> 20) + 1) << 20 | threads << 12 | job->chunks;
  board.job = *job;
  progress.done = progress.failed = 0;
  for (int chunk = 0; chunk < job->chunks; chunk++) __atomic_store_n(&tickets[chunk].notice, notice, __ATOMIC_RELEASE);
  STORE(board.notice, notice);
  if (LOAD(sleepers)) {
    pthread_mutex_lock(&bed);
    pthread_mutex_unlock(&bed);
    pthread_cond_broadcast(&alarm_clock);
  }
  take_part(notice, 0);
  for (int64 spin = 0; LOAD(progress.done) < job->chunks; spin++) {
    if (spin < 16 * SPINS) RELAX();
    else sched_yield();
  }
  return LOAD(progress.failed);
}

int run(const launch *launches, int count, int threads, double *times) {
  int64 mode = float_mode();
  set_float_mode(mode | FLUSH_DENORMALS);
  int failed = -1;
  for (int i = 0; i < count && failed < 0; i++) {
    const launch *job = launches + i;
    if (!job->run) {
      if (!job->arguments || !*(const char *)job->arguments) i = job->count - 1;
      continue;
    }
    double start = times ? milliseconds() : 0;
    /* While another program has the pool, this one works alone. The results are the same. */
    if (job->chunks > 1 && !pthread_mutex_trylock(&owner)) {
      if (share(job, threads)) failed = i;
      pthread_mutex_unlock(&owner);
    } else if (job->chunks > 0 && job->run(job->arguments, 0, job->count, 0)) {
      failed = i;
    }
    if (times) times[i] += milliseconds() - start;
  }
  set_float_mode(mode);
  return failed;
}

/* Large pages take fewer faults to fill, and fewer misses to walk. This is only advice. */
void prefer_large_pages(int64 address, int64 bytes) {
#ifdef MADV_HUGEPAGE
  int64 page = 1 << 21, first = (address + page - 1) & -page, last = (address + bytes) & -page;
  if (first < last) madvise((void *)first, last - first, MADV_HUGEPAGE);
#endif
}

/* Libraries are never closed: other threads may be in them. */
void *find(const char *path, const char *name) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library ? dlsym(library, name) : 0;
}
`;
