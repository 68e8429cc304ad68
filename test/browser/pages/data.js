import { readArrays, readImages, readTable, Tokenizer } from 'onnxgrad/data';

globalThis.readAll = async (base) => {
  const rowsOf = async (name) => (await readTable(`${base}/${name}`)).toArray();
  const pixelsOf = async (name, width, height) => [
    ...(await readImages([`${base}/${name}`], { width, height, scale: 1, channelsLast: true })).data,
  ];
  const tokenizer = await Tokenizer.load(base);
  return {
    csv: await rowsOf('rows.csv.gz'),
    parquet: await rowsOf('rows.parquet'),
    npz: (await readArrays(`${base}/arrays.npz`)).x.toArray(),
    turned: await pixelsOf('turned.png', 1, 2),
    clear: await pixelsOf('clear.png', 1, 1),
    chat: tokenizer.encodeChat([{ role: 'user', content: 'sky' }]).ids,
  };
};
