import { byId } from './dom.js';
import { inspectFiles, inspectModel } from './inspect.js';
import { buildNetwork } from './mnist.js';
import { setUpTraining } from './train.js';

function showTab(): void {
  const current = location.hash === '#inspect' ? '#inspect' : '#train';
  for (const link of document.querySelectorAll<HTMLAnchorElement>('nav a')) {
    link.ariaCurrent = String(link.hash === current);
    byId(link.hash.slice(1)).hidden = link.hash !== current;
  }
  scrollTo(0, 0);
}

addEventListener('hashchange', showTab);
// A file may be dropped anywhere on the page.
addEventListener('dragover', (event) => event.preventDefault());
addEventListener('drop', (event) => {
  event.preventDefault();
  if (!event.dataTransfer?.files.length) return;
  location.hash = '#inspect';
  inspectFiles([...event.dataTransfer.files]);
});

showTab();
setUpTraining();
inspectModel('The MNIST network', buildNetwork());
