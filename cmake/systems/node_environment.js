// Emscripten would give the program a made-up environment.
Module.preRun = [() => Object.assign(ENV, process.env)];
