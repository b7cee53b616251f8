// Emscripten would give the program a made-up environment.
Module.preRun = [() => Object.assign(ENV, process.env)];

// It also writes straight to the descriptors, and loses what a full pipe refuses once Node has made that non-blocking.
if (!ENVIRONMENT_IS_PTHREAD) {
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);
}
