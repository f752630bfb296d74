#include "core/convert.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "core/minifloat.h"
#include "tenspeed/error.h"

namespace tenspeed {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class T>
Tensor vector_of(const std::vector<T>& elements) {
  return Tensor::of<T>({std::ssize(elements)}, elements);
}

template <class To>
std::vector<To> elements_as(const Tensor& tensor) {
  const Tensor converted = convert(tensor, kDTypeOf<To>);
  return std::vector<To>(converted.data<To>(), converted.data<To>() + converted.size());
}

double through(DType dtype, float value, bool saturate) {
  Tensor narrow(dtype, {});
  convert_into(Tensor::scalar(value), narrow, saturate);
  return double_at(narrow);
}

TEST(Convert, FloatToIntegerTruncatesAndIsAlwaysDefined) {
  const Tensor floats = vector_of<float>({-1.9F, 1.9F, kNan, 1e30F, -kInfinity});
  EXPECT_EQ(elements_as<int32_t>(floats), (std::vector<int32_t>{-1, 1, 0, INT32_MAX, INT32_MIN}));
  EXPECT_EQ(elements_as<int64_t>(floats), (std::vector<int64_t>{-1, 1, 0, INT64_MAX, INT64_MIN}));
  EXPECT_EQ(elements_as<uint64_t>(vector_of<double>({0x1.8p63, 1e30})),
            (std::vector<uint64_t>{uint64_t{3} << 62, UINT64_MAX}));
}

TEST(Convert, OnlyZeroIsFalse) {
  EXPECT_EQ(elements_as<bool>(vector_of<float>({-0.0F, 0.1F, kNan})), (std::vector<bool>{false, true, true}));
  EXPECT_EQ(elements_as<bool>(vector_of<int16_t>({0, 256})), (std::vector<bool>{false, true}));
}

TEST(Convert, NarrowerIntegersWrap) {
  const Tensor integers = vector_of<int16_t>({200, -9, 7});
  EXPECT_EQ(elements_as<int8_t>(integers), (std::vector<int8_t>{-56, -9, 7}));
  EXPECT_EQ(elements_as<int32_t>(convert(integers, DType::Int4)), (std::vector<int32_t>{-8, 7, 7}));
  EXPECT_EQ(elements_as<int32_t>(convert(integers, DType::UInt2)), (std::vector<int32_t>{0, 3, 3}));
}

TEST(Convert, LargeIntegersKeepTheirLowBits) {
  EXPECT_EQ(int_at(vector_of<uint64_t>({(uint64_t{1} << 60) + 1})), (int64_t{1} << 60) + 1);
  EXPECT_EQ(double_at(vector_of<uint64_t>({uint64_t{1} << 63})), 0x1p63);
}

TEST(Convert, SmallFloatsSaturateAtTheirPublishedMaxima) {
  EXPECT_EQ(through(DType::Float8E4M3FN, kInfinity, true), 448);
  EXPECT_EQ(through(DType::Float8E4M3FNUZ, 1e9F, true), 240);
  EXPECT_EQ(through(DType::Float8E5M2, -1e9F, true), -57344);
  EXPECT_EQ(through(DType::Float8E5M2FNUZ, 1e9F, true), 57344);
  EXPECT_EQ(through(DType::Float8E8M0, kInfinity, true), 0x1p127);
  EXPECT_EQ(through(DType::Float6E2M3, 1e9F, false), 7.5);
  EXPECT_EQ(through(DType::Float6E3M2, 1e9F, false), 28);
  EXPECT_EQ(through(DType::Float4E2M1, 1e9F, false), 6);
}

TEST(Convert, OverflowWithoutSaturationIsNotFinite) {
  EXPECT_TRUE(std::isnan(through(DType::Float8E4M3FN, 465, false)));
  EXPECT_EQ(through(DType::Float8E4M3FN, 464, false), 448);
  EXPECT_EQ(through(DType::Float8E5M2, 1e9F, false), kInfinity);
  EXPECT_EQ(through(DType::Float16, 65520, true), kInfinity);
  EXPECT_EQ(through(DType::Float16, 65519, true), 65504);
}

TEST(Convert, DoubleToHalfRoundsOnce) {
  // Through float32 this would first become the tie 1 + 2^-11, and then 1.
  EXPECT_EQ(double_at(convert(Tensor::scalar(1 + 0x1p-11 + 0x1p-40), DType::Float16)), 1 + 0x1p-10);
}

/// Every value of a 16-bit format, and the floats at and around the tie with its successor.
void expect_agreement(DType dtype, float (*to_float)(uint16_t), uint16_t (*from_float)(float)) {
  const Minifloat& format = *Minifloat::of(dtype);
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const float value = to_float(bits);
    if (std::isnan(format.decode(bits))) {
      ASSERT_TRUE(std::isnan(value) && std::isnan(to_float(from_float(value)))) << bits;
      continue;
    }
    ASSERT_EQ(value, format.decode(bits));
    ASSERT_EQ(from_float(value), bits);
    if (std::isinf(value)) continue;
    const auto tie = static_cast<float>((value + format.decode(bits + 1)) / 2);
    for (const float near : {std::nextafter(tie, -kInfinity), tie, std::nextafter(tie, kInfinity)}) {
      ASSERT_EQ(from_float(near), format.encode(near, false)) << near;
    }
  }
}

TEST(Convert, TheFastHalfConversionsAgreeWithTheGeneralOnes) {
  expect_agreement(DType::Float16, float16_to_float, float_to_float16);
  expect_agreement(DType::BFloat16, bfloat16_to_float, float_to_bfloat16);
}

TEST(Convert, RefusesWhatIsNotANumberOrNotThere) {
  EXPECT_THROW(convert(Tensor::scalar(std::string("1")), DType::Float32), Error);
  EXPECT_THROW(to_ints(Tensor::scalar(1.0F)), Error);
  EXPECT_THROW(double_at(vector_of<float>({})), Error);
  EXPECT_THROW(int_at(Tensor::scalar(1), -1), Error);
}

}  // namespace
}  // namespace tenspeed
