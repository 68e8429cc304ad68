/** A large graph takes seconds to lay out, which the page should not have to wait for. */
import type { Diagram } from '../src/pictures/diagram.js';
import { toSvg } from '../src/pictures/svg.js';

export type Drawn = { svg: string } | { problem: string };

function draw(diagram: Diagram): Drawn {
  try {
    return { svg: toSvg(diagram) };
  } catch (error) {
    return { problem: (error as Error).message };
  }
}

addEventListener('message', ({ data }: MessageEvent<Diagram>) => postMessage(draw(data)));
