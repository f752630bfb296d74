#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

/// The pool of n-grams as a tree of their prefixes. Node 0 is the root.
template <class Token>
class NgramTree {
 public:
  static constexpr int64_t kNone = -1;

  template <class Item>
  NgramTree(std::span<const Item> pool, std::span<const int64_t> starts, std::span<const int64_t> columns) {
    size_t ngram = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t first = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
      require(first >= 0 && first <= end && end <= std::ssize(pool) && (end - first) % length == 0,
              "ngram_counts must mark whole {}-grams in the pool of {}, got {} to {}", length, pool.size(), first, end);
      for (int64_t i = first; i < end; i += length) {
        require(ngram < columns.size(), "the pool has more n-grams than the {} ngram_indexes", columns.size());
        add(pool.subspan(i, length), columns[ngram++]);
      }
    }
  }

  int64_t child(int64_t node, Token token) const {
    const auto found = children_.find({node, token});
    return found == children_.end() ? kNone : found->second;
  }
  int64_t column(int64_t node) const { return columns_[node]; }

 private:
  template <class Item>
  void add(std::span<const Item> ngram, int64_t column) {
    int64_t node = 0;
    for (const Item& item : ngram) {
      const auto [entry, is_new] = children_.try_emplace({node, item}, std::ssize(columns_));
      if (is_new) columns_.push_back(kNone);
      node = entry->second;
    }
    columns_[node] = column;
  }

  std::map<std::pair<int64_t, Token>, int64_t> children_;
  std::vector<int64_t> columns_ = {kNone};
};

void tf_idf_shapes(Inference& node) {
  const Operation& op = node.op;
  require(node.rank(0) == 1 || node.rank(0) == 2, "the input must be [C] or [N,C], got {}", node.dims(0));
  expect_dtype(node, 0, "the input", {DType::String, DType::Int32, DType::Int64});
  const std::string_view mode = op.get_string("mode");
  require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode must be 'TF', 'IDF' or 'TFIDF', got '{}'", mode);
  const int64_t shortest = op.get_int("min_gram_length");
  const int64_t longest = op.get_int("max_gram_length");
  require(shortest >= 1 && shortest <= longest, "the n-gram lengths must rise from 1 or more, got {} and {}", shortest,
          longest);
  require(op.get_int("max_skip_count") >= 0, "max_skip_count must not be negative, got {}",
          op.get_int("max_skip_count"));
  const std::span<const int64_t> columns = op.get_ints("ngram_indexes");
  require(!columns.empty() && std::ranges::min(columns) >= 0, "ngram_indexes must be a list of output positions");
  const int64_t width = checked_add(std::ranges::max(columns), 1);
  const int64_t weights = std::ssize(op.get_floats("weights"));
  require(weights == 0 || weights == std::ssize(columns), "expected {} weights, got {}", columns.size(), weights);
  Dims dims = node.dims(0);
  dims.back() = width;
  node.set_dims(0, std::move(dims));
}

template <class Token, class Item>
void count_ngrams(const Operation& op, std::span<const Item> pool, const Tensor& x, Tensor& y) {
  const NgramTree<Token> tree(pool, op.get_ints("ngram_counts"), op.get_ints("ngram_indexes"));
  const int64_t size = x.shape().back();
  const int64_t width = y.shape().back();
  const int64_t shortest = op.get_int("min_gram_length");
  const int64_t longest = op.get_int("max_gram_length");
  const int64_t most_skipped = std::min(op.get_int("max_skip_count"), size);
  const auto count_from = [&](const Item* row, int64_t first, int64_t skipped, float* counts) {
    int64_t node = 0;
    for (int64_t i = first, length = 1; i < size && length <= longest; i += skipped + 1, ++length) {
      node = tree.child(node, row[i]);
      if (node == tree.kNone) return;
      const bool is_new = length > 1 || skipped == 0;  // skipping does not make a unigram another one
      if (length >= shortest && is_new && tree.column(node) != tree.kNone) ++counts[tree.column(node)];
    }
  };
  for (int64_t row = 0; row < y.size() / width; ++row) {
    for (int64_t skipped = 0; skipped <= most_skipped; ++skipped) {
      for (int64_t first = 0; first < size; ++first) {
        count_from(x.data<Item>() + row * size, first, skipped, y.data<float>() + row * width);
      }
    }
  }
}

void tf_idf(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  const std::span<float> counts = y.span<float>();
  std::ranges::fill(counts, 0.0F);
  if (x.dtype() == DType::String) {
    count_ngrams<std::string_view>(call.op, call.op.get_strings("pool_strings"), x, y);
  } else {
    count_ngrams<int64_t>(call.op, call.op.get_ints("pool_int64s"), convert(x, DType::Int64), y);
  }
  const std::string_view mode = call.op.get_string("mode");
  if (mode == "TF") return;
  const bool only_presence = mode == "IDF";
  const std::span<const int64_t> columns = call.op.get_ints("ngram_indexes");
  const std::span<const float> weights = call.op.get_floats("weights");
  std::vector<float> column_weights(y.shape().back(), 1);
  for (size_t i = 0; i < weights.size(); ++i) column_weights[columns[i]] = weights[i];
  for (size_t i = 0; i < counts.size(); ++i) {
    if (only_presence) counts[i] = std::min(counts[i], 1.0F);
    counts[i] *= column_weights[i % column_weights.size()];
  }
}

}  // namespace

void register_tf_idf(OpRegistry& ops) {
  ops.add("TfIdfVectorizer", {.since = 9,
                              .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts "
                                            "ngram_indexes pool_int64s pool_strings weights",
                              .types = outputs_are<DType::Float32>,
                              .shapes = tf_idf_shapes,
                              .compute = tf_idf});
}

}  // namespace tenspeed
