// The tokenizer in exports of scikit-learn's text vectorisers.

#include <algorithm>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/prepared.h"
#include "ops/support/regex.h"

namespace tenspeed {
namespace {

using Tokens = std::vector<std::string_view>;

bool starts_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

size_t next_character(std::string_view text, size_t at) {
  return std::find_if(text.begin() + at + 1, text.end(), starts_character) - text.begin();
}

class Splitter {
 public:
  explicit Splitter(const Operation& op) : least_length_(op.get_int("mincharnum")) {
    require(least_length_ > 0, "mincharnum must be positive, got {}", least_length_);
    require(op.has("separators") != op.has("tokenexp"), "one of separators and tokenexp must be given");
    if (op.has("tokenexp") && op.get_string("tokenexp") != ".") token_.emplace(op.get_string("tokenexp"));
    const std::span<const std::string> separators = op.get_strings("separators");
    if (separators.size() == 1 && separators[0].empty()) return;
    for (const std::string& separator : separators) separators_.emplace_back(separator);
  }

  Tokens split(std::string_view text) const {
    if (token_) return matches_in(text);
    if (separators_.empty()) return characters_of(text);
    Tokens tokens{text};
    for (const Regex& separator : separators_) {
      Tokens parts;
      for (const std::string_view token : tokens) cut(token, separator, parts);
      tokens = std::move(parts);
    }
    return tokens;
  }

 private:
  bool keep(std::string_view token, Tokens& tokens) const {
    if (std::ranges::count_if(token, starts_character) < least_length_) return false;
    tokens.push_back(token);
    return true;
  }

  Tokens characters_of(std::string_view text) const {
    Tokens tokens;
    for (size_t at = 0; at < text.size(); at = next_character(text, at)) {
      keep(text.substr(at, next_character(text, at) - at), tokens);
    }
    return tokens;
  }

  Tokens matches_in(std::string_view text) const {
    Tokens tokens;
    for (size_t at = 0; at < text.size();) {
      const std::optional<std::string_view> found = token_->find(text, at);
      if (!found) break;
      at = found->data() - text.data();
      if (at < text.size()) at = keep(*found, tokens) ? at + found->size() : next_character(text, at);
    }
    return tokens;
  }

  void cut(std::string_view text, const Regex& separator, Tokens& parts) const {
    size_t start = 0;
    for (size_t at = 0; at < text.size();) {
      const std::optional<std::string_view> found = separator.find(text, at);
      if (!found) break;
      at = found->data() - text.data();
      if (at == text.size()) break;
      if (found->empty()) {
        at = next_character(text, at);
        continue;
      }
      keep(text.substr(start, at - start), parts);
      start = at += found->size();
    }
    keep(text.substr(start), parts);
  }

  int64_t least_length_;
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

void tokenizer_shapes(Inference& node) {
  expect_dtype(node, 0, "the input", {DType::String});
  Dims dims = node.dims(0);
  require(dims.size() == 1 || dims.size() == 2, "the input must have rank 1 or 2, got {}", dims);
  dims.push_back(Dim::unknown());
  node.set_dims(0, dims);
}

void tokenize(Call& call) {
  const auto splitter = prepared<Splitter>(call.op);
  std::vector<Tokens> rows;
  int64_t longest = 0;
  for (const std::string& text : call.input(0).span<std::string>()) {
    longest = std::max<int64_t>(longest, std::ssize(rows.emplace_back(splitter->split(text))));
  }
  const bool marks = call.op.get_bool("mark") && longest > 0;
  Shape shape = call.input(0).shape();
  shape.push_back(longest + (marks ? 2 : 0));
  Tensor y(DType::String, shape);
  auto* next = y.data<std::string>();
  for (const Tokens& tokens : rows) {
    if (marks) *next++ = "\x02";
    next = std::ranges::copy(tokens, next).out;
    if (marks) *next++ = "\x03";
    next = std::fill_n(next, longest - std::ssize(tokens), call.op.get_string("pad_value"));
  }
  call.set_output(0, y);
}

}  // namespace

void register_tokenizer(OpRegistry& ops) {
  ops.add("Tokenizer", {.domain = kContribDomain,
                        .attributes = "mark mincharnum pad_value separators tokenexp",
                        .shapes = tokenizer_shapes,
                        .compute = tokenize,
                        .data_dependent = true});
}

}  // namespace tenspeed
