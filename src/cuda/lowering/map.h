#pragma once

#include "cuda/lowering/array.h"
#include "cuda/stream.h"

namespace tenspeed::cuda {

/// Launches a kernel whose arguments start with a pointer for each of the operands.
template <class Arguments>
Launch launch_of(const Function& function, const Grid& grid, const Arguments& arguments,
                 std::span<const Array> operands, int site = 0) {
  std::vector<Place> places;
  for (size_t k = 0; k < std::min(operands.size(), std::size(arguments.pointers)); ++k)
    places.push_back(operands[k].place);
  const auto run = [&function, grid, filled = arguments, places = std::move(places), site](const Frame& frame) mutable {
    CudaStream& stream = CudaStream::of(frame);
    for (size_t k = 0; k < places.size(); ++k) filled.pointers[k] = places[k].in(frame);
    if constexpr (requires { filled.sink; }) filled.sink = stream.sink(site);
    stream.launch(function, grid, &filled);
  };
  return {.run = run, .can_be_replayed = true};
}

/// They share the workspace.
Launch in_sequence(std::vector<Launch> launches);

/// Generates a kernel that runs the same code for each element of a box. The source does not depend on sizes or
/// strides. Operands are numbered as they are added, and have strides for the box.
class Map {
 public:
  /// `site` is for the faults that the code reports to `a.sink`.
  Map(CudaDevice& device, Shape shape, int site = 0) : device_(device), shape_(std::move(shape)), site_(site) {}

  /// The code assigns `y`.
  Map& result(Array array) { return add(Role::Result, std::move(array)); }
  /// The code reads `xK`. An omitted operand reads as a float zero.
  Map& value(Array array) { return add(Role::Value, std::move(array)); }
  /// The code gets the pointer `pK`, to go on from.
  Map& pointer(Array array) { return add(Role::Pointer, std::move(array)); }
  /// The same for a table of Taps.
  Map& taps(Array array) { return add(Role::Taps, std::move(array)); }
  /// The code reads `iK`, its position on that axis.
  Map& position(size_t axis) { return add(Role::Position, position_on(shape_, axis)); }
  /// The code reads `nJ`. Numbers are counted apart from the operands.
  Map& number(int64_t value);
  Map& epilogue(const Epilogue& epilogue);

  /// For code with a long loop, a thread takes one element, and not a vector of them.
  Map& one_by_one();
  /// Threads follow the order of this operand's elements, and not that of the first.
  Map& led_by(size_t operand);

  Launch launch(std::string_view code);

 private:
  enum class Role : uint8_t { Result, Value, Pointer, Taps, Position };

  Map& add(Role role, Array array);
  std::string source(std::string_view code, int width) const;

  CudaDevice& device_;
  Shape shape_;
  int site_;
  std::vector<Role> roles_;
  std::vector<Array> operands_;
  MapArguments arguments_;
  size_t number_count_ = 0;
  size_t lead_ = 0;
  bool is_one_by_one_ = false;
};

/// Between two arrays of one shape.
Launch copy_launch(CudaDevice& device, const Array& from, const Array& to);

}  // namespace tenspeed::cuda
