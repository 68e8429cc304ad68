// Starts MPI with a mapping right behind the C heap, where V8 at times puts its code. Prints how far the heap's end has moved.
import koffi from 'koffi';
import { mpi } from 'onnxgrad/mpi';

const PAGE_BYTES = 4096;
/** MAP_PRIVATE, MAP_ANONYMOUS and MAP_FIXED_NOREPLACE. If the place is taken, V8 has done it already. */
const FLAGS = 0x100022;

const libc = koffi.load('libc.so.6');
const sbrk = libc.func('intptr_t sbrk(intptr_t)');
const mmap = libc.func('intptr_t mmap(intptr_t, size_t, int, int, int, intptr_t)');
// So that free() does not shorten the heap: M_TRIM_THRESHOLD.
libc.func('int mallopt(int, int)')(-1, 2 ** 30);

const end = Number(sbrk(0));
mmap(Math.ceil(end / PAGE_BYTES) * PAGE_BYTES, PAGE_BYTES, 0, FLAGS, -1, 0);
await mpi();
console.log(String(Number(sbrk(0)) - end));
