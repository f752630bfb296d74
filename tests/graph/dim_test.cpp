#include "graph/dim.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "tenspeed/error.h"

namespace tenspeed {
namespace {

const Dim kBatch = Dim::size_symbol(1);
const Dim kLength = Dim::size_symbol(2);

TEST(Dim, ProvesWhatExportersRelyOn) {
  EXPECT_EQ(floor_div(kBatch * kLength * 768, kLength * kBatch * 64), 12);
  EXPECT_EQ(floor_div(kLength + 2 - 3, 1) + 1, kLength);
  EXPECT_EQ(floor_div(kLength + 2 - 3, 2) + 1, floor_div(kLength + 1, 2));
  EXPECT_EQ(kBatch + kLength, kLength + kBatch);
  EXPECT_EQ(broadcast(kBatch, 1), kBatch);
  EXPECT_TRUE(differ(kBatch, -1));
}

TEST(Dim, ClaimsNothingThatMayBeFalse) {
  EXPECT_NE(kBatch, kLength);
  EXPECT_FALSE(differ(kBatch, kLength));
  EXPECT_FALSE(differ(kBatch - 1, -1));
  EXPECT_NE(floor_div(kLength, 2) * 2, kLength);
  EXPECT_NE(Dim::unknown(), Dim::unknown());
}

TEST(Dim, RefusesOverflowAndDivisionByZero) {
  EXPECT_THROW(Dim(std::numeric_limits<int64_t>::max()) + 1, Error);
  EXPECT_THROW(floor_div(Dim(std::numeric_limits<int64_t>::min()), -1), Error);
  EXPECT_THROW(floor_div(kBatch, 0), Error);
}

TEST(Dim, AgreesWithTheValuesOfRandomExpressions) {
  struct Expression {
    Dim dim;
    int64_t value;
  };
  std::mt19937 random(0);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Expression> made;
    for (const Dim& symbol : {kBatch, kLength}) made.push_back({symbol, static_cast<int64_t>(random() % 5)});
    for (const int64_t constant : {-2, 1, 2, 3}) made.push_back({constant, constant});
    while (made.size() < 30) {
      const Expression a = made[random() % made.size()];
      const Expression b = made[random() % made.size()];
      if (std::abs(a.value) > 50 || std::abs(b.value) > 50) continue;
      const auto kind = random() % 6;
      if (kind == 0) made.push_back({a.dim + b.dim, a.value + b.value});
      if (kind == 1) made.push_back({a.dim - b.dim, a.value - b.value});
      if (kind == 2) made.push_back({a.dim * b.dim, a.value * b.value});
      if (kind == 3) made.push_back({min(a.dim, b.dim), std::min(a.value, b.value)});
      if (kind == 4) made.push_back({max(a.dim, b.dim), std::max(a.value, b.value)});
      if (kind == 5 && b.value != 0) {
        const double quotient = static_cast<double>(a.value) / static_cast<double>(b.value);
        made.push_back({floor_div(a.dim, b.dim), static_cast<int64_t>(std::floor(quotient))});
      }
    }
    for (const Expression& a : made) {
      ASSERT_TRUE(!a.dim.is_constant() || a.dim.value() == a.value) << trial;
      ASSERT_TRUE(!a.dim.is_nonnegative() || a.value >= 0) << trial;
      for (const Expression& b : made) {
        ASSERT_FALSE(a.value == b.value ? differ(a.dim, b.dim) : a.dim == b.dim) << trial;
      }
    }
  }
}

}  // namespace
}  // namespace tenspeed
