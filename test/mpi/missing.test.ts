/** What needs no MPI. `npm run test:mpi` runs the rest. */
import { afterEach, expect, test, vi } from 'vitest';
import { joinJob } from '../../src/mpi/library.js';
import { crossEntropy, Trainer } from '../../src/node.js';
import { classifier } from '../train/models.js';

afterEach(() => vi.unstubAllEnvs());

test('without a library, the error says what to install', async () => {
  vi.stubEnv('ONNXGRAD_MPI_LIBRARY', 'no-such-library.so');
  await expect(joinJob()).rejects.toMatchObject({
    code: 'BACKEND_UNAVAILABLE',
    message: expect.stringMatching(/apt install openmpi-bin.*\n {2}no-such-library.so/),
  });
});

test.each([Promise.resolve(), { rank: 0, size: 2 }, 2, null])('%o is no replicas', async (replicas) => {
  await expect(Trainer.create(classifier(), { loss: crossEntropy(), replicas })).rejects.toThrow(/await mpi\(\)/);
});
