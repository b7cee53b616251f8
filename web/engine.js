// The page's end of the one worker that holds every session.

import {settleSettings} from './env.js';
import {startWorker} from './host.js';

export class Engine {
  static #current;

  #worker;
  #setBusy;
  #pending = new Map();
  #nextId = 0;
  #failure;

  // Starts one if there is none, or if the last has failed.
  static get() {
    if (Engine.#current === undefined || Engine.#current.#failure) Engine.#current = new Engine(settleSettings());
    return Engine.#current;
  }

  constructor(settings) {
    const started = startWorker(
      reply => this.#receive(reply),
      reason => this.#fail(`Frit's worker failed: ${reason}`),
    );
    this.#worker = started.worker;
    this.#setBusy = started.setBusy;
    this.call('start', settings).catch(() => {}); // The calls that follow it report its failure.
  }

  // Calls one of worker.js's methods. `bytes` lists arrays in the argument that the worker may take over.
  call(method, argument, bytes = []) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw new Error(this.#failure);
      const id = this.#nextId++;
      this.#worker.postMessage(
        {id, method, argument},
        bytes.map(array => array.buffer),
      );
      this.#pending.set(id, {resolve, reject});
      this.#setBusy(true);
    });
  }

  #receive({id, result, error}) {
    if (this.#failure) return;
    if (error?.isFatal) return this.#fail(error.message);
    const {resolve, reject} = this.#pending.get(id);
    this.#pending.delete(id);
    this.#setBusy(this.#pending.size > 0);
    if (error) reject(Object.assign(new Error(error.message), {code: error.code}));
    else resolve(result);
  }

  #fail(message) {
    this.#failure ??= message;
    this.#worker.terminate();
    for (const {reject} of this.#pending.values()) reject(new Error(this.#failure));
    this.#pending.clear();
  }
}
