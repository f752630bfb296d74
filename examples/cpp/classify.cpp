// Gives a row of numbers to a model with one float32 input, and prints the class with the highest score.

#include <tenspeed/session.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

void classify(const std::string& path, const std::vector<float>& features) {
  const tenspeed::Session session(path, {.threads = 1});

  // The session reads the vector in place.
  const auto row = tenspeed::Tensor::borrow(tenspeed::DType::Float32, {1, std::ssize(features)}, features.data());
  const std::vector<tenspeed::Value> outputs = session.run({{session.inputs().at(0).name, row}});

  const std::span<const float> scores = outputs.at(0).tensor().span<float>();
  const auto best = std::max_element(scores.begin(), scores.end());
  if (best != scores.end()) std::printf("class %td, score %g\n", best - scores.begin(), *best);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fprintf(stderr, "usage: classify MODEL NUMBER...\n");
    return 2;
  }
  try {
    std::vector<float> features;
    for (int i = 2; i < argc; ++i) features.push_back(std::stof(argv[i]));
    classify(argv[1], features);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
