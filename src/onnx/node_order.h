#pragma once

#include <string_view>
#include <vector>

#include "src/base/hash_map.h"
#include "src/onnx/proto.h"

namespace frit {

using NodeProtos = Span<const onnx_NodeProto* const>;

HashSet<std::string_view> NamesDefined(const onnx_GraphProto* graph);

// The names that the node's bodies read from outside, each once, in the order of first use.
std::vector<std::string_view> CapturedNames(const onnx_NodeProto* node);

bool IsConstant(const onnx_NodeProto* node);

// The nodes in an order that can run: the file's own, wherever that allows. Fails on a cycle.
// Of Constant nodes that define one name, only the last is listed.
StatusOr<std::vector<const onnx_NodeProto*>> SortNodes(NodeProtos nodes);

}  // namespace frit
