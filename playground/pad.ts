import { SIDE } from './mnist.js';

/** MNIST's digits are scaled to fit a box of this side, and then placed by their centre of mass. */
const DIGIT_SIDE = 20;
const PEN_WIDTH = 20;

const contextOf = (canvas: HTMLCanvasElement) =>
  canvas.getContext('2d', { willReadFrequently: true }) as CanvasRenderingContext2D;

function inkOf(context: CanvasRenderingContext2D, side: number): Uint8ClampedArray {
  return context.getImageData(0, 0, side, side).data.filter((_, i) => i % 4 === 3);
}

/** The extent of the ink, and its centre of mass, along one axis. */
function measure(ink: Uint8ClampedArray, placeOf: (index: number) => number): { extent: number; centre: number } {
  let least = Infinity;
  let most = -Infinity;
  let mass = 0;
  let moment = 0;
  ink.forEach((amount, index) => {
    if (amount === 0) return;
    const place = placeOf(index);
    least = Math.min(least, place);
    most = Math.max(most, place);
    mass += amount;
    moment += amount * place;
  });
  return { extent: most - least + 1, centre: moment / mass };
}

/** A square canvas to draw a digit on. */
export class Pad {
  readonly #context: CanvasRenderingContext2D;

  constructor(
    canvas: HTMLCanvasElement,
    private readonly onChange: () => void,
  ) {
    const context = contextOf(canvas);
    this.#context = context;
    Object.assign(context, { strokeStyle: 'white', lineWidth: PEN_WIDTH, lineCap: 'round' });
    let last: [number, number] | undefined;
    const drawTo = ({ offsetX, offsetY }: PointerEvent) => {
      const scale = canvas.width / canvas.clientWidth;
      const next: [number, number] = [offsetX * scale, offsetY * scale];
      context.beginPath();
      context.moveTo(...(last ?? next));
      context.lineTo(...next);
      context.stroke();
      last = next;
      onChange();
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = undefined;
      drawTo(event);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && drawTo(event);
  }

  clear(): void {
    const { width, height } = this.#context.canvas;
    this.#context.clearRect(0, 0, width, height);
    this.onChange();
  }

  /** The drawing as MNIST would have it, or nothing if the pad is empty. */
  pixels(): Uint8ClampedArray | undefined {
    const { canvas } = this.#context;
    const side = canvas.width;
    const ink = inkOf(this.#context, side);
    if (!ink.some(Boolean)) return undefined;
    const across = measure(ink, (index) => index % side);
    const down = measure(ink, (index) => Math.floor(index / side));
    const scale = DIGIT_SIDE / Math.max(across.extent, down.extent);
    const small = contextOf(Object.assign(document.createElement('canvas'), { width: SIDE, height: SIDE }));
    small.imageSmoothingQuality = 'high';
    small.drawImage(
      canvas,
      SIDE / 2 - across.centre * scale,
      SIDE / 2 - down.centre * scale,
      side * scale,
      side * scale,
    );
    return inkOf(small, SIDE);
  }
}
