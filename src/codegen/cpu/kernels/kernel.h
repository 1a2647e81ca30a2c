#pragma once

#include <Halide.h>

#include "codegen/cpu/launch.h"
#include "ir/primitives.h"
#include "support/math.h"

// What every kernel is built from. Only this folder includes Halide.h.
namespace carina::cpu {

using Halide::cast;
using Halide::Expr;
using Halide::Float;
using Halide::Func;
using Halide::Int;
using Halide::RDom;
using Halide::RVar;
using Halide::TailStrategy;
using Halide::Type;
using Halide::UInt;
using Halide::Var;

// How elements are held. Booleans are bytes, and 16-bit floats their bits.
Type type_of(ir::DType dtype);
ir::DType dtype_of(Type signed_or_float);

// Flat memory. Kernels do their own indexing, so that one order of loops serves any view of it.
struct Operand {
  Halide::Parameter buffer;

  Expr operator()(const Expr& index) const;
};

// A position in a row-major array, as the digits of a mixed-radix number: outermost first.
struct Digit {
  Expr at;
  int64_t size = 1;
};
using Index = std::vector<Digit>;

// Element (i, j, ...) of an array of `dims` lies at first + i * strides[0] + j * strides[1] + ...
struct View {
  ir::Ints dims, strides;
  int64_t first = 0;

  static View dense(const ir::Ints& dims);
  // Without axes of size 1, and with the axes merged that continue one another.
  View merged() const;
};

// A kernel's pipeline, and what each word of its arguments is.
struct Pipeline {
  enum class Source : uint8_t { kValue, kArenaOffset, kWeightsOffset };
  struct Argument {
    Halide::Parameter parameter;
    Source source;
    int word;
  };
  Func output;

  bool is_custom = false;
  std::vector<Argument> arguments;  // from word 1 on; word 0 is the parallel loop's iterations for each task
};

std::string describe(const Pipeline& pipeline);

// In a kernel that a user defined, an error is the user's.
[[noreturn]] void rethrow(const Halide::Error& error, bool is_custom);

class Kernel {
 public:
  // `work` counts operations. It decides whether the kernel is tuned, and into how many tasks it is cut.
  Kernel(const Site& site, int64_t work);

  const Site& site() const { return site_; }
  const Machine& machine() const { return site_.machine; }
  bool is_tuned() const { return is_tuned_; }
  void make_plain() { is_tuned_ = false; }

  // A value that is passed to the kernel, so that it can differ between users of one kernel.
  Expr integer(int64_t value, Type type = Int(32));
  Expr real(double value, Type type = Float(32));
  // A constant in a tuned kernel, and passed to a plain one.
  Expr size(int64_t value);

  Operand tensor(ir::TensorId id);
  Operand operand(size_t index) { return tensor(site_.head().inputs[index]); }
  Operand scratch(Type type);
  Operand constant(Type type, ByteSpan elements);
  template <typename T>
  Operand table(const std::vector<T>& elements) {
    return constant(Halide::type_of<T>(), bytes_of(elements));
  }
  // Each of `values`, converted to `type`.
  Operand table(Type type, const ir::Floats& values);

  // Where `index`, into an array with as many elements as the view, lies in the view.
  Expr offset(const Index& index, const View& view);

  // Halide would number equal names across the process, and equal kernels would look different.
  Func func(const std::string& name);
  // Variables for the axes of an array.
  static Index loops(const ir::Ints& dims);

  // The kernel's result: `value` for each `index`, whose digits are variables. It is dense, at the call's
  // output.
  Func store(const Index& index, const Expr& value);
  // Likewise, for a part of the memory at an arena offset. The view's axes are the digits.
  Func store(const Index& index, const Expr& value, int64_t arena_offset, const View& view);
  void set_result(Func result, int64_t arena_offset, const View& view);
  int64_t output_offset() const { return site_.offsets[site_.call.outputs[0]]; }

  // Threads may share the iterations of this loop of the result.
  void share(const Var& loop, int64_t iterations);

  // A schedule for a result whose elements are independent and cost about the same.
  // Gives the loop in which one vector is computed.
  struct VectorLoop {
    Var loop, axis;
    int lanes = 1;
  };
  VectorLoop schedule_elementwise(const Index& index, int lanes);
  // How many elements of `type` an elementwise loop should take at once.
  int lanes_for(Type type) const;

  Launch finish();

 private:
  Halide::Parameter pass(Type type, Pipeline::Source source, uint64_t bits);
  Expr coordinate(const Index& index, int64_t inner, int64_t size);

  const Site& site_;
  int64_t work_, iterations_ = 1;
  bool is_tuned_;
  int funcs_ = 0;
  std::shared_ptr<Pipeline> pipeline_ = std::make_shared<Pipeline>();
  std::vector<uint32_t> words_ = {0};
  std::map<ir::TensorId, Operand> tensors_;
};

// The variables of an index, innermost first as Halide has them.
std::vector<Var> vars_of(const Index& index);

// The widest vector, up to `lanes`, that fits in `size` elements.
int fitting_lanes(int64_t size, int lanes);

// The size, at most `limit`, that covers `size` in the fewest equal blocks with the least overlap.
int even_block(int64_t size, int64_t limit);

}  // namespace carina::cpu
