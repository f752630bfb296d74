#include "formats/npy.h"

#include "formats/scratch_folder.h"

namespace tenspeed {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& type, const std::string& shape, const std::string& elements, char version = 1,
                const std::string& fortran_order = "False") {
  std::string dict = "{'descr': " + type + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape + ", }";
  std::string length(version == 1 ? 2 : 4, '\0');
  dict.resize(128 - 8 - length.size() - 1, ' ');
  length[0] = static_cast<char>(dict.size() + 1);
  return "\x93NUMPY"s + version + '\0' + length + dict + '\n' + elements;
}

template <class T>
std::vector<T> elements(const Tensor& tensor) {
  return {tensor.span<T>().begin(), tensor.span<T>().end()};
}

class Npy : public ScratchFolder {
 protected:
  Tensor parse(const std::string& bytes) const {
    write("a.npy", bytes);
    return read_npy(path("a.npy"));
  }
  std::string serialize(const Tensor& tensor) const {
    write_npy(tensor, path("a.npy"));
    return read("a.npy");
  }
};

TEST_F(Npy, ReadsEveryVersion) {
  for (const char version : {char{1}, char{2}, char{3}}) {
    const Tensor tensor = parse(npy("'<i2'", "(2, 1)", "\1\0\xff\xff"s, version));
    EXPECT_EQ(to_string(tensor), "int16 [2,1]");
    EXPECT_EQ(elements<int16_t>(tensor), (std::vector<int16_t>{1, -1}));
  }
}

TEST_F(Npy, ReadsScalarsAndEmptyArrays) {
  const Tensor scalar = parse(npy("'|b1'", "()", "\7"));
  EXPECT_EQ(to_string(scalar), "bool []");
  EXPECT_EQ(*static_cast<const char*>(scalar.raw()), 1);
  EXPECT_EQ(to_string(parse(npy("'<f8'", "(0, 3)", ""))), "float64 [0,3]");
}

TEST_F(Npy, ReadsFortranOrder) {
  const Tensor tensor = parse(npy("'|u1'", "(2, 3)", "\1\4\2\5\3\6", 1, "True"));
  EXPECT_EQ(elements<uint8_t>(tensor), (std::vector<uint8_t>{1, 2, 3, 4, 5, 6}));
}

TEST_F(Npy, SwapsEachHalfOfABigEndianComplexNumber) {
  const Tensor tensor = parse(npy("'>c8'", "(1,)", "\x3f\x80\0\0\xc0\0\0\0"s));
  EXPECT_EQ(static_cast<const float*>(tensor.raw())[0], 1);
  EXPECT_EQ(static_cast<const float*>(tensor.raw())[1], -2);
}

TEST_F(Npy, ReadsStrings) {
  using Strings = std::vector<std::string>;
  EXPECT_EQ(elements<std::string>(parse(npy("'|S3'", "(2,)", "a\0b\0\0\0"s))), (Strings{"a\0b"s, ""}));
  EXPECT_EQ(elements<std::string>(parse(npy("'>U2'", "(1,)", "\0\1\xf6\0\0\0\0\0"s))), Strings{"\U0001F600"});
}

TEST_F(Npy, WritesAsNumPyDoes) {
  EXPECT_EQ(serialize(Tensor::of<int16_t>({2}, {1, -1})), npy("'<i2'", "(2,)", "\1\0\xff\xff"s));
  EXPECT_EQ(serialize(Tensor::scalar(1.0F)), npy("'<f4'", "()", "\0\0\x80\x3f"s));
  EXPECT_EQ(serialize(Tensor::of<std::string>({1, 2}, {"é", ""})), npy("'<U1'", "(1, 2)", "\xe9\0\0\0\0\0\0\0"s));
}

TEST_F(Npy, RefusesByName) {
  expect_error("an object array", [&] { parse(npy("'|O'", "(1,)", "")); });
  expect_error("a structured array", [&] { parse(npy("[('a', '<f4')]", "(1,)", "")); });
  expect_error("the type '<M8[ns]'", [&] { parse(npy("'<M8[ns]'", "(1,)", "")); });
  expect_error("a .npz archive", [&] { parse("PK\3\4"); });
  expect_error("version 1, 2 or 3, got 4", [&] { parse(npy("'<f4'", "()", "", 4)); });
  expect_error("expected a size", [&] { parse(npy("'<f4'", "(-1,)", "")); });
  expect_error("expected 4000000000000 bytes of elements, got 0", [&] { parse(npy("'<f4'", "(1000000000000,)", "")); });
  expect_error("cannot hold bfloat16", [&] { serialize(Tensor::zeros(DType::BFloat16, {1})); });
  expect_error("expected UTF-8", [&] { serialize(Tensor::scalar("\xff"s)); });
}

TEST_F(Npy, RefusesEveryPrefix) {
  const std::string whole = npy("'<i2'", "(2,)", "abcd");
  for (size_t length = 0; length < whole.size(); ++length) {
    expect_error("a.npy: ", [&] { parse(whole.substr(0, length)); });
  }
}

}  // namespace
}  // namespace tenspeed
