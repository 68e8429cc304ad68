const worker = new Worker(`plain.js${location.search}`, { type: 'module' });
globalThis.outcome = new Promise((resolve, reject) => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = reject;
});
