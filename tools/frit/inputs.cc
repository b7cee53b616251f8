#include "tools/frit/inputs.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <random>

#include "tools/frit/text.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;

// Short enough for the smallest table of positions, and token ids low enough for the smallest vocabulary.
constexpr int64_t kLength = 16;
constexpr int64_t kImageSide = 224;
constexpr int kLargestToken = 25;

bool Mentions(std::string name, std::initializer_list<std::string_view> words) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

int64_t GuessExtent(const std::string& dim_name, int axis) {
  if (axis == 0 || Mentions(dim_name, {"batch"})) return 1;
  // With an empty cache, the total length is the new tokens' length.
  if (Mentions(dim_name, {"past"}) && !Mentions(dim_name, {"+", "total"})) return 0;
  if (Mentions(dim_name, {"height", "width"})) return kImageSide;
  return Mentions(dim_name, {"channel"}) ? 3 : kLength;
}

bool HoldsIntegers(frit_dtype dtype) { return std::string_view(frit_dtype_name(dtype)).find("int") <= 1; }

class Generator {
 public:
  // Inputs that share a symbol with a given one must agree with it.
  void Learn(const Port& port, const Value& value) {
    const std::vector<int64_t> shape = value.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) extents_.emplace(port.dim_name(axis), shape[axis]);
  }

  Value Generate(const Port& port) {
    if (port.is_optional()) return {};
    if (port.kind() == FRIT_MAP)
      throw std::runtime_error("cannot generate the map '" + port.name() + "'; give it with -i");
    const Value tensor = Fill(port, ChooseShape(port));
    return port.kind() == FRIT_SEQUENCE ? Value::Sequence({tensor}) : tensor;
  }

 private:
  std::vector<int64_t> ChooseShape(const Port& port) {
    if (port.rank() < 0) return {1};
    std::vector<int64_t> shape;
    for (int axis = 0; axis < port.rank(); ++axis) {
      const std::string name = port.dim_name(axis);
      const int64_t extent = port.extent(axis) >= 0 ? port.extent(axis) : GuessExtent(name, axis);
      shape.push_back(name.empty() ? extent : extents_.emplace(name, extent).first->second);
    }
    return shape;
  }

  Value Fill(const Port& port, const std::vector<int64_t>& shape) {
    constexpr double kMaxElements = 1 << 28;
    double count = 1;
    for (const int64_t extent : shape) count *= static_cast<double>(extent);
    if (count > kMaxElements) {
      throw std::runtime_error("'" + port.name() + "' is too large to generate at " + ShapeText(shape));
    }
    if (port.dtype() == FRIT_STRING) {
      return Value::Strings(std::vector<std::string>(static_cast<size_t>(count), "frit"), shape);
    }
    std::vector<float> values(static_cast<size_t>(count));
    FillNumbers(port, shape.empty() ? 1 : shape.back(), values);
    return Value::Borrow(values.data(), shape).To(port.dtype());
  }

  void FillNumbers(const Port& port, size_t width, std::vector<float>& values) {
    const std::string name = port.name();
    const bool integers = HoldsIntegers(port.dtype());
    if (Mentions(name, {"mask"})) {
      std::ranges::fill(values, 1);
    } else if (port.dtype() == FRIT_BOOL || (integers && Mentions(name, {"type", "segment"}))) {
      std::ranges::fill(values, 0);
    } else if (integers && Mentions(name, {"position"})) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % width);
    } else if (integers && Mentions(name, {"ids", "token"})) {
      for (float& value : values) value = static_cast<float>(1 + random_() % kLargestToken);
    } else if (integers) {
      std::ranges::fill(values, Mentions(name, {"length"}) ? kLength : 1);
    } else {
      for (float& value : values) value = static_cast<float>(random_()) / static_cast<float>(std::minstd_rand::modulus);
    }
  }

  std::map<std::string, int64_t> extents_;
  std::minstd_rand random_{1};
};

// A name and a path may both hold "=", so the model's names decide where NAME=FILE splits.
const Port& FindPort(const std::vector<Port>& ports, const std::string& binding) {
  const Port* found = nullptr;
  std::vector<std::string> expected;
  for (const Port& port : ports) {
    if (binding.starts_with(port.name() + "=") && (!found || port.name().size() > found->name().size())) found = &port;
    expected.push_back(port.name() + " " + port.type());
  }
  if (found) return *found;
  throw std::runtime_error("the model has no input '" + binding.substr(0, binding.find('=')) + "'; it takes " +
                           (ports.empty() ? "none" : Join(expected, ", ")));
}

// NumPy's default types are seldom the model's.
bool NeedsConverting(const Value& value, const Port& port) {
  return (value.dtype() == FRIT_INT32 && port.dtype() == FRIT_INT64) ||
         (value.dtype() == FRIT_FLOAT64 && port.dtype() == FRIT_FLOAT32);
}

Value ConvertForPort(const Value& value, const Port& port) {
  if (!NeedsConverting(value, port)) return value;
  Notice("converted '" + port.name() + "' from " + frit_dtype_name(value.dtype()) + " to " +
         frit_dtype_name(port.dtype()));
  return value.To(port.dtype());
}

// An .npz file counts, so that the user hears why it cannot be read.
bool IsValueFile(const fs::path& path) {
  return path.extension() == ".npy" || path.extension() == ".pb" || path.extension() == ".npz";
}

// Sorted, and without hidden files.
std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

Value LoadForPort(const fs::path& file, const Port& port) {
  const Value value = Value::Load(file.string(), port);
  return NeedsConverting(value, port) ? value.To(port.dtype()) : value;
}

// A file goes by its input's name or, as in ONNX's test data, by its position.
Inputs LoadSample(const fs::path& folder, const std::vector<Port>& ports) {
  std::map<std::string, fs::path> files;
  for (const fs::path& file : Entries(folder)) {
    if (IsValueFile(file)) files[file.stem().string()] = file;
  }
  Inputs sample;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const std::string numbered = "input_" + std::to_string(i);
    auto file = files.find(port.name());
    if (file == files.end() && std::ranges::count(ports, numbered, &Port::name) == 0) file = files.find(numbered);
    if (file != files.end()) {
      sample.emplace(port.name(), LoadForPort(file->second, port));
    } else if (!port.has_default() && !port.is_optional()) {
      throw std::runtime_error("the sample " + folder.string() + " lacks the input '" + port.name() + "'; expected " +
                               port.name() + ".npy or " + numbered + ".pb");
    }
  }
  return sample;
}

}  // namespace

std::vector<Inputs> LoadSamples(const Session& session, const std::string& folder) {
  if (!fs::is_directory(folder)) throw std::runtime_error("the samples' folder " + folder + " is not a folder");
  std::vector<Port> ports = session.inputs();
  const auto required = std::ranges::stable_partition(ports, std::not_fn(&Port::has_default)).begin() - ports.begin();
  const std::vector<fs::path> entries = Entries(folder);
  std::vector<Inputs> samples;
  for (const fs::path& entry : entries) {
    if (fs::is_directory(entry)) {
      samples.push_back(LoadSample(entry, ports));
    } else if (IsValueFile(entry) && required == 1 && !entry.stem().string().starts_with("output_")) {
      samples.push_back({{ports[0].name(), LoadForPort(entry, ports[0])}});
    }
  }
  if (samples.empty() && std::ranges::any_of(entries, IsValueFile)) samples.push_back(LoadSample(folder, ports));
  if (samples.empty())
    throw std::runtime_error(folder + " holds no sample; expected a subfolder for each, with NAME.npy for each input");
  return samples;
}

BoundInputs BindInputs(const Session& session, const Arguments& arguments) {
  const std::vector<Port> ports = session.inputs();
  BoundInputs inputs;
  Generator generator;
  for (const std::string& binding : arguments.inputs) {
    const Port& port = FindPort(ports, binding);
    if (inputs.values.contains(port.name())) throw UsageError("the input '" + port.name() + "' is given twice");
    const Value value = ConvertForPort(Value::Load(binding.substr(port.name().size() + 1), port), port);
    generator.Learn(port, value);
    inputs.values.emplace(port.name(), value);
  }
  for (const Port& port : ports) {
    if (port.has_default() || inputs.values.contains(port.name())) continue;
    const Value value = generator.Generate(port);
    inputs.values.emplace(port.name(), value);
    inputs.generated.push_back(port.name());
  }
  return inputs;
}

void PrintGenerated(const BoundInputs& inputs) {
  Table table;
  for (const std::string& name : inputs.generated) table.push_back({name, TypeText(inputs.values.at(name))});
  PrintSection("Generated inputs", Shorten(table, 6));
}

}  // namespace frit::cli
