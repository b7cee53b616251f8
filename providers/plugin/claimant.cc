// Asks a plugin which nodes it takes, and has it compile them or create their kernels.

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/operators/kernel_info.h"
#include "providers/plugin/entries.h"
#include "providers/plugin/errors.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/schemas.h"
#include "providers/plugin/sequence.h"
#include "providers/plugin/values.h"

struct OrtEpGraphSupportInfo {
  const OrtGraph& graph;
  const OrtKernelRegistry* registry;
  frit::Claims claims;
  std::vector<bool> drops_constants;  // By group.
};

struct OrtNodeComputeContext {
  std::string name;
};

namespace frit::plugin {
namespace {

using ort::Check;

// A model that is invalid is imported again under looser assumptions, which would not help a plugin.
constexpr absl::StatusCode kWhileLoading = absl::StatusCode::kInternal;

const OrtKernelRegistry::Entry* FindKernel(const OrtKernelRegistry* registry, const ImportedNode& node) {
  return registry != nullptr ? registry->Find(node) : nullptr;
}

// A kernel, with the node's description that it may keep the address of.
struct NodeKernel {
  ~NodeKernel() {
    if (impl != nullptr) impl->Release(impl);
  }

  std::vector<OrtValue> constants;
  OrtKernelInfo info;
  OrtKernelImpl* impl = nullptr;
};

// What one call of Compile has made. The plugin releases it together.
struct Compilation {
  ~Compilation() {
    for (size_t i = 0; i < states.size(); ++i) {
      if (infos[i]->ReleaseState != nullptr) infos[i]->ReleaseState(infos[i], states[i]);
    }
    std::erase(infos, nullptr);
    if (!infos.empty() && ep.ReleaseNodeComputeInfos != nullptr)
      ep.ReleaseNodeComputeInfos(&ep, infos.data(), infos.size());
  }

  OrtEp& ep;
  std::vector<OrtNodeComputeInfo*> infos;
  std::vector<void*> states;
};

// The plugin names the values; they must be the region's.
ImportedNode ToImported(const OrtNode& saved, const OrtGraph& region) {
  const auto find = [&](const std::string& name, std::initializer_list<const std::vector<const OrtValueInfo*>*> lists) {
    for (const auto* list : lists) {
      const auto found = std::ranges::find(*list, name, [](const OrtValueInfo* info) { return info->source->name; });
      if (found != list->end()) return const_cast<ImportedValue*>((*found)->source);
    }
    ort::Refuse("its EPContext node names '" + name + "', which the region neither takes nor gives", ORT_FAIL);
  };
  ImportedNode node = saved.source;
  if (node.qualified_op() != "com.microsoft.EPContext")
    ort::Refuse("it compiled a region into " + node.qualified_op() + ", expected com.microsoft.EPContext", ORT_FAIL);
  for (const std::string& name : saved.input_names)
    node.inputs.push_back(find(name, {&region.inputs, &region.constants}));
  for (const std::string& name : saved.output_names) node.outputs.push_back(find(name, {&region.outputs}));
  if (!std::ranges::is_permutation(node.outputs, region.source.outputs))
    ort::Refuse("its EPContext node does not give each of the region's outputs once", ORT_FAIL);
  for (const OrtOpAttr& attribute : saved.attributes) node.attributes.Set(attribute.name, ToFrit(attribute));
  return node;
}

class PluginClaimant final : public Claimant {
 public:
  PluginClaimant(const Choice& choice, const ImportedModel& model)
      : instance_(std::make_shared<Instance>(choice, model)), model_(model) {}

  ~PluginClaimant() override {
    const auto lock = instance_->Lock();
    weights_.clear();
  }

  StatusOr<Claims> Choose(const ImportedGraph& graph) override {
    return Catch(kWhileLoading, [&] {
      const auto lock = instance_->Lock();
      const OrtGraph view(graph, model_, model_.model.graph_name);
      OrtEpGraphSupportInfo support = {view, instance_->registry()};
      Within("choosing its nodes", [&] { Check(instance_->ep().GetCapability(&instance_->ep(), &view, &support)); });
      drops_constants_ = support.drops_constants;
      return support.claims;
    });
  }

  StatusOr<std::vector<CompiledRegion>> Compile(Span<const Region> regions) override {
    return Catch(kWhileLoading, [&] {
      const auto lock = instance_->Lock();
      std::vector<CompiledRegion> results(regions.size());
      std::vector<std::pair<const Region*, CompiledRegion*>> groups;
      for (size_t i = 0; i < regions.size(); ++i) {
        if (regions[i].group) {
          groups.emplace_back(&regions[i], &results[i]);
        } else {
          CreateKernels(regions[i], results[i]);
        }
      }
      if (!groups.empty()) Within("compiling", [&] { CompileGroups(groups); });
      return results;
    });
  }

 private:
  // By input, each in the memory where the kernel reads it. All regions share them.
  std::vector<OrtValue> ConstantsOf(const ImportedNode& node, const OrtKernelDef& def, CompiledRegion& result) {
    std::vector<OrtValue> constants(node.inputs.size());
    for (size_t i = 0; i < constants.size(); ++i) {
      const ImportedValue* input = node.inputs[i];
      if (input == nullptr || !input->is_constant()) continue;
      const bool on_host = !instance_->has_own_memory() || def.ReadsOnHost(i);
      OrtValue& weight = weights_[{input, on_host}];
      if (weight.tensor == nullptr) {
        // A clone, as the weight itself would stay in memory once it is read.
        weight =
            on_host ? model_.ConstantOf(*input) : instance_->Upload(Lend(Take(input->fact.contents.Clone())), true);
        result.weight_bytes += weight.tensor->bytes;
      }
      constants[i] = weight;
    }
    return constants;
  }

  OrtKernelInfo InfoOf(const ImportedNode& node, const std::vector<OrtValue>& constants) {
    OrtKernelInfo info = {.name = node.name,
                          .domain = node.domain,
                          .op = node.op,
                          .since_version = SinceVersion(node),
                          .logger = &instance_->logger(),
                          .config = &instance_->config(),
                          .device_allocator = instance_->device_allocator(),
                          .ep = &instance_->ep()};
    const auto describe = [&](const ImportedValue* value) {
      return value != nullptr ? OrtKernelInfo::Operand{value->name, model_.TypeOf(value->fact)}
                              : OrtKernelInfo::Operand();
    };
    std::ranges::transform(node.inputs, std::back_inserter(info.inputs), describe);
    std::ranges::transform(node.outputs, std::back_inserter(info.outputs), describe);
    // Kernels count on the defaults. Frit's stand in where ONNX has no schema.
    const Schema* schema = FindSchema(node);
    Attributes attributes = schema != nullptr ? schema->Defaults() : node.defaults;
    for (const auto& [key, value] : node.attributes.entries()) attributes.Set(key, value);
    info.attribute = [attributes](const std::string& name) {
      const Attribute* found = attributes.Find(name);
      return found != nullptr ? std::optional(ToOrt({name, *found})) : std::nullopt;
    };
    info.constant = [&constants](size_t input) {
      return input < constants.size() && constants[input].tensor != nullptr ? &constants[input] : nullptr;
    };
    return info;
  }

  std::shared_ptr<NodeKernel> CreateKernel(const ImportedNode& node, const OrtKernelRegistry::Entry& entry,
                                           CompiledRegion& result) {
    const auto kernel = std::make_shared<NodeKernel>();
    kernel->constants = ConstantsOf(node, entry.def, result);
    kernel->info = InfoOf(node, kernel->constants);
    Check(entry.create(entry.state, &kernel->info, &kernel->impl));
    if (kernel->impl == nullptr) ort::Refuse("it created no kernel", ORT_FAIL);
    OrtAllocator* allocator = instance_->has_own_memory() ? instance_->device_allocator() : &ort::AllocatorOf();
    for (size_t i = 0; i < node.inputs.size() && kernel->impl->PrePackWeight != nullptr; ++i) {
      OrtValue& constant = kernel->constants[i];
      bool is_packed = false;
      if (constant.tensor != nullptr)
        Check(
            kernel->impl->PrePackWeight(kernel->impl, &constant, static_cast<int>(i), allocator, nullptr, &is_packed));
      if (is_packed) constant = {};
    }
    return kernel;
  }

  void CreateKernels(const Region& region, CompiledRegion& result) {
    const auto sequence = std::make_shared<Sequence>(instance_, region.graph.inputs);
    for (const ImportedNode& node : region.graph.nodes) {
      Within(StrCat(node.op, " node '", node.name, "'"), [&] {
        const OrtKernelRegistry::Entry* entry = FindKernel(instance_->registry(), node);
        if (entry == nullptr) ort::Refuse("it claims the node, but has no kernel for it", ORT_FAIL);
        const std::shared_ptr<NodeKernel> kernel = CreateKernel(node, *entry, result);
        sequence->AddCall(node, entry->def, kernel->constants,
                          [kernel](OrtKernelContext* context) { return kernel->impl->Compute(kernel->impl, context); });
      });
    }
    result.copies = sequence->Finish(region.graph.outputs);
    result.kernel = sequence;
  }

  // The region, which takes its constants as inputs too unless the plugin keeps its own.
  ImportedGraph WithOperands(const Region& region) const {
    ImportedGraph graph = region.graph;
    HashSet<const ImportedValue*> seen;
    for (size_t i = 0; i < graph.nodes.size() && !drops_constants_[*region.group]; ++i) {
      for (ImportedValue* operand : graph.nodes[i].operands()) {
        if (operand->is_constant() && seen.insert(operand).second) graph.inputs.push_back(operand);
      }
    }
    return graph;
  }

  void CompileGroups(const std::vector<std::pair<const Region*, CompiledRegion*>>& groups) {
    OrtEp& ep = instance_->ep();
    if (ep.Compile == nullptr) ort::Refuse("it claims nodes to fuse, but compiles none", ORT_FAIL);
    std::deque<OrtGraph> views;
    std::vector<const OrtGraph*> graphs;
    std::vector<const OrtNode*> fused;
    for (const auto& [region, result] : groups) {
      const ImportedGraph& graph =
          graphs.emplace_back(&views.emplace_back(WithOperands(*region), model_, region->name))->source;
      const ImportedNode node = {.id = graph.nodes[0].id,
                                 .name = region->name,
                                 .domain = instance_->name(),
                                 .op = region->name,
                                 .inputs = graph.inputs,
                                 .outputs = graph.outputs};
      fused.push_back(
          views.emplace_back(ImportedGraph{graph.inputs, graph.outputs, {}, {node}}, model_, region->name).nodes[0]);
    }

    const auto compilation = std::make_shared<Compilation>(ep, std::vector<OrtNodeComputeInfo*>(groups.size()));
    std::vector<OrtNode*> saved(groups.size());
    OrtStatus* status =
        ep.Compile(&ep, graphs.data(), fused.data(), groups.size(), compilation->infos.data(), saved.data());
    const std::vector<std::unique_ptr<OrtNode>> owned(saved.begin(), saved.end());
    Check(status);

    for (size_t i = 0; i < groups.size(); ++i) {
      const auto& [region, result] = groups[i];
      if (!model_.model.compiled_path.empty()) {
        if (saved[i] != nullptr) result->saved = ToImported(*saved[i], *graphs[i]);
        continue;
      }
      OrtNodeComputeInfo* info = compilation->infos[i];
      if (info == nullptr) ort::Refuse("it gave no function for " + region->name, ORT_FAIL);
      OrtNodeComputeContext context = {region->name};
      void* state = nullptr;
      if (info->CreateState != nullptr) Check(info->CreateState(info, &context, &state));
      compilation->states.push_back(state);

      const auto sequence = std::make_shared<Sequence>(instance_, region->graph.inputs);
      sequence->AddCall(fused[i]->source, {}, ConstantsOf(fused[i]->source, {}, *result),
                        [compilation, info, state](OrtKernelContext* run) { return info->Compute(info, state, run); });
      result->copies = sequence->Finish(region->graph.outputs);
      result->kernel = sequence;
    }
  }

  std::shared_ptr<Instance> instance_;
  ModelView model_;
  std::vector<bool> drops_constants_;
  std::map<std::pair<const ImportedValue*, bool>, OrtValue> weights_;  // With whether it is on the host.
};

}  // namespace

StatusOr<std::shared_ptr<Claimant>> Choice::OpenClaimant(const ImportedModel& model) const {
  return Catch(kWhileLoading,
               [&]() -> std::shared_ptr<Claimant> { return std::make_shared<PluginClaimant>(*this, model); });
}

void AddClaimEntries(OrtEpApi& ep) {
  using Support = OrtEpGraphSupportInfo&;
  ort::Serve(ep.EpGraphSupportInfo_AddNodesToFuse,
             [](Support support, const OrtNode* const* nodes, size_t count, const OrtNodeFusionOptions* options) {
               ort::Require(count > 0, "a group of nodes to fuse is empty");
               support.claims.groups.push_back(support.graph.PositionsOf(ort::Items(nodes, count)));
               support.drops_constants.push_back(options != nullptr && options->drop_constant_initializers);
             });
  // Frit runs control flow itself, and then offers the bodies.
  ort::Serve(ep.EpGraphSupportInfo_AddSingleNode, [](Support support, const OrtNode* node) {
    const size_t position = support.graph.PositionsOf({&node, 1})[0];
    if (node->bodies.empty()) support.claims.singles.push_back(position);
  });
  ort::Serve(ep.EpGraphSupportInfo_LookUpKernel, [](Support support, const OrtNode& node, const OrtKernelDef*& out) {
    const OrtKernelRegistry::Entry* entry = FindKernel(support.registry, node.source);
    out = entry != nullptr ? &entry->def : nullptr;
  });
  ep.NodeComputeContext_NodeName = [](const OrtNodeComputeContext* context) noexcept { return context->name.c_str(); };
}

}  // namespace frit::plugin
