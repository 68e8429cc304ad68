import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onnx } from 'onnx-proto';
import ort from 'onnxruntime-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { NODE_FILES } from '../../src/node/files.js';
import { encodeModel, GraphBuilder, loadModel, saveModel, tensor } from '../../src/node.js';
import { run } from '../ops/harness.js';
import { file, node, SAMPLES } from './files.js';

const root = mkdtempSync(join(tmpdir(), 'onnxgrad-'));
const at = (...steps) => join(root, ...steps);
const coded = (code, pattern) => ({ code, message: expect.stringMatching(pattern) });

const b = new GraphBuilder();
const weight = (name, dims) => b.parameter(name, { dims, init: 'normal' });
const model = b.build({
  y: b.matMul(b.matMul(b.input('x', 'float32', [2]), weight('u', [2, 301])), weight('v', [301, 2])),
});

/** Serves the folder. Under /whole/ it ignores ranges, and under /stall/ it never ends its answer. */
const requests = [];
const server = createServer(({ url, headers }, response) => {
  const [, mode, name] = url.split(/[/?]/).map(decodeURIComponent);
  requests.push([name, headers.range]);
  if (!readdirSync(root).includes(name)) return response.writeHead(404).end();
  const bytes = readFileSync(at(name));
  if (mode === 'stall') return response.writeHead(200).write(bytes.subarray(0, 10));
  const [, first, last] = (mode === 'ranges' && headers.range?.match(/(\d+)-(\d+)/)) || [];
  const body = first ? bytes.subarray(Number(first), Number(last) + 1) : bytes;
  response.writeHead(first ? 206 : 200, { 'content-length': body.length }).end(body);
});
const urlOf = (path) => `http://127.0.0.1:${server.address().port}/${path}`;

beforeAll(async () => {
  await saveModel(model, at('one.onnx'));
  await saveModel(model, at('two #.onnx'), { externalData: true });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
});

afterAll(() => {
  server.closeAllConnections();
  server.close();
  rmSync(root, { recursive: true });
});

describe('sources', () => {
  const bytes = encodeModel(model);
  test.each([
    ['a path', () => at('one.onnx')],
    ['a file: URL', () => pathToFileURL(at('one.onnx'))],
    ['a URL', () => urlOf('whole/one.onnx')],
    ['a Buffer that is not aligned', () => Buffer.concat([Buffer.of(0), bytes]).subarray(1)],
    ['an ArrayBuffer', () => bytes.buffer],
    ['a Blob', () => new Blob([bytes])],
    ['a ModelProto', () => onnx.ModelProto.decode(bytes)],
  ])('%s', async (_, source) => {
    expect((await loadModel(source())).parameters).toEqual(model.parameters);
  });

  test('names what is missing, but not the query of a URL', async () => {
    await expect(loadModel(at('none.onnx'))).rejects.toMatchObject(coded('IO_ERROR', /none\.onnx/));
    await expect(loadModel(root)).rejects.toMatchObject(coded('IO_ERROR', /no regular file/));
    await expect(loadModel(urlOf('whole/none.onnx?token=secret'))).rejects.toMatchObject(
      coded('IO_ERROR', /^[^?]*none\.onnx[^?]*404[^?]*$/),
    );
  });

  test('stops on its signal', async () => {
    const controller = new AbortController();
    const loading = loadModel(urlOf('stall/one.onnx'), {
      signal: controller.signal,
      onProgress: () => controller.abort(),
    });
    await expect(loading).rejects.toMatchObject({ code: 'ABORTED' });
  });
});

describe('external data', () => {
  const external = (entries) => {
    const externalData = Object.entries(entries).map(([key, value]) => ({ key, value }));
    return file([node('Add', 'x w', 'y')], {
      initializer: [{ name: 'w', dataType: 1, dims: [2], dataLocation: 1, externalData }],
    });
  };

  test('is found beside the file, by onnxruntime too', async () => {
    expect(readFileSync(at('two #.onnx')).length).toBeLessThan(1000);
    expect(encodeModel(await loadModel(at('two #.onnx')))).toEqual(encodeModel(model));
    const session = await ort.InferenceSession.create(at('two #.onnx'), { intraOpNumThreads: 1 });
    const theirs = await session.run({ x: new ort.Tensor('float32', [1, 2]) });
    const ours = await run(model, { x: tensor([1, 2]) });
    expect([...theirs.y.data]).toEqual(Array.from(ours.y.data, (v) => expect.closeTo(v, 3)));
  });

  test.each([
    ['ranges', 3],
    ['whole', 2],
  ])('is found beside a URL that serves %s', async (mode, count) => {
    const progress = [];
    requests.length = 0;
    const loaded = await loadModel(urlOf(`${mode}/two%20%23.onnx`), { onProgress: (step) => progress.push(step) });
    const total = readFileSync(at('two #.onnx')).length + 2 * 602 * 4;
    expect(loaded.parameters).toEqual(model.parameters);
    expect(requests).toHaveLength(count);
    expect(progress.at(-1)).toEqual({ loaded: total, total });
  });

  test('can be handed in', async () => {
    const [bytes, data] = [readFileSync(at('two #.onnx')), readFileSync(at('two #.onnx.data'))];
    await expect(loadModel(bytes)).rejects.toMatchObject(coded('EXTERNAL_DATA', /externalData: \{ "two #.onnx.data"/));
    for (const source of [data, new Blob([data]), at('two #.onnx.data'), urlOf('ranges/two%20%23.onnx.data')]) {
      expect((await loadModel(bytes, { externalData: { 'two #.onnx.data': source } })).parameters).toEqual(
        model.parameters,
      );
    }
  });

  test('may not be read over and over', async () => {
    const tied = { dataType: 1, dims: [2], dataLocation: 1, externalData: [{ key: 'location', value: 'data' }] };
    const load = (count) => {
      const initializer = Array.from({ length: count }, (_, i) => ({ ...tied, name: `w${i}` }));
      return loadModel(file([node('Add', 'x w1', 'y')], { initializer }), {
        externalData: { data: Float32Array.of(1, 2) },
      });
    };
    expect((await load(2)).parameters.get('w1').toArray()).toEqual([1, 2]);
    await expect(load(65)).rejects.toMatchObject({ code: 'LIMIT_EXCEEDED' });
  });

  describe('in a folder with links', () => {
    beforeAll(() => {
      mkdirSync(at('inner', 'below'), { recursive: true });
      writeFileSync(at('outside'), new Uint8Array(8));
      writeFileSync(at('inner', 'below', 'data'), Float32Array.of(1, 2, 3));
      symlinkSync(at('outside'), at('inner', 'link'));
      symlinkSync(root, at('inner', 'up'));
    });
    const load = (entries) => {
      writeFileSync(at('inner', 'model.onnx'), external(entries));
      return loadModel(at('inner', 'model.onnx'));
    };

    test('reads a range below the folder', async () => {
      expect((await load({ location: './below/data', offset: '4' })).parameters.get('w').toArray()).toEqual([2, 3]);
    });

    test.each([
      [/inside the model's folder/, { location: '../outside' }],
      [/inside the model's folder/, { location: 'below\\..\\..\\outside' }],
      [/inside the model's folder/, { location: at('outside') }],
      [/inside the model's folder/, { location: pathToFileURL(at('outside')).href }],
      [/leads out/, { location: 'link' }],
      [/leads out/, { location: 'up/outside' }],
      [/no regular file/, { location: 'below' }],
      [/cannot find/, { location: 'none' }],
      [/too short/, { location: 'below/data', offset: '8' }],
      [/offset "-4"/, { location: 'below/data', offset: '-4' }],
      [/takes 8 bytes/, { location: 'below/data', length: '12' }],
      [/no location/, {}],
    ])('refuses case %#: %s', async (pattern, entries) => {
      await expect(load(entries)).rejects.toMatchObject(coded('EXTERNAL_DATA', pattern));
    });
  });

  test.each(['../data', 'three.onnx'])('is not written to %s', async (externalData) => {
    mkdirSync(at('empty'), { recursive: true });
    await expect(saveModel(model, at('empty', 'three.onnx'), { externalData })).rejects.toMatchObject({
      name: 'OnnxgradError',
    });
    expect(readdirSync(at('empty'))).toEqual([]);
  });
});

test('a write that fails leaves the old file and nothing else', async () => {
  mkdirSync(at('kept'));
  writeFileSync(at('kept', 'model.onnx'), SAMPLES.old);
  function* chunks() {
    yield Uint8Array.of(1);
    throw new Error('the disk is full');
  }
  const writing = NODE_FILES.write([{ path: at('kept', 'model.onnx'), chunks: chunks() }]);
  await expect(writing).rejects.toMatchObject(coded('IO_ERROR', /disk is full/));
  expect(readdirSync(at('kept'))).toEqual(['model.onnx']);
  expect(new Uint8Array(readFileSync(at('kept', 'model.onnx')))).toEqual(SAMPLES.old);
});
