/** Unlike `node:timers/promises`, this follows a test's clock. */
export const pause = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

const retryMsMax = 200;

/**
 * Runs `task` with pauses in between, until the result is called. It keeps no process alive. A failure is retried
 * soon, and a run of them is reported once.
 */
export function repeat(what: string, pauseMs: number, task: () => Promise<unknown>): () => void {
  let isStopped = false;
  let failures = 0;
  const run = async () => {
    try {
      await task();
      failures = 0;
    } catch (error) {
      if (++failures === 2 && !isStopped) process.emitWarning(`The catalog cannot ${what}, and keeps trying: ${error}`);
    }
    if (!isStopped) timer = setTimeout(run, Math.min(pauseMs, failures * retryMsMax || pauseMs)).unref();
  };
  let timer = setTimeout(run, pauseMs).unref();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
