import uPlot from 'uplot';

const HEIGHT = 290;
/** The weight of the newest batch in the running mean. */
const SMOOTHING = 0.1;
/** A little above the loss of guessing, which is ln 10. */
const LEAST_TOP = 2.5;
const AXIS: uPlot.Axis = {
  stroke: '#5f6b7c',
  font: '12px system-ui, sans-serif',
  labelFont: '12px system-ui, sans-serif',
  labelSize: 18,
  size: 34,
  grid: { stroke: '#eef1f6', width: 1 },
  ticks: { show: false },
};

/** The loss of each batch, and its running mean, against the images seen. */
export class LossPlot {
  readonly #plot: uPlot;
  #data: [seen: number[], losses: number[], means: number[]] = [[], [], []];
  #images: number;

  constructor(parent: HTMLElement, images: number) {
    this.#images = images;
    const line = { points: { show: false } };
    const options: uPlot.Options = {
      width: parent.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: () => [0, this.#images] },
        y: { range: (_plot, _least, most) => [0, Math.max(most ?? 0, LEAST_TOP)] },
      },
      axes: [
        { ...AXIS, label: 'Images seen', space: 70 },
        { ...AXIS, label: 'Cross-entropy loss', space: 40 },
      ],
      series: [{}, { ...line, stroke: '#a9c4e8' }, { ...line, stroke: '#1f5fae', width: 2.5, fill: '#1f5fae12' }],
    };
    this.#plot = new uPlot(options, this.#data, parent);
    new ResizeObserver(() => this.#plot.setSize({ width: parent.clientWidth, height: HEIGHT })).observe(parent);
  }

  restart(images: number): void {
    this.#images = images;
    this.#data = [[], [], []];
    this.draw();
  }

  /** Gives the running mean. */
  add(images: number, loss: number): number {
    const [seen, losses, means] = this.#data;
    const mean = (1 - SMOOTHING) * (means.at(-1) ?? loss) + SMOOTHING * loss;
    seen.push(images);
    losses.push(loss);
    means.push(mean);
    return mean;
  }

  draw(): void {
    this.#plot.setData(this.#data);
  }
}
