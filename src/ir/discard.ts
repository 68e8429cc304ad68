let closedPort: MessagePort | undefined;

/**
 * Frees a buffer that nothing will read again, at once. The collector would wait, and meanwhile a model would be in memory
 * twice. What is transferred to a closed port is detached and dropped.
 */
export function discard(buffer: ArrayBufferLike): void {
  if (!closedPort) {
    // A worklet has no channels, and leaves it to the collector.
    closedPort = globalThis.MessageChannel && new MessageChannel().port1;
    closedPort?.close();
  }
  closedPort?.postMessage(null, [buffer as ArrayBuffer]);
}
