#include <algorithm>
#include <locale>
#include <string>
#include <unordered_set>
#include <vector>

#include "ops/support/binary.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

void expect_strings(const Inference& node) { expect_dtype(node, 0, "the input", {DType::String}); }

std::vector<std::string_view> split_at(std::string_view text, std::string_view delimiter, int64_t splits) {
  std::vector<std::string_view> parts;
  if (text.empty()) return parts;
  for (size_t end = text.find(delimiter); end != std::string_view::npos && splits-- != 0; end = text.find(delimiter)) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string_view> split_at_whitespace(std::string_view text, int64_t splits) {
  constexpr std::string_view kWhitespace = " \t\n\v\f\r";
  std::vector<std::string_view> parts;
  text = text.substr(0, text.find_last_not_of(kWhitespace) + 1);
  while (!text.empty()) {
    text.remove_prefix(text.find_first_not_of(kWhitespace));
    parts.push_back(splits-- == 0 ? text : text.substr(0, text.find_first_of(kWhitespace)));
    text.remove_prefix(parts.back().size());
  }
  return parts;
}

void string_split_shapes(Inference& node) {
  expect_strings(node);
  Dims dims = node.dims(0);
  node.set_dims(1, dims);
  dims.push_back(Dim::unknown());
  node.set_dims(0, std::move(dims));
}

void string_split(Call& call) {
  const Tensor& x = call.input(0);
  const std::string_view delimiter = call.op.get_string("delimiter", "");
  const int64_t splits = std::max<int64_t>(call.op.get_int("maxsplit", -1), -1);
  std::vector<std::vector<std::string_view>> rows;
  std::vector<int64_t> counts;
  int64_t width = 0;
  for (const std::string& text : x.span<std::string>()) {
    rows.push_back(delimiter.empty() ? split_at_whitespace(text, splits) : split_at(text, delimiter, splits));
    counts.push_back(std::ssize(rows.back()));
    width = std::max(width, counts.back());
  }
  Shape shape = x.shape();
  shape.push_back(width);
  Tensor parts(DType::String, shape);
  for (size_t i = 0; i < rows.size(); ++i) std::ranges::copy(rows[i], parts.data<std::string>() + i * width);
  call.set_output(0, std::move(parts));
  call.set_output(1, Tensor::of(x.shape(), counts));
}

/// By Unicode's one-to-one mapping, which is the same for all languages.
std::string change_case(const std::string& text, bool upper) {
  static const std::locale unicode("C.UTF-8");
  const auto& utf8 = std::use_facet<std::codecvt<wchar_t, char, std::mbstate_t>>(unicode);
  const auto& letters = std::use_facet<std::ctype<wchar_t>>(unicode);
  std::mbstate_t state{};
  std::wstring wide(text.size(), L'\0');
  const char* read = nullptr;
  wchar_t* wide_end = nullptr;
  const auto result =
      utf8.in(state, text.data(), text.data() + text.size(), read, wide.data(), wide.data() + wide.size(), wide_end);
  require(result == std::codecvt_base::ok && std::mbsinit(&state) != 0, "a string is not valid UTF-8");
  // Unicode gives the sharp s no single capital, but musl does.
  const auto to_upper = [&](wchar_t letter) { return letter == L'\u00DF' ? letter : letters.toupper(letter); };
  for (wchar_t& letter : std::span(wide.data(), wide_end)) letter = upper ? to_upper(letter) : letters.tolower(letter);
  std::string changed(4 * wide.size(), '\0');
  const wchar_t* wide_read = nullptr;
  char* end = nullptr;
  utf8.out(state, wide.data(), wide_end, wide_read, changed.data(), changed.data() + changed.size(), end);
  changed.resize(end - changed.data());
  return changed;
}

enum class CaseAction { None, Lower, Upper };

CaseAction case_action(const Operation& operation) {
  return get_choice<CaseAction>(operation, "case_change_action", {"NONE", "LOWER", "UPPER"});
}

void string_normalizer_shapes(Inference& node) {
  expect_strings(node);
  case_action(node.op);
  Dims dims = node.dims(0);
  require(dims.size() == 1 || (dims.size() == 2 && !differ(dims[0], 1)), "the input must be [C] or [1,C], got {}",
          dims);
  dims.back() = Dim::unknown();
  node.set_dims(0, std::move(dims));
}

void string_normalizer(Call& call) {
  const CaseAction action = case_action(call.op);
  const bool is_case_sensitive = call.op.get_bool("is_case_sensitive");
  const auto key = [&](const std::string& word) { return is_case_sensitive ? word : change_case(word, false); };
  std::unordered_set<std::string> stopwords;
  for (const std::string& word : call.op.get_strings("stopwords")) stopwords.insert(key(word));
  std::vector<std::string> kept;
  for (const std::string& word : call.input(0).span<std::string>()) {
    if (!stopwords.empty() && stopwords.contains(key(word))) continue;
    kept.push_back(action == CaseAction::None ? word : change_case(word, action == CaseAction::Upper));
  }
  if (kept.empty()) kept.emplace_back();
  Shape shape = call.input(0).shape();
  shape.back() = std::ssize(kept);
  call.set_output(0, Tensor::of(shape, kept));
}

constexpr auto kConcatenate = [](const std::string& a, const std::string& b) {
  // A few dozen nodes that each double a string would fill the memory.
  constexpr size_t kMostBytes = size_t{1} << 26;
  require(a.size() + b.size() <= kMostBytes, "a joined string may have at most {} bytes, got {}", kMostBytes,
          a.size() + b.size());
  return a + b;
};

}  // namespace

void register_strings(OpRegistry& ops) {
  ops.add("StringConcat", binary(20, TypeList<std::string>(), kConcatenate));
  ops.add("StringSplit", {.since = 20,
                          .outputs = {2},
                          .attributes = "delimiter maxsplit",
                          .types = [](Inference& node) { node.set_dtype(1, DType::Int64); },
                          .shapes = string_split_shapes,
                          .compute = string_split,
                          .data_dependent = true});
  ops.add("StringNormalizer", {.since = 10,
                               .attributes = "case_change_action is_case_sensitive locale stopwords",
                               .shapes = string_normalizer_shapes,
                               .compute = string_normalizer,
                               .data_dependent = true});
}

}  // namespace tenspeed
