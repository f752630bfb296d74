// Runs inside Emscripten's script, where this `Worker` hides the global one.

var Worker = globalThis.Worker;
if (ENVIRONMENT_IS_NODE) {
  // Node has none of its own. The script has just put it there.
  delete globalThis.Worker;
  // Some of the process's flags, such as --input-type, would keep a worker from starting.
  Worker = class extends worker_threads.Worker {
    constructor(url, options) {
      super(url, { ...options, execArgv: [] });
    }
  };
}
