import { readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeEach, expect, test, vi } from 'vitest';
import { encodeModel } from '../../src/node.js';
import { linear, onnxgrad, REFERENCE, scratch } from './harness.js';

const { at, put } = scratch();
const COMMIT = 'ab'.repeat(20);
const FILES = {
  'onnx/model.onnx': encodeModel(linear([1], 2, 'softmax')),
  'onnx/wide.onnx': encodeModel(linear([1], 3, 'softmax')),
  'config.json': Buffer.from('{"id2label":{"0":"low","1":"high"}}'),
  'model.safetensors': Buffer.from('never asked for'),
};
let asked: string[];
let state: 'up' | 'down' | 'short';
let token: string | undefined;

const server = createServer(({ url, headers }, response) => {
  const path = url.replace(/\?.*/, '');
  const file = path.replace(`/me/net/resolve/${COMMIT}/`, '');
  token = headers.authorization;
  if (state === 'down') response.writeHead(503).end();
  else if (path === '/api/models/me/net/revision/main') response.end(JSON.stringify({ id: 'me/net', sha: COMMIT }));
  else if (path === `/api/models/me/net/tree/${COMMIT}`)
    response.end(
      JSON.stringify(Object.entries(FILES).map(([name, { length }]) => ({ type: 'file', path: name, size: length }))),
    );
  else if (file in FILES) {
    asked.push(file);
    response.end(FILES[file].subarray(state === 'short' ? 1 : 0));
  } else response.writeHead(404).end();
});
await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
afterAll(() => void server.close());

let count = 0;
beforeEach(() => {
  asked = [];
  state = 'up';
  vi.stubEnv('HF_ENDPOINT', `http://127.0.0.1:${server.address().port}`);
  vi.stubEnv('HF_HUB_CACHE', at(`cache${++count}`));
  vi.stubEnv('HF_TOKEN', 'hf_made_up');
  vi.stubEnv('HF_HUB_OFFLINE', '');
});
afterEach(() => void vi.unstubAllEnvs());
const predict = (model: string) => onnxgrad('predict', model, put('x.json', '[[1]]'), '--json', ...REFERENCE);
const classesOf = async (model: string) => Object.keys(JSON.parse((await predict(model)).out)[0].probabilities);

test('a model comes with the files beside it, once, and then also without the hub', async () => {
  expect(await classesOf('hf:me/net')).toEqual(['low', 'high']);
  expect(token).toBe('Bearer hf_made_up');
  await predict('hf:me/net');
  expect(asked).toEqual(['config.json', 'onnx/model.onnx']);
  state = 'down';
  expect(await predict('hf:me/net')).toMatchObject({
    code: 0,
    err: expect.stringContaining('Took the copy in the cache'),
  });
  vi.stubEnv('HF_HUB_OFFLINE', '1');
  expect(await predict('hf:me/net')).toMatchObject({ code: 0, err: '' });
  expect((await predict('hf:me/net/wide.onnx')).err).toContain('not in the cache');
});

test('a file can be picked', async () => {
  expect(await classesOf('hf:me/net@main/onnx/wide.onnx')).toHaveLength(3);
  expect((await predict('hf:me/net/small.onnx')).err).toMatch(
    /has no "small.onnx".*"onnx\/model.onnx", "onnx\/wide.onnx"/,
  );
});

test('a download that is cut short leaves nothing in the cache', async () => {
  state = 'short';
  expect(await predict('hf:me/net')).toMatchObject({
    code: 3,
    err: expect.stringMatching(/came with 34 of its 35 bytes/),
  });
  expect(readdirSync(at(`cache${count}/models--me--net/snapshots/${COMMIT}`))).toEqual([]);
});

test.each([
  ['hf:me/other', /does not exist, or needs a token/],
  ['hf:net', /must be like hf:owner\/name/],
  ['hf:me/net/../x.onnx', /must be like/],
])('%s is refused', async (name, message) => {
  expect((await predict(name)).err).toMatch(message);
});
