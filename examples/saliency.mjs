// A saliency map: how much each pixel moves a classifier's top score. Run it with `node examples/saliency.mjs`.
// The classifier here looks for a cross or a box. For your own, use `await loadModel('classifier.onnx')`.
import { differentiate, Executor, GraphBuilder, Tensor, tensor } from 'onnxgrad';

const PICTURE = ['..........', '..#.......', '.###......', '..#.......', '.......#..', '....##....', '..........'];
const SHAPES = { cross: '.#.###.#.', box: '####.####' };
const SHADES = ' .:*#';
const [height, width] = [PICTURE.length, PICTURE[0].length];
const pixelsOf = (text, ink, blank) => Array.from(text, (letter) => (letter === '#' ? ink : blank));

const b = new GraphBuilder();
const filters = new Tensor('float32', pixelsOf(Object.values(SHAPES).join(''), 3, -1), [2, 1, 3, 3]);
const matches = b.conv(b.input('image', 'float32', [1, 1, height, width]), b.parameter('filters', filters));
const classifier = b.build({ scores: b.reduceLogSumExp(matches, [2, 3], { keepdims: false }) });

const executor = await Executor.create(differentiate(classifier, { of: ['scores'], wrt: ['image'] }));
const image = new Tensor('float32', pixelsOf(PICTURE.join(''), 1, 0), [1, 1, height, width]);
const { scores } = await executor.run({ image, 'scores.grad': tensor([[0, 0]]) }, { outputs: ['scores'] });
const best = scores.data.indexOf(Math.max(...scores.data));

// A seed of 1 at one class, and 0 at the others, gives the gradient of that class's score.
const seed = tensor([Array.from(scores.data, (_, index) => Number(index === best))]);
const results = await executor.run({ image, 'scores.grad': seed });
executor.dispose();

const saliency = results['image.grad'].data.map(Math.abs);
const greatest = Math.max(...saliency);
const shades = Array.from(saliency, (x) => SHADES[Math.round((x / greatest) * (SHADES.length - 1))]).join('');
console.log(`It sees a ${Object.keys(SHAPES)[best]}. The picture, and what it looked at:`);
for (const [row, line] of PICTURE.entries()) console.log(`${line}  |${shades.slice(row * width, (row + 1) * width)}|`);
