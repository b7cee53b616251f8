// A session, as the worker holds it.

import {Scope} from './library.js';
import {readTensor, TENSOR_KIND, typeName, writeTensor} from './values.js';

function describePort(library, port) {
  const name = library.text(library.call('frit_port_name', port));
  const hasDefault = library.call('frit_port_has_default', port) !== 0;
  if (library.call('frit_port_kind', port) !== TENSOR_KIND) return {hasDefault, metadata: {name, isTensor: false}};
  const shape = Array.from({length: library.call('frit_port_rank', port) | 0}, (_, axis) => {
    const extent = Number(library.call('frit_port_extent', port, axis));
    return extent >= 0 ? extent : library.text(library.call('frit_port_dim_name', port, axis));
  });
  const type = typeName(library, library.call('frit_port_dtype', port));
  return {hasDefault, metadata: {name, isTensor: true, type, shape}};
}

export class Model {
  #library;
  #scope;
  #session;

  // `files` has the path and the bytes of each file of external data.
  constructor(library, bytes, files, options) {
    this.#library = library;
    this.#scope = new Scope(library);
    try {
      this.#load(bytes, files, options);
    } catch (error) {
      this.free();
      throw error;
    }
    // An input that has an initializer may be fed, but ONNX Runtime does not list it.
    const inputs = this.#ports('frit_session_input_count', 'frit_session_input').filter(port => !port.hasDefault);
    this.inputs = inputs.map(port => port.metadata);
    this.outputs = this.#ports('frit_session_output_count', 'frit_session_output').map(port => port.metadata);
  }

  // Takes pairs of a name and a tensor, and gives the tensors that `fetches` names.
  run(feeds, fetches) {
    const library = this.#library;
    return Scope.during(library, scope => {
      const options = scope.create('frit_run_options_create', 'frit_run_options_free');
      if (fetches.length < this.outputs.length) {
        for (const name of fetches) library.check('frit_run_options_request_output', options, scope.text(name));
      }
      const names = scope.array(
        Uint32Array,
        feeds.map(([name]) => scope.text(name)),
      );
      const inputs = scope.array(
        Uint32Array,
        feeds.map(([, tensor]) => writeTensor(library, scope, tensor)),
      );
      const count = this.outputs.length;
      const results = scope.array(Uint32Array, new Uint32Array(count));
      library.check('frit_session_run_with', this.#session, options, names, inputs, feeds.length, results, count);
      const values = Array.from(library.view(Uint32Array, results, count), value =>
        scope.own('frit_value_free', value),
      );
      const valueOf = name => values[this.outputs.findIndex(output => output.name === name)];
      return fetches.map(name => readTensor(library, valueOf(name), name));
    });
  }

  free() {
    this.#scope.close();
  }

  #load(bytes, files, {dimensions, fuses}) {
    const library = this.#library,
      scope = this.#scope;
    const keep = data => writeTensor(library, scope, {type: 'uint8', dims: [data.length], data});
    const options = scope.create('frit_options_create', 'frit_options_free');
    library.check('frit_options_set_threads', options, library.threads);
    library.check('frit_options_set_fusion', options, fuses);
    library.check('frit_options_set_borrow_model_bytes', options, true);
    for (const [name, extent] of dimensions) {
      library.check('frit_options_override_dims', options, scope.text(name), false, BigInt(extent));
    }
    for (const [path, data] of files) {
      library.check('frit_options_set_external_file', options, scope.text(path), keep(data));
    }
    const model = library.call('frit_value_data', keep(bytes));
    try {
      this.#session = scope.create('frit_session_load_bytes', 'frit_session_free', model, bytes.length, 0, options);
    } catch (error) {
      // The library's advice is for callers that have folders.
      error.message = error.message.replace(
        'load the model by its path, or name its folder',
        'list it in externalData',
      );
      throw error;
    }
  }

  #ports(count, get) {
    const library = this.#library;
    const length = library.call(count, this.#session);
    return Array.from({length}, (_, index) => describePort(library, library.call(get, this.#session, index)));
  }
}
