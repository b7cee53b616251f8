#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "src/api/handles.h"
#include "src/provider/region.h"

using namespace frit;
using namespace frit::api;
using absl::StrAppend;

namespace {

std::string Quote(std::string_view text) {
  constexpr std::string_view kZero("\0", 1);
  return StrCat("\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {kZero, " "}}), "\"");
}

// Vertices are numbered, so that names from the model appear only inside labels. Constants are left out.
class Drawing {
 public:
  std::string Draw(const Graph& graph) {
    dot_ = "digraph {\nnode [shape=box, style=filled, fillcolor=white, fontname=Helvetica];\nedge [fontsize=9];\n";
    AddGraph(graph);
    return dot_ + "}\n";
  }

 private:
  int AddVertex(std::string_view label, std::string_view style) {
    StrAppend(&dot_, "v", ++vertices_, " [label=", Quote(label), style, "];\n");
    return vertices_;
  }

  void AddGraph(const Graph& graph) {
    std::vector<int> sources(graph.value_count());
    const auto connect = [&](const Value* value, int target) {
      if (!value || sources[value->id()] == 0) return;
      StrAppend(&dot_, "v", sources[value->id()], " -> v", target, " [label=", Quote(value->fact.ToString()), "];\n");
    };
    for (const Value* input : graph.inputs()) sources[input->id()] = AddVertex(input->name, ", shape=ellipse");
    for (const Node* node : graph.nodes()) {
      const int vertex = AddNode(*node);
      for (const Value* input : node->inputs()) connect(input, vertex);
      for (const Value* output : node->outputs()) {
        if (output) sources[output->id()] = vertex;
      }
    }
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      connect(graph.outputs()[i], AddVertex(graph.output_names()[i], ", shape=ellipse"));
    }
  }

  int AddNode(const Node& node) {
    std::string label(node.def().short_name());
    if (!node.absorbed.empty()) StrAppend(&label, " (", absl::StrJoin(node.absorbed, ", "), ")");
    StrAppend(&label, "\n", node.name);
    const bool on_device = node.provider && !node.provider->capabilities().is_host;
    const int vertex = AddVertex(label, on_device ? ", fillcolor=palegreen" : "");
    if (node.is("frit.Elementwise")) return vertex;
    for (const Graph* body : BodyOfRegion(node) ? std::vector{&node.attributes.GetGraph("body")} : Subgraphs(node)) {
      StrAppend(&dot_, "subgraph cluster_", ++vertices_, " {\nlabel=", Quote(node.Describe()), ";\n");
      AddGraph(*body);
      dot_ += "}\n";
    }
    return vertex;
  }

  std::string dot_;
  int vertices_ = 0;
};

}  // namespace

frit_status* frit_session_draw(const frit_session* session, char** dot) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, dot}));
    return ReturnText(Drawing().Draw(session->session->graph()), dot);
  });
}
