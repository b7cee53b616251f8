#include <algorithm>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/regex.h"
#include "src/base/utf8.h"
#include "src/ops/ml/lists.h"

namespace frit::cpu {
namespace {

using Tokens = std::vector<std::string_view>;

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

size_t NextCharacter(std::string_view text, size_t position) {
  return std::find_if(text.begin() + std::min(position + 1, text.size()), text.end(), StartsCharacter) - text.begin();
}

// Tokens are the matches of one pattern, or what is left between the matches of several.
class Tokenizer final : public Kernel {
 public:
  Status Load(const Node& node) {
    const Attributes& attributes = node.attributes;
    marked_ = attributes.GetBool("mark");
    padding_ = attributes.GetString("pad_value");
    shortest_ = attributes.GetInt("mincharnum");
    FRIT_REQUIRE(shortest_ > 0, "mincharnum is ", shortest_, ", expected at least 1");
    const Span<const std::string> separators = StringsOrEmpty(attributes, "separators");
    const std::string token = attributes.Has("tokenexp") ? attributes.GetString("tokenexp") : "";
    FRIT_REQUIRE(separators.empty() != token.empty(), "expected either separators or tokenexp");

    const bool by_character = token == "." || (separators.size() == 1 && separators[0].empty());
    separates_ = !by_character && token.empty();
    if (!separates_) return AddPattern(by_character ? "(?s)." : token);
    for (const std::string& separator : separators) FRIT_TRY(AddPattern(separator));
    return OkStatus();
  }

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& /*pool*/) const override {
    const Tensor& x = inputs[0].tensor();
    std::vector<Tokens> rows;
    int64_t width = 0;
    for (const std::string& text : x.values<std::string>()) {
      FRIT_REQUIRE(DecodeUtf8(text), "element ", rows.size(), " of the input is not UTF-8");
      Tokens& row = rows.emplace_back(separates_ ? Separate(text) : Match(text));
      if (marked_) {
        row.insert(row.begin(), "\x02");
        row.emplace_back("\x03");
      }
      width = std::max<int64_t>(width, std::ssize(row));
    }
    Shape shape = x.shape();
    shape.push_back(width);
    FRIT_ASSIGN(Tensor y, Tensor::Allocate(kString, shape));
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i].resize(width, padding_);
      std::ranges::copy(rows[i], y.mutable_data<std::string>() + i * width);
    }
    return std::vector<Datum>{y};
  }

 private:
  Status AddPattern(const std::string& text) {
    FRIT_ASSIGN(patterns_.emplace_back(), CompileRegex(text));
    return OkStatus();
  }

  bool IsLongEnough(std::string_view token) const { return std::ranges::count_if(token, StartsCharacter) >= shortest_; }

  Tokens Match(std::string_view text) const {
    Tokens tokens;
    for (size_t at = 0; at < text.size();) {
      const std::optional<std::string_view> match = patterns_[0].find(text, at);
      if (!match) break;
      const size_t begin = match->data() - text.data();
      const bool is_token = IsLongEnough(*match);
      if (is_token) tokens.push_back(*match);
      at = is_token ? begin + match->size() : NextCharacter(text, begin);
    }
    return tokens;
  }

  Tokens Separate(std::string_view whole) const {
    Tokens tokens = {whole};
    for (const Regex& separator : patterns_) {
      Tokens pieces;
      for (const std::string_view text : tokens) {
        size_t at = 0;
        while (at < text.size()) {
          const std::optional<std::string_view> match = separator.find(text, at);
          if (!match) break;
          const size_t end = match->data() - text.data();
          pieces.push_back(text.substr(at, end - at));
          at = match->empty() ? NextCharacter(text, end) : end + match->size();
        }
        pieces.push_back(text.substr(at));
      }
      std::erase_if(pieces, [&](std::string_view piece) { return !IsLongEnough(piece); });
      tokens = std::move(pieces);
    }
    return tokens;
  }

  std::vector<Regex> patterns_;
  bool separates_ = false;
  bool marked_ = false;
  int64_t shortest_ = 1;  // In characters.
  std::string padding_;
};

}  // namespace

void AddTokenizer(KernelTable& table) { table.AddFactory("com.microsoft.Tokenizer", kString, LoadKernel<Tokenizer>); }

}  // namespace frit::cpu
