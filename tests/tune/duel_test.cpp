#include "diagnose/tune/duel.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tenspeed::diagnose::tuning {
namespace {

/// Each turn is off by about 10%, and 3% slower than the one before.
class NoisyMachine {
 public:
  std::function<double()> costing(double cost) {
    return [this, cost] { return cost * (drift_ *= 1.03) * std::exp(noise_(generator_)); };
  }
  void restart() { drift_ = 1; }

 private:
  std::mt19937 generator_{1};
  std::normal_distribution<double> noise_{0, 0.1};
  double drift_ = 1;
};

/// Out of a thousand.
int wins(double true_gain, const DuelRules& rules) {
  NoisyMachine machine;
  int count = 0;
  for (int i = 0; i < 1000; ++i) {
    machine.restart();
    count += duel(machine.costing(true_gain), machine.costing(1), rules).is_beyond_noise() ? 1 : 0;
  }
  return count;
}

TEST(Duel, NoiseAndDriftSeldomWinAndARealGainDoes) {
  EXPECT_LT(wins(1, {}), 50);
  EXPECT_LT(wins(1, {.most_rounds = 20, .stops_when_clear = false}), 10);
  EXPECT_GT(wins(1.3, {}), 980);
  EXPECT_EQ(wins(0.7, {}), 0);
}

TEST(Duel, TheIntervalIsStudents) {
  const std::pair<int, double> from_a_table[] = {{3, 4.303}, {4, 3.182}, {6, 2.571}, {11, 2.228}, {21, 2.086}};
  for (const auto& [rounds, t] : from_a_table) {
    // Logarithms with the mean 1 and the sum of squares 2.
    std::vector<double> ratios(rounds, std::exp(1));
    ratios[0] = 1;
    ratios[1] = std::exp(2);
    const Gain gain = gain_from(ratios);
    EXPECT_NEAR(std::log(gain.estimate), 1, 1e-9);
    EXPECT_NEAR(std::log(gain.high / gain.low) / 2 / std::sqrt(2.0 / (rounds - 1) / rounds), t, 0.015 * t);
  }
}

TEST(Duel, TurnsAlternateAndThreeRoundsAreTheLeastThatCanWin) {
  std::string turns;
  const auto turn = [&](char who, double cost) {
    return [&turns, who, cost] {
      turns += who;
      return cost;
    };
  };
  const Gain gain = duel(turn('h', 2), turn('c', 1), {});
  EXPECT_EQ(turns, "hcchhc");
  EXPECT_TRUE(gain.is_beyond_noise());
  EXPECT_DOUBLE_EQ(gain.estimate, 2);
  EXPECT_FALSE(duel(turn('h', 2), turn('c', 1), {.has_time = [](int rounds) { return rounds < 2; }}).is_beyond_noise());
  EXPECT_FALSE(duel(turn('h', 1.02), turn('c', 1), {}).is_beyond_noise());
}

}  // namespace
}  // namespace tenspeed::diagnose::tuning
