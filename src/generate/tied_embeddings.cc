#include <algorithm>
#include <cstring>

#include "src/base/unkept.h"
#include "src/generate/rewrites.h"
#include "src/ops/builder.h"
#include "src/ops/math/weight_lookup.h"
#include "src/ops/transformer/lowering.h"

namespace frit::generate {
namespace {

const Tensor* FloatMatrix(const Value* value) {
  const Tensor* tensor = value->constant();
  return tensor != nullptr && kFloatTypes.contains(tensor->dtype()) && tensor->rank() == 2 && tensor->count() > 0
             ? tensor
             : nullptr;
}

// Compares bytes, since weights in a file may be unaligned, and in strips that stay in the cache.
template <size_t kSize>
bool IsTransposeOf(const Tensor& a, const Tensor& b) {
  constexpr int64_t kStrip = 16;
  const int64_t height = a.shape()[0];
  const int64_t width = a.shape()[1];
  if (b.dtype() != a.dtype() || ElementSize(a.dtype()) != kSize || b.shape() != Shape{width, height}) return false;
  const char *rows = a.data<char>(), *columns = b.data<char>();
  for (int64_t first = 0; first < height; first += kStrip) {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = first; row < std::min(height, first + kStrip); ++row) {
        if (std::memcmp(rows + (row * width + column) * kSize, columns + (column * height + row) * kSize, kSize) != 0) {
          return false;
        }
      }
    }
  }
  return true;
}

bool IsTransposed(const Node& product) { return product.is("frit.Linear") && product.attributes.GetBool("transposed"); }

// The product whose weight holds the same numbers as the table; null if there is none.
Node* FindTiedProduct(const Graph& graph, const Value* table) {
  const Tensor* entries = FloatMatrix(table);
  for (Node* node : graph.nodes()) {
    const Tensor* weight = node->is("frit.Linear") || node->is("MatMul") ? FloatMatrix(node->input(1)) : nullptr;
    if (entries == nullptr || weight == nullptr) continue;
    const Tensor a = Unkept(*entries), b = Unkept(*weight);
    if (IsTransposed(*node) ? node->input(1) == table || a == b : IsTransposeOf<2>(a, b) || IsTransposeOf<4>(a, b)) {
      return node;
    }
  }
  return nullptr;
}

}  // namespace

Status ShareTiedEmbeddings(Graph& graph, bool on_host) {
  for (Node* node : graph.nodes()) {
    const bool is_gather = node->is("Gather") && node->attributes.GetInt("axis") == 0;
    if (!is_gather && !node->is("frit.EmbedLayerNormalization")) continue;
    for (size_t table = is_gather ? 0 : 2; table < node->inputs().size(); table += 2) {
      Node* product = FindTiedProduct(graph, node->input(table));
      if (product != nullptr && !on_host && product->is("frit.Linear")) {
        graph.SetInput(product, 1, node->input(table));
        product->attributes.Set("transposed", 1);
      }
      if (product == nullptr || !on_host || node->input(table)->dtype() == kFloat64) continue;
      Builder b(graph, node, "tie_embeddings");
      Value* ids = node->input(table + 1);
      const Values operands = {product->input(1), is_gather ? b.Cast(ids, kInt64) : ops::AsInt64(b, ids, {-1})};
      Value* rows = b.MultiOp(WeightLookupOp(), operands, 1, {{"transposed", IsTransposed(*product)}})[0];
      rows = b.Cast(rows, node->input(table)->dtype());
      FRIT_TRY(b.status());
      if (is_gather) {
        Replace(graph, node, {rows});
        break;
      }
      // The fused operator then looks each token up in a table of this run's tokens.
      graph.SetInput(node, table, rows);
      graph.SetInput(node, table + 1, b.Op("Reshape", {ops::Positions(b, b.Extent(rows, 0)), b.Op("Shape", {ids})}));
      FRIT_TRY(b.status());
    }
  }
  return OkStatus();
}

}  // namespace frit::generate
