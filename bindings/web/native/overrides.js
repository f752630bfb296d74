// Replaces functions of Emscripten's library.

addToLibrary({
  // The engine's pool has a thread for each core that it sees, and each needs a worker that is loaded already.
  emscripten_num_logical_cores__proxy: 'sync',
  emscripten_num_logical_cores: () => Module['threads'],

  // Only the thread that calls the engine has the setting. The others learn of the limit when growing fails.
  $getHeapMax: () => Module['maxMemory'] ?? 2 ** 32 - 2 ** 16,
});

// There are no files. Left to itself, Emscripten would have these calls succeed and do nothing.
for (const call of ['openat', 'stat64', 'lstat64', 'newfstatat', 'mkdirat', 'readlinkat', 'getcwd', 'unlinkat']) {
  addToLibrary({ [`__syscall_${call}`]: `() => ${-cDefs.ENOSYS}`, [`__syscall_${call}__deps`]: [] });
}
