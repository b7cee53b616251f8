#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define FRIT_EVERYWHERE __host__ __device__
#else
#define FRIT_EVERYWHERE
#endif

// What each kernel is launched with. Plain data, which needs neither the toolkit nor the rest of Frit.
namespace frit::cuda {

inline constexpr int kWarpSize = 32;
// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;
inline constexpr int kMaxRank = 8;
// Of a kernel that gives each item to one thread.
inline constexpr int kBlockThreads = 256;
// The elements that a thread takes at once in kernels that learn their type at run time.
inline constexpr int kPack = 4;

// The types that kernels compute on. Others are only moved, by width.
enum class Element : uint8_t { kFloat32, kFloat16, kBFloat16, kInt32, kInt64, kUint8, kInt8, kBool };

FRIT_EVERYWHERE constexpr bool IsFloat(Element type) { return type <= Element::kBFloat16; }

FRIT_EVERYWHERE constexpr int FloatBytes(Element type) { return type == Element::kFloat32 ? 4 : 2; }

// The first index out of range in a run, or its first overflow. A kernel cannot fail, so it records that here and goes
// on, with row zero in place of such an index.
struct Fault {
  int raised = 0;
  bool is_length = false;  // The index is the length of a sequence, and the size the most that it may be.
  int64_t index = 0;
  int64_t size = 0;
  const char* overflowed = nullptr;
};

inline constexpr int kHalvesPerVector = kVectorBytes / sizeof(uint16_t);

struct OverflowArgs {
  const void* input = nullptr;    // Float16.
  const int64_t* rows = nullptr;  // If set, how many rows are read, in place of `count` elements.
  Fault* fault = nullptr;
  const char* value = nullptr;  // Describes the input. It is in the host's memory, and only handed back.
  int64_t count = 0, row_length = 0;
};

// A row-major walk over `count` positions, which gives each of several operands an offset.
template <int kOperands>
struct Walk {
  int64_t count = 0;
  int rank = 0;
  int64_t extents[kMaxRank] = {};
  int64_t strides[kMaxRank][kOperands] = {};
};

struct CopyArgs {
  const void* source = nullptr;
  void* target = nullptr;
  Walk<2> walk;  // Source, then target.
};

inline constexpr int kTransposeTile = 32;

// A copy of matrices whose rows are dense in the source, and whose columns are dense in the target.
struct TransposeArgs {
  enum Origin : uint8_t { kSource, kTarget, kRow, kColumn };

  const void* source = nullptr;
  void* target = nullptr;
  int64_t rows = 0, columns = 0;
  int64_t row_step = 0, column_step = 0;  // In the source, and in the target.
  Walk<4> tiles;                          // Gives each Origin.
};

// Gathers into a dense target, or scatters from a dense source. An index has `depth` parts, one for each of some axes.
struct IndexArgs {
  const void* source = nullptr;
  const void* indices = nullptr;
  void* target = nullptr;
  Fault* fault = nullptr;
  Element index_type = Element::kInt64;
  bool scatters = false;
  bool negative_gives_zero = false;
  int depth = 0;
  int64_t sizes[kMaxRank] = {}, strides[kMaxRank] = {};
  Walk<2> walk;  // Over the dense tensor: where the index starts, and the offset that it is added to.
};

// target[i] = start + i * step, in the pair of numbers that suits the type.
struct RangeArgs {
  void* target = nullptr;
  Element type = Element::kInt64;
  int64_t count = 0;
  int64_t integer_start = 0, integer_step = 0;
  double start = 0, step = 0;
};

// clang-format off
enum class Operation : uint8_t {
  kNone,
  // On floats and integers.
  kAdd, kSub, kMul, kDiv, kNeg, kAbs, kMin, kMax, kClip, kWhere, kSign, kMod, kFMod,
  kEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kAnd, kOr, kXor, kNot,
  // On integers.
  kBitwiseAnd, kBitwiseOr, kBitwiseXor, kBitwiseNot,
  // On floats.
  kConstant,  // Gives alpha.
  kRoundToFloat16, kRoundToBFloat16, kWrapToUint8, kWrapToInt8,
  kPow, kPRelu, kIsNaN, kErf, kExp, kLog, kSqrt, kReciprocal, kSin, kCos, kFloor, kCeil, kRound,
  kTan, kAtan, kAcos, kSoftplus, kSoftsign, kMish, kElu,
  kSelu,  // Its gamma is in beta.
  kIsEither,  // Whether the operand is alpha or beta.
  // On floats, and after a product too.
  kRelu, kGelu, kGeluTanh, kSilu, kTanh, kSigmoid, kLeakyRelu, kHardSigmoid, kHardSwish,
  kClamp,  // To [alpha, beta].
};
// clang-format on

struct Function {
  Operation operation = Operation::kNone;
  float alpha = 1, beta = 0;  // The operator's attributes of these names.
};

// Broadcast operands and their dense result, which may be one of them.
template <int kInputs>
struct MapArgs {
  const void* inputs[kInputs] = {};
  void* output = nullptr;
  Walk<kInputs> walk;
};

inline constexpr int kMaxChainInputs = 8;
using ChainArgs = MapArgs<kMaxChainInputs>;

struct CombineArgs {
  static constexpr int kMaxInputs = 3;

  MapArgs<kMaxInputs> map;
  Element input_types[kMaxInputs] = {};
  Element output_type = Element::kFloat32;
  Function function;
};

// output = activation(input + bias) + residual, over [rows, columns, inner]. An operand that is null counts as zero.
struct ActivateArgs {
  const void* input = nullptr;
  const void* bias = nullptr;  // One for each column.
  const void* residual = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32;
  bool residual_first = false;  // Adds it before the activation, not after.
  int64_t count = 0, columns = 0, inner = 1;
  Function activation;
};

struct ReduceArgs {
  const void* input = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32;
  Operation operation = Operation::kAdd;  // Or kMul, kMin or kMax.
  bool mean = false;
  bool finds_index = false, last_index = false;  // The result is the position of the first or last extreme.
  float initial = 0;
  int64_t integer_initial = 0;
  Walk<1> kept, reduced;
};

// Running sums over the middle axis of [rows / inner, size, inner].
struct AccumulateArgs {
  const void* input = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32;
  bool exclusive = false, reverse = false;
  int64_t rows = 0, size = 0, inner = 0;
};

// frit.RotaryEmbedding.
struct RotateArgs {
  const void* input = nullptr;
  const void* cos = nullptr;
  const void* sin = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32;
  bool interleaved = false;
  int64_t channels = 0, rotated = 0;
  Walk<2> rows;  // Where each starts in cos and in sin.
};

inline constexpr int kGroupChunk = 2048;

// frit.GroupNormalization. An item is one chunk of a group.
struct NormalizeGroupsArgs {
  struct Measure {
    float mean, squares;  // The squares are taken about the mean.
  };

  const void* input = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* skip = nullptr;
  void* output = nullptr;
  void* sum = nullptr;
  Measure* measures = nullptr;  // One for each item.
  Element type = Element::kFloat32;
  bool is_measured = false, channels_last = false;
  bool skip_repeats = false;  // It has one element for each plane.
  Function activation;
  float epsilon = 0;
  int64_t items = 0, chunks = 0, group_size = 0, plane_size = 0, channels = 0, skip_count = 0;
};

inline constexpr int kPixelsInFlight = 4;

// The same in NHWC. An item is one chunk of the pixels of one slab of channels, with a measure for each of its groups.
struct NormalizePixelsArgs : NormalizeGroupsArgs {
  int group_channels = 0, slab_channels = 0, slabs = 0;
  int chunk_pixels = 0;
  int step_pixels = 0;  // As many as a block's threads cover with a vector each.
};

// Applies the filters of src/ops/resampling.h to the last three axes.
struct ResampleArgs {
  static constexpr int kAxes = 3;

  struct Axis {
    int64_t input, output, step, first_taps;
  };
  struct Taps {
    int64_t first, weight;
    int count;
    float scale;
  };

  const void* input = nullptr;
  void* output = nullptr;
  const Taps* taps = nullptr;
  const float* weights = nullptr;
  Element type = Element::kFloat32;
  bool takes_maximum = false;
  float fill = 0;
  int64_t count = 0;
  Axis axes[kAxes] = {};
};

// A ProductCall. An item is one element of d.
struct MultiplyArgs {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* c = nullptr;
  const void* bias = nullptr;
  void* d = nullptr;
  Element type = Element::kFloat32, result_type = Element::kFloat32;
  float alpha = 1;
  Function activation;
  int64_t depth = 0, a_step = 0, b_step = 0;
  Walk<3> walk;  // Over d: where the sum starts in a and in b, and the bias.
};

// The sums of a ConvolutionCall. An item is one element of the result.
struct ConvolveArgs {
  static constexpr int kAxes = 3;

  struct Axis {
    int64_t operand = 1, result = 1, taps = 1, pad = 0, stride = 1, dilation = 1;
  };

  const void* weights = nullptr;
  const void* operand = nullptr;
  void* result = nullptr;
  Element type = Element::kFloat32;
  bool transposed = false, channels_last = false;
  int64_t count = 0, operand_channels = 0, result_channels = 0, groups = 1;
  Axis axes[kAxes];
};

inline constexpr int kRunLength = 8;
inline constexpr int kFewRows = 4;
inline constexpr int kInt4Run = 2 * kVectorBytes;

// As src/ops/math/block_quantized.h defines them.
struct BlockWeights {
  const uint8_t* levels = nullptr;
  const void* scales = nullptr;
  const void* zero_points = nullptr;
  Element type = Element::kFloat32;
  int bits = 0, depth = 0;
  int block_shift = 0;  // The logarithm of the block size.
  int64_t blocks = 0, columns = 0, column_bytes = 0;
};

struct DequantizeArgs {
  BlockWeights weights;
  void* output = nullptr;
};

struct FewRowsArgs {
  BlockWeights weights;
  const void* input = nullptr;
  const void* bias = nullptr;
  void* output = nullptr;
  int rows = 0;
  int64_t items = 0;  // Tiles of the result.
};

// Some frit.Linear nodes of one input, of at most kFewRows rows. An item is a column of one of them.
struct FewRowsDenseArgs {
  static constexpr int kMaxLinears = 3;

  struct Linear {
    const void* weights = nullptr;  // [columns, depth].
    const void* bias = nullptr;
    const void* residual = nullptr;
    void* output = nullptr;
    Element result_type = Element::kFloat32;  // Of the last three.
    Function activation;
    int64_t columns = 0;
  };

  const void* input = nullptr;
  int64_t rows = 0, depth = 0, items = 0;
  int count = 0;
  bool may_join = false;  // The input is all that they read of what kernels write, so they can run side by side.
  Linear linears[kMaxLinears];
};

// The walk over rows gives a row of the data or, if there are ids, the id that names one.
struct Addend {
  const void* data = nullptr;
  const void* ids = nullptr;
  Element id_type = Element::kInt64;
  int64_t table_rows = 0;
};

inline constexpr int kNormalizedPerThread = 32;

// Every normalisation over the last axes: of one tensor, of a tensor and its skip, or of embeddings.
struct NormalizeArgs {
  static constexpr int kMaxAddends = 3;

  Addend addends[kMaxAddends];
  const void* scale = nullptr;
  const void* bias = nullptr;
  void* output = nullptr;
  void* sum = nullptr;
  Fault* fault = nullptr;
  Walk<kMaxAddends> rows;
  int64_t columns = 0;
  float epsilon = 0;
  Element output_type = Element::kFloat32;  // Only float32 operands may have a result of another type.
  bool rms = false;
};

// Over the middle axis of [rows / inner, size, inner].
struct SoftmaxArgs {
  const void* input = nullptr;
  void* output = nullptr;
  int64_t rows = 0, size = 0, inner = 0;
  bool log = false;
};

// frit.ChooseTokens. An item is a question.
struct ChooseArgs {
  // As src/ops/transformer/choose_tokens.h orders them.
  enum Column : uint8_t { kRow, kForced, kDraw, kPenalized, kBanned, kEdits };

  const void* logits = nullptr;
  const int64_t* questions = nullptr;
  float* scores = nullptr;  // Scratch memory, [items, vocabulary].
  float* output = nullptr;
  Element type = Element::kFloat32;
  bool normalizes = false, samples = false;
  int64_t items = 0, question_width = 0;
  int vocabulary = 0, candidates = 0, top_k = 0, min_tokens_to_keep = 0;
  float penalty = 1, temperature = 1, top_p = 1;
};

}  // namespace frit::cuda
