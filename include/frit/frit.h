/* Frit's C interface.
 *
 * A function that can fail returns a status: NULL on success, else an error that the caller frees. It writes its
 * results only on success. Accessors cannot fail; they take live handles, and what they return lasts as long as the
 * handle does. Every `free` function accepts NULL. Text is UTF-8.
 *
 * Sessions never change, nor do values unless the caller has their elements written, so threads may share them.
 *
 * A device is "cpu", "cuda" or "cuda:N". */
#ifndef FRIT_FRIT_H
#define FRIT_FRIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct frit_status frit_status;
typedef struct frit_value frit_value;
typedef struct frit_options frit_options;
typedef struct frit_run_options frit_run_options;
typedef struct frit_session frit_session;
typedef struct frit_port frit_port;
typedef struct frit_generator frit_generator;
typedef struct frit_generation frit_generation;
struct DLManagedTensorVersioned;

/* NOLINTBEGIN(performance-enum-size): C has no narrower enumerations. */

typedef enum frit_code {
  FRIT_OK = 0,
  FRIT_INVALID = 1,     /* The model, an input or an option is wrong. */
  FRIT_UNSUPPORTED = 2, /* The request is valid, but Frit cannot serve it. */
  FRIT_NOT_FOUND = 3,   /* A file is missing. */
  FRIT_OUT_OF_MEMORY = 4,
  FRIT_FAILED = 5, /* The system or a device failed. Treat codes that later releases add like this one. */
  FRIT_STOPPED = 6 /* The caller asked the run to stop. */
} frit_code;

/* The values are ONNX's. An element narrower than a byte takes a whole byte; int4 and int2 are sign-extended. */
typedef enum frit_dtype {
  FRIT_UNDEFINED = 0,
  FRIT_FLOAT32 = 1,
  FRIT_UINT8 = 2,
  FRIT_INT8 = 3,
  FRIT_UINT16 = 4,
  FRIT_INT16 = 5,
  FRIT_INT32 = 6,
  FRIT_INT64 = 7,
  FRIT_STRING = 8,
  FRIT_BOOL = 9,
  FRIT_FLOAT16 = 10,
  FRIT_FLOAT64 = 11,
  FRIT_UINT32 = 12,
  FRIT_UINT64 = 13,
  FRIT_COMPLEX64 = 14,
  FRIT_COMPLEX128 = 15,
  FRIT_BFLOAT16 = 16,
  FRIT_FLOAT8E4M3FN = 17,
  FRIT_FLOAT8E4M3FNUZ = 18,
  FRIT_FLOAT8E5M2 = 19,
  FRIT_FLOAT8E5M2FNUZ = 20,
  FRIT_UINT4 = 21,
  FRIT_INT4 = 22,
  FRIT_FLOAT4E2M1 = 23,
  FRIT_FLOAT8E8M0 = 24,
  FRIT_UINT2 = 25,
  FRIT_INT2 = 26
} frit_dtype;

/* An optional value is its contents, or none. */
typedef enum frit_kind { FRIT_NONE = 0, FRIT_TENSOR = 1, FRIT_SEQUENCE = 2, FRIT_MAP = 3 } frit_kind;

typedef enum frit_field {
  FRIT_PRODUCER_NAME = 0,
  FRIT_PRODUCER_VERSION = 1,
  FRIT_GRAPH_NAME = 2,
  FRIT_DOMAIN = 3,
  FRIT_DESCRIPTION = 4,
  FRIT_GRAPH_DESCRIPTION = 5
} frit_field;

/* Why a generated sequence ended. */
typedef enum frit_finish {
  FRIT_FINISH_END_TOKEN = 0,
  FRIT_FINISH_LENGTH = 1,
  FRIT_FINISH_TIME = 2,    /* The setting max_time. */
  FRIT_FINISH_CALLBACK = 3 /* The token callback returned zero. */
} frit_finish;

/* NOLINTEND(performance-enum-size) */

/* "major.minor.patch" */
const char* frit_version(void);
/* "float32" */
const char* frit_dtype_name(frit_dtype dtype);
/* The bytes that one element takes in memory; zero for strings. */
size_t frit_dtype_size(frit_dtype dtype);
/* Frees text that a function returned through a `char**`. */
void frit_text_free(char* text);

/* ---- Status ---- */

frit_code frit_status_code(const frit_status* status);
const char* frit_status_message(const frit_status* status);
void frit_status_free(frit_status* status);

/* ---- Values ---- */

/* A dense row-major tensor over the caller's memory, which must outlive the value and be aligned to the element
 * type. The caller may change the elements between runs. `bytes` must be the tensor's size. */
frit_status* frit_value_borrow(frit_dtype dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                               frit_value** value);
/* The same, with a copy of the elements. */
frit_status* frit_value_copy(frit_dtype dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                             frit_value** value);
/* Borrows memory on a device. */
frit_status* frit_value_borrow_on(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank,
                                  const void* data, size_t bytes, frit_value** value);
/* Borrows memory that has an owner. After a success, `release`, unless NULL, is called with `owner` when the last
 * holder of the elements goes, on that holder's thread. */
frit_status* frit_value_wrap(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                             size_t bytes, int read_only, void* owner, void (*release)(void* owner),
                             frit_value** value);
/* A tensor of uninitialised numbers. */
frit_status* frit_value_allocate(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank,
                                 frit_value** value);
/* Overwrites a tensor that is not read-only with one of the same type and shape, on any device. It returns when the
 * copy is complete, but does not wait for other work on either tensor. */
frit_status* frit_value_assign(const frit_value* target, const frit_value* source);
/* Borrows a dense row-major DLPack tensor, which stays read-only if it is flagged so. After a success, Frit calls its
 * deleter when the last holder goes. */
frit_status* frit_value_from_dlpack(struct DLManagedTensorVersioned* tensor, frit_value** value);
/* The same, but a tensor on the host that is strided or misaligned is copied, and its deleter called at once. */
frit_status* frit_value_from_strided_dlpack(struct DLManagedTensorVersioned* tensor, frit_value** value);
/* Shares the elements until the caller calls the result's deleter. It is flagged read-only if the value is read-only,
 * or comes from frit_value_borrow or frit_value_borrow_on, whose memory may be constant. */
frit_status* frit_value_to_dlpack(const frit_value* value, struct DLManagedTensorVersioned** tensor);
/* Copies `count` strings. `lengths` may be NULL if each ends at its first zero byte. */
frit_status* frit_value_strings(const int64_t* shape, size_t rank, const char* const* strings, const size_t* lengths,
                                size_t count, frit_value** value);
/* Sequences and maps share their parts' elements, which are on the host; the parts' handles may be freed at once. */
frit_status* frit_value_sequence(const frit_value* const* items, size_t count, frit_value** value);
/* `keys` and `values` are vectors of one length. */
frit_status* frit_value_map(const frit_value* keys, const frit_value* values, frit_value** value);
frit_status* frit_value_none(frit_value** value);
/* Converts a tensor of numbers or booleans, as the Cast operator does. */
frit_status* frit_value_convert(const frit_value* source, frit_dtype dtype, frit_value** value);
void frit_value_free(frit_value* value);

/* Reads a NumPy .npy file or an ONNX .pb file. A .pb file does not say whether it holds a tensor, a sequence, a map
 * or an optional, so `port` does; NULL means a tensor. `name`, unless NULL, receives the name stored in the file. */
frit_status* frit_value_load(const char* path, const frit_port* port, frit_value** value, char** name);
/* The path's extension, .npy or .pb, chooses the format. FRIT_UNSUPPORTED if that format cannot hold the value. */
frit_status* frit_value_save(const frit_value* value, const char* path);

frit_kind frit_value_kind(const frit_value* value);
/* The items of a sequence, the entries of a map, or the elements of a tensor. */
size_t frit_value_count(const frit_value* value);
/* Anything but a tensor has no type, rank 0 and no data. */
frit_dtype frit_value_dtype(const frit_value* value);
size_t frit_value_rank(const frit_value* value);
const int64_t* frit_value_shape(const frit_value* value);
/* "cpu", or a name such as "cuda:0". */
const char* frit_value_device(const frit_value* value);
/* An address on that device; NULL for strings. */
const void* frit_value_data(const frit_value* value);
/* Zero if this handle alone holds the tensor's elements, which its owner may then overwrite. An output may share
 * them with a weight or another output. */
int frit_value_is_shared(const frit_value* value);
/* Whether Frit refuses to write to the tensor: its owner declared it read-only, or it is an output or an operator's
 * input that shares its elements with something else, such as a weight. */
int frit_value_is_read_only(const frit_value* value);
/* NULL unless `index` is that of a string. `length` may be NULL. */
const char* frit_value_string(const frit_value* value, size_t index, size_t* length);
/* These give new handles that share the elements. */
frit_status* frit_value_item(const frit_value* sequence, size_t index, frit_value** item);
frit_status* frit_value_entries(const frit_value* map, frit_value** keys, frit_value** values);

/* ---- Streams, which are cudaStream_t. On "cpu" these do nothing. ---- */

/* Makes later work in `consumer` wait for the work that is in `producer` now. The host does not wait. */
frit_status* frit_stream_order(const char* device, void* producer, void* consumer);
/* Waits for the work that is in `stream`. */
frit_status* frit_stream_synchronize(const char* device, void* stream);

/* ---- Providers ---- */

/* Loads an execution provider that was made as a plugin for ONNX Runtime. This runs the library's code, and it stays
 * loaded. Its devices then go by `name`, and by the names of the providers in it. */
frit_status* frit_plugin_register(const char* name, const char* path);
/* Forgets the name. Options and sessions that have the plugin keep working. */
frit_status* frit_plugin_unregister(const char* name);
/* Lists the providers that are built in, registered or installed as JSON, and loads none. With a name, as for
 * frit_options_add_provider, it loads that one, and gives its devices or the reason why it has none. */
frit_status* frit_providers_describe(const char* name, char** json);

/* ---- Options ---- */

/* Wherever options are taken, NULL gives the defaults. A session keeps no reference to them. */
frit_status* frit_options_create(frit_options** options);
void frit_options_free(frit_options* options);
/* A device or a plugin, in order of priority. The CPU takes what the others cannot. Fails if the provider cannot load.
 * A plugin goes by its library's path, by a name that is registered, or by the name that it is installed under. ":N"
 * after any of those chooses among its devices. */
frit_status* frit_options_add_provider(frit_options* options, const char* name);
/* The same, with `count` options for the provider. A plugin reads them as each model loads. */
frit_status* frit_options_add_provider_with(frit_options* options, const char* name, const char* const* keys,
                                            const char* const* values, size_t count);
/* If strict, a model does not load when the CPU would have to compute what another provider cannot. */
frit_status* frit_options_set_strict(frit_options* options, int strict);
/* The most bytes that weights, arenas and live results may take, on the host and on devices. Zero is no limit. */
frit_status* frit_options_set_memory_limit(frit_options* options, size_t host_bytes, size_t device_bytes);
/* The most bytes that a generator's KV cache may take. Requests wait for room in it, and one that can never fit fails
 * with FRIT_OUT_OF_MEMORY. Zero takes what memory allows. */
frit_status* frit_options_set_kv_cache_limit(frit_options* options, size_t bytes);
/* Lets Frit skip the padding of a batch even where its rows reach an output, which gets zeros there. */
frit_status* frit_options_set_skip_padding(frit_options* options, int enabled);
/* Lets a GPU try kernels that cuDNN must compile, for convolutions and attention whose shapes recur. The run that tunes
 * them can take a second longer for each, and the last bits of later results may change. The CPU ignores it. */
frit_status* frit_options_set_max_autotune(frit_options* options, int enabled);
/* Runs on the CPU read and write denormal numbers as zero, which some processors take many times longer over. */
frit_status* frit_options_set_flush_denormals(frit_options* options, int enabled);
/* Keeps the CPU's packed weights in this folder, which is made if need be, and maps them from there: later loads are
 * faster, and processes share the memory. Stale, damaged or unwritable files are no error. NULL or "" keeps none. */
frit_status* frit_options_set_weight_cache(frit_options* options, const char* folder);
/* Promises that the bytes given to frit_session_load_bytes stay as they are until the session is freed. It may need
 * them to compile the model again, and otherwise keeps a copy. */
frit_status* frit_options_set_borrow_model_bytes(frit_options* options, int enabled);
/* Zero, the default, takes every processor that the process may use. */
frit_status* frit_options_set_threads(frit_options* options, int threads);
/* Seeds the random operators that have no seed of their own. Each run draws anew, but sessions with one seed draw the
 * same numbers, as long as their runs do not overlap. */
frit_status* frit_options_set_seed(frit_options* options, uint64_t seed);
/* The storage type for a float32 model: FRIT_FLOAT32 (the default), FRIT_FLOAT16 or FRIT_BFLOAT16. */
frit_status* frit_options_set_precision(frit_options* options, frit_dtype precision);
/* Lets a GPU round the float32 factors of GEMMs, convolutions and attention to TF32, which has 10 bits of mantissa.
 * Sums and stored values stay float32. The CPU ignores it. */
frit_status* frit_options_set_tf32(frit_options* options, int enabled);
/* Keeps an operator, such as "Softmax", or the node of this name in float32, whatever the precision. */
frit_status* frit_options_keep_float32(frit_options* options, const char* name);
/* Fixes a named input dimension. */
frit_status* frit_options_set_dim(frit_options* options, const char* name, int64_t extent);
/* Fixes the input dimensions that have this name, or else this denotation, such as "DATA_BATCH", if there are any. */
frit_status* frit_options_override_dims(frit_options* options, const char* key, int is_denotation, int64_t extent);
/* Replaces an initializer of the main graph with a tensor on the host, of its type and shape. The file's data for it is
 * not read. Unless `required`, a model that has none of that name loads as it is. The elements are not copied: they
 * must stay as they are while the options, or a session loaded with them, exist. */
frit_status* frit_options_set_initializer(frit_options* options, const char* name, const frit_value* value,
                                          int required);
/* Takes the external data at `location` from the bytes of a tensor on the host, on the same terms. */
frit_status* frit_options_set_external_file(frit_options* options, const char* location, const frit_value* bytes);
/* Times every node of every run, until frit_session_end_profiling or frit_session_free writes them in ONNX Runtime's
 * format, to a file named `prefix`, the time, and ".json". NULL, the default, times nothing. */
frit_status* frit_options_set_profiling(frit_options* options, const char* prefix);
/* Fusion is on by default. */
frit_status* frit_options_set_fusion(frit_options* options, int enabled);
frit_status* frit_options_disable_pass(frit_options* options, const char* name);
/* The passes that can be disabled, in the order in which they run; NULL past the last. */
const char* frit_pass_name(size_t index);

/* ---- Custom operators ---- */

/* One run of one node. It, and the values that it lends, last until the operator's function returns. */
typedef struct frit_call frit_call;
/* Sets every output of the call, on the CPU. Concurrent runs call it concurrently. */
typedef frit_status* (*frit_operator)(void* user_data, frit_call* call);

/* What is known of a result before it is computed. A known shape lets the nodes after it be fused. */
typedef struct frit_result {
  frit_dtype dtype; /* FRIT_UNDEFINED takes that of `like_input`. */
  int like_input;   /* The input whose shape the result has; -1 if the operator decides. */
} frit_result;

/* Adds an operator that Frit does not have. After a success, `release`, unless NULL, is called once the options and
 * every session loaded with them are freed. */
frit_status* frit_options_add_operator(frit_options* options, const char* domain, const char* name,
                                       const frit_result* results, size_t result_count, frit_operator run,
                                       void* user_data, void (*release)(void* user_data));
/* An error for an operator's function, or another callback, to return. */
frit_status* frit_status_create(frit_code code, const char* message);

size_t frit_call_input_count(const frit_call* call);
size_t frit_call_output_count(const frit_call* call);
/* NULL if the node leaves it out. */
const frit_value* frit_call_input(const frit_call* call, size_t index);
/* A number or a string is a scalar of int64, float32 or string, and a list is a vector. NULL if the node has none. */
const frit_value* frit_call_attribute(const frit_call* call, const char* name);
/* Gives the uninitialised elements of an output, to be written before the function returns. Not for strings. */
frit_status* frit_call_allocate(frit_call* call, size_t index, const int64_t* shape, size_t rank, void** data);
/* Shares the tensor's elements, or copies them if they are borrowed. */
frit_status* frit_call_set_output(frit_call* call, size_t index, const frit_value* value);
/* Calls `task` with each index below `count`, on the session's threads, and returns when all are done. */
void frit_call_parallel_for(const frit_call* call, size_t count, void (*task)(void* user, size_t index), void* user);

/* ---- Custom operators with a kernel for each node ---- */

typedef struct frit_node frit_node;
/* `release`, unless NULL, is called with `user_data` when the session is freed. */
typedef struct frit_kernel {
  frit_operator run;
  void* user_data;
  void (*release)(void* user_data);
} frit_kernel;

/* Checks a node and describes its outputs. It is called several times, as more becomes known of the inputs, and the
 * node lasts until it returns. */
typedef frit_status* (*frit_infer)(void* user_data, frit_node* node);
/* Makes the kernel of a node, which lasts as long as that kernel. It is called as the model is compiled. */
typedef frit_status* (*frit_compile)(void* user_data, const frit_node* node, frit_kernel* kernel);

/* Like frit_options_add_operator, but nodes may have any number of outputs, and the operator takes the place of any
 * other of its name. */
frit_status* frit_options_add_operator_factory(frit_options* options, const char* domain, const char* name,
                                               frit_infer infer, frit_compile compile, void* user_data,
                                               void (*release)(void* user_data));
/* Adds the CPU operators of a custom-operator library for ONNX Runtime, on the same terms. This runs the library's
 * code, and it stays loaded. `path` is as for dlopen. */
frit_status* frit_options_add_operator_library(frit_options* options, const char* path);

const char* frit_node_name(const frit_node* node);
/* The version of the operator's domain that the model imports. */
int frit_node_version(const frit_node* node);
size_t frit_node_input_count(const frit_node* node);
size_t frit_node_output_count(const frit_node* node);
/* NULL if the node leaves it out. Until it is described, an output has only the element type that the file declares
 * for it, if any. */
const frit_port* frit_node_input(const frit_node* node, size_t index);
const frit_port* frit_node_output(const frit_node* node, size_t index);
/* As frit_call_attribute. `is_tensor`, unless NULL, receives whether the file gives it as a tensor. */
const frit_value* frit_node_attribute(const frit_node* node, const char* name, int* is_tensor);
/* Gives a new handle: the input if it is a constant, and otherwise none. */
frit_status* frit_node_constant(const frit_node* node, size_t index, frit_value** value);
/* `rank` is -1 if unknown, as is an extent that varies. That may be named, in `dim_names` unless it is NULL, after an
 * input's dimension that it equals. A run fails if an output is not as described. */
frit_status* frit_node_describe_output(frit_node* node, size_t index, frit_dtype dtype, int rank, const int64_t* shape,
                                       const char* const* dim_names);

/* ---- Options for a run ---- */

frit_status* frit_run_options_create(frit_run_options** options);
void frit_run_options_free(frit_run_options* options);
/* The run fails with FRIT_STOPPED once `should_stop` returns nonzero. It is called on the run's thread before each
 * node, inside loops too. The session works afterwards. */
frit_status* frit_run_options_set_stop(frit_run_options* options, int (*should_stop)(void* user), void* user);
/* Stops the run in the same way once it has taken this long. */
frit_status* frit_run_options_set_timeout(frit_run_options* options, double seconds);
/* Once this is called, the run computes only the outputs that are requested or have a device or a buffer, and gives
 * none for the others. It still needs every input. */
frit_status* frit_run_options_request_output(frit_run_options* options, const char* output);
/* Leaves the output on a device. By default each is on the host. */
frit_status* frit_run_options_set_output_device(frit_run_options* options, const char* output, const char* device);
/* Writes the output into a tensor of its type and shape that is not read-only, on any device. */
frit_status* frit_run_options_set_output_buffer(frit_run_options* options, const char* output,
                                                const frit_value* buffer);
/* The run's work follows what is in `stream`, a cudaStream_t. If `asynchronous`, the call may return before that work
 * is done, and `stream` waits for it; tensors on the device must then stay valid until it has. */
frit_status* frit_run_options_set_stream(frit_run_options* options, void* stream, int asynchronous);

/* ---- Sessions ---- */

frit_status* frit_session_load(const char* path, const frit_options* options, frit_session** session);
/* By default `bytes` is read only during the call. External data is looked up in `folder`, and refused if that is NULL.
 */
frit_status* frit_session_load_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                     frit_session** session);
void frit_session_free(frit_session* session);

/* Runs the model on `count` named inputs, which are read only during the call. `outputs` receives every output, in
 * the model's order; `output_count` must be their number. The outputs may outlive the inputs and the session. */
frit_status* frit_session_run(const frit_session* session, const char* const* names, const frit_value* const* inputs,
                              size_t count, frit_value** outputs, size_t output_count);
/* The same, with options, which may be NULL. */
frit_status* frit_session_run_with(const frit_session* session, const frit_run_options* options,
                                   const char* const* names, const frit_value* const* inputs, size_t count,
                                   frit_value** outputs, size_t output_count);
/* Waits for the asynchronous runs that have returned, and reports an error that a device found in them. */
frit_status* frit_session_synchronize(const frit_session* session);

/* Writes the profile and gives its path, or empty text if the session is not profiling. Later runs are not timed. */
frit_status* frit_session_end_profiling(const frit_session* session, char** path);
/* When the profile's clock started, in nanoseconds since 1970; zero without a profile. */
uint64_t frit_session_profiling_start(const frit_session* session);

/* The bytes that count against the memory limits at present. */
size_t frit_session_host_bytes(const frit_session* session);
size_t frit_session_device_bytes(const frit_session* session);
/* Synchronizes, then releases the arenas and plans that no run is using. Later runs make them anew. */
frit_status* frit_session_trim(const frit_session* session);

size_t frit_session_input_count(const frit_session* session);
size_t frit_session_output_count(const frit_session* session);
/* NULL past the last. */
const frit_port* frit_session_input(const frit_session* session, size_t index);
const frit_port* frit_session_output(const frit_session* session, size_t index);

const char* frit_port_name(const frit_port* port);
/* "float32[batch, 3]", for people to read. */
const char* frit_port_type(const frit_port* port);
frit_kind frit_port_kind(const frit_port* port);
/* For a sequence or a map, the type of the values in it. */
frit_dtype frit_port_dtype(const frit_port* port);
/* Whether the value may be none. */
int frit_port_is_optional(const frit_port* port);
/* Whether the input may be left out. */
int frit_port_has_default(const frit_port* port);
/* What the file declares for the contents of an optional, else the items of a sequence or the values of a map. NULL if
 * it declares none. */
const frit_port* frit_port_contents(const frit_port* port);
/* The type of a map's keys. */
frit_dtype frit_port_key_dtype(const frit_port* port);
/* The meaning that the file gives to the type, such as "IMAGE"; usually empty. */
const char* frit_port_denotation(const frit_port* port);
/* -1 if unknown. */
int frit_port_rank(const frit_port* port);
/* -1 unless fixed. */
int64_t frit_port_extent(const frit_port* port, size_t axis);
/* The symbol or the expression for an extent that varies; empty if it is fixed or has no name. */
const char* frit_port_dim_name(const frit_port* port, size_t axis);

const char* frit_session_field(const frit_session* session, frit_field field);
int64_t frit_session_model_version(const frit_session* session);
/* The keys of the model's metadata, sorted; NULL past the last. */
const char* frit_session_property_key(const frit_session* session, size_t index);
/* NULL if there is no such key. */
const char* frit_session_property(const frit_session* session, const char* key);

/* ---- Saving ---- */

/* Simplifies and fuses the model at `path`, and saves it at `output` as standard ONNX, with each fused operator as a
 * local function. Past 2 GB the weights go into a second file, `output` followed by ".data". The result is for any
 * provider, and appears whole or not at all. Fails rather than replace a file that the model was read from. */
frit_status* frit_optimize(const char* path, const frit_options* options, const char* output);
/* The same for a model in memory, which is given as to frit_session_load_bytes. */
frit_status* frit_optimize_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                 const char* output);

/* Has the plugins among the providers compile their parts of the model, and saves it with an EPContext node in place of
 * each. The result loads without compiling, and only with those plugins. Otherwise as frit_optimize. */
frit_status* frit_precompile(const char* path, const frit_options* options, const char* output);
frit_status* frit_precompile_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                   const char* output);

/* The inputs of one run. */
typedef struct frit_sample {
  const char* const* names;
  const frit_value* const* values;
  size_t count;
} frit_sample;
/* Hears that `done` of a stage's `total` steps are finished. Returns zero to stop the work. */
typedef int (*frit_progress_callback)(void* user, const char* stage, size_t done, size_t total);

/* Quantises the model at `path` and saves it as frit_optimize does. `settings` is a JSON object, and `report` receives
 * one, for frit_text_free; docs/quantization.md has their members. The samples run on the CPU, to calibrate and to
 * measure the error. FRIT_INVALID if a tolerance cannot be met. `settings`, `on_progress` and `report` may be NULL. */
frit_status* frit_quantize(const char* path, const frit_options* options, const char* settings,
                           const frit_sample* samples, size_t sample_count, frit_progress_callback on_progress,
                           void* user, const char* output, char** report);

/* ---- Text generation ---- */

/* `path` is a decoder's file or a model's folder. An encoder, a decoder for the first step and
 * generation_config.json are found beside the decoder. Threads may share a generator. */
frit_status* frit_generator_load(const char* path, const frit_options* options, frit_generator** generator);
void frit_generator_free(frit_generator* generator);

/* Gets each sequence's newest token after every step, or -1 for one that has none. A beam search may still revise its
 * tokens. Returns nonzero to go on, or zero to end the run with the results so far. */
typedef int (*frit_token_callback)(void* user, const int64_t* tokens, size_t count);

/* Inputs go by Hugging Face's names: input_ids with an optional attention_mask, or what the encoder takes with optional
 * decoder_input_ids. `settings` is a JSON object in the terms of generation_config.json, which it overrides.
 * `sequences` receives a sequence of int64 vectors, each the decoder's prompt without padding and then the new tokens.
 * `scores` receives a float32 vector, which is empty unless the search has beams. `settings`, `callback` and `scores`
 * may be NULL. */
frit_status* frit_generator_run(const frit_generator* generator, const char* const* names,
                                const frit_value* const* inputs, size_t count, const char* settings,
                                frit_token_callback callback, void* user, frit_value** sequences, frit_value** scores);

/* Sees the model's logits for what follows `tokens`, before any setting applies, and may change them. In each step it
 * is called for every sequence or beam that goes on; `prompt` is the row of the inputs which that started from. An
 * error fails the run. */
typedef frit_status* (*frit_logits_callback)(void* user, size_t prompt, const int64_t* tokens, size_t length,
                                             float* logits, size_t vocabulary);

/* As frit_generator_run. Of the run's options only the stop and the timeout may be set, which also end a run that waits
 * for its turn. Both callbacks get `user`, on the calling thread. `options`, `settings` and either callback may be
 * NULL. */
frit_status* frit_generator_run_with(const frit_generator* generator, const frit_run_options* options,
                                     const char* const* names, const frit_value* const* inputs, size_t count,
                                     const char* settings, frit_token_callback on_tokens,
                                     frit_logits_callback edit_logits, void* user, frit_generation** generation);
void frit_generation_free(frit_generation* generation);
/* The number of sequences, which `index` must be below. */
size_t frit_generation_count(const frit_generation* generation);
/* The decoder's prompt without padding, and then the new tokens. */
const int64_t* frit_generation_tokens(const frit_generation* generation, size_t index, size_t* length);
frit_finish frit_generation_finish(const frit_generation* generation, size_t index);
/* One for each sequence. NULL unless the search has beams. */
const float* frit_generation_scores(const frit_generation* generation);
/* How many of the prompts' tokens the KV cache held already. */
size_t frit_generation_reused_tokens(const frit_generation* generation);

/* ---- Inspection. Later releases may add members to the JSON objects. ---- */

/* A generator's defaults for the end tokens, the lengths and the kind of search, by the settings' names, as JSON. It
 * also has "has_encoder", the size of the "vocabulary", and the most "positions" that a sequence can take in the model
 * and its KV cache. What is unknown is null. */
frit_status* frit_generator_describe(const frit_generator* generator, char** json);
/* What was fused and refused, where nodes run, and the memory taken, as JSON. */
frit_status* frit_session_explain(const frit_session* session, char** json);
/* The graph that runs, in Graphviz's DOT language. */
frit_status* frit_session_draw(const frit_session* session, char** dot);
/* Runs once, timing each node, and gives a Chrome trace. Its member "nodes" has the shapes, time and rate of each. */
frit_status* frit_session_profile(const frit_session* session, const char* const* names,
                                  const frit_value* const* inputs, size_t count, char** json);
/* Runs two sessions of one model, and reports as JSON how the outputs differ and which value first strays from the
 * reference's by more than `tolerance` times its largest magnitude. */
frit_status* frit_session_compare(const frit_session* session, const frit_session* reference, const char* const* names,
                                  const frit_value* const* inputs, size_t count, double tolerance, char** json);

#ifdef __cplusplus
}
#endif

#endif
