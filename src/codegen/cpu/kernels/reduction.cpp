// The primitives that work along axes.
#include "codegen/cpu/kernels/kernels.h"

namespace carina::cpu {
namespace {

using Halide::Internal::make_const;

// The operand's axes that are kept and those that are reduced, each merged and never none.
struct Axes {
  Axes(const Site& site, const ir::Ints& axes) : kept(View::dense(site.operand(0).dims())), reduced(kept) {
    for (int64_t axis = 0; axis < std::ssize(kept.dims); ++axis) {
      (std::ranges::count(axes, axis) > 0 ? kept : reduced).dims[axis] = 1;
    }
    for (View* view : {&kept, &reduced}) {
      *view = view->merged();
      if (view->dims.empty()) *view = {{1}, {0}};
    }
  }

  View kept, reduced;
};

// A loop over all of a view, and the offset that it is at.
struct Walk {
  Walk(Kernel& kernel, const View& view, const std::string& name) {
    Halide::Region region;
    for (size_t axis = view.dims.size(); axis-- > 0;) region.emplace_back(0, kernel.size(view.dims[axis]));
    domain = RDom(region, name);
    offset = view.first == 0 ? Expr(0) : kernel.size(view.first);
    for (int i = 0; i < domain.dimensions(); ++i) offset += domain[i] * kernel.size(view.strides.rbegin()[i]);
  }

  RDom domain;
  Expr offset;
};

struct Reducer {
  Expr identity;
  Expr (*combine)(const Expr&, const Expr&);
};

Reducer reducer_of(const std::string& function, Type type) {
  if (function == "sum") return {make_const(type, 0), exact::add};
  if (function == "product") return {make_const(type, 1), exact::mul};
  if (function == "max") return {type.min(), exact::max};
  if (function == "min") return {type.max(), exact::min};
  refuse("\"{}\" is not a function that reduce knows", function);
}

// Each vector of results is accumulated in a register.
void schedule_across_results(Func total, const Func& result, const Kernel::VectorLoop& vector) {
  total.compute_at(result, vector.loop);
  if (vector.lanes == 1) return;
  total.vectorize(vector.axis);
  total.update().vectorize(vector.axis);
}

}  // namespace

Launch reduce_kernel(const Site& site) {
  const ir::Node& node = site.head();
  const std::string function = node.attributes.text("function");
  const ir::DType dtype = site.operand(0).dtype();
  const bool grows = function == "product" || (function == "sum" && ir::size_of(dtype) >= 4);
  const Type type = arithmetic_type(dtype, grows || site.result().dtype() == ir::DType::kInt64);
  const Reducer reducer = reducer_of(function, type);
  const Axes axes(site, node.attributes.ints("axes"));

  Kernel kernel(site, site.operand(0).element_count());
  const Index index = Kernel::loops(axes.kept.dims);
  const std::vector<Var> vars = vars_of(index);
  const Operand elements = kernel.operand(0);
  const Expr base = kernel.offset(index, axes.kept);
  const auto element = [&](const Expr& offset) {
    return input_stage(kernel, node, 0, elements(base + offset), type);
  };

  // A contiguous run is reduced lane by lane as far as whole vectors reach.
  const int lanes = kernel.machine().lanes();
  const bool is_by_lanes =
      kernel.is_tuned() && axes.reduced.strides.back() == 1 && axes.reduced.dims.back() >= lanes;
  View rest = axes.reduced;
  Func total = kernel.func("total"), partial = kernel.func("partial");
  const Var lane("partial_lane");
  if (is_by_lanes) {
    View vectors = axes.reduced;
    vectors.dims.back() /= lanes;
    vectors.strides.back() = lanes;
    rest.dims.back() %= lanes;
    rest.first = vectors.dims.back() * lanes;
    std::vector<Expr> at = {lane};
    at.insert(at.end(), vars.begin(), vars.end());
    partial(at) = reducer.identity;
    partial(at) = reducer.combine(partial(at), element(Walk(kernel, vectors, "vectors").offset + lane));
    std::vector<Expr> tree;
    for (int i = 0; i < lanes; ++i) {
      at[0] = i;
      tree.push_back(partial(at));
    }
    for (size_t i = 0; i + 1 < tree.size(); i += 2) tree.push_back(reducer.combine(tree[i], tree[i + 1]));
    total(vars) = tree.back();
  } else {
    total(vars) = reducer.identity;
  }
  if (!is_by_lanes || rest.dims.back() > 0) {
    total(vars) = reducer.combine(total(vars), element(Walk(kernel, rest, "rest").offset));
  }

  const Func result = store_fused(kernel, index, output_stage(kernel, node, total(vars)));
  const Kernel::VectorLoop vector =
      kernel.schedule_elementwise(index, axes.kept.strides.back() == 1 ? 2 * lanes : lanes);
  if (is_by_lanes) {
    total.compute_at(result, vector.loop);
    if (total.has_update_definition()) total.update().unscheduled();
    partial.compute_at(total, vars[0]).vectorize(lane).update().vectorize(lane);
  } else {
    schedule_across_results(total, result, vector);
  }
  return kernel.finish();
}

Launch argmax_kernel(const Site& site) {
  const ir::Node& node = site.head();
  const Axes axes(site, {node.attributes.integer("axis")});
  if (site.operand(0).element_count() == 0) refuse("an empty axis has no largest element");
  Kernel kernel(site, site.operand(0).element_count());
  const Index index = Kernel::loops(axes.kept.dims);
  const std::vector<Var> vars = vars_of(index);
  const Operand elements = kernel.operand(0);
  const ir::DType dtype = site.operand(0).dtype();
  const Expr base = kernel.offset(index, axes.kept);
  const Walk walk(kernel, axes.reduced, "along");

  Func best = kernel.func("best");
  // The index comes first: Halide may store a tuple's elements in order even though one reads another.
  best(vars) = {0, decode(elements(base), dtype)};
  const Expr value = decode(elements(base + walk.offset), dtype), wins = exact::less(best(vars)[1], value);
  best(vars) = {select(wins, walk.domain.x, best(vars)[0]), select(wins, value, best(vars)[1])};

  const Func result = store_fused(kernel, index, cast(type_of(site.result().dtype()), best(vars)[0]));
  schedule_across_results(best, result, kernel.schedule_elementwise(index, kernel.machine().lanes()));
  return kernel.finish();
}

// The running sums go to the scratch memory, and from there through the OutputStage.
std::vector<Launch> cumsum_kernels(const Site& site) {
  const ir::Node& node = site.head();
  const ir::Ints dims = site.result().dims();
  const auto axis = dims.begin() + node.attributes.integer("axis");
  const View view = View::dense(
      {ir::element_count({dims.begin(), axis}), *axis, ir::element_count({axis + 1, dims.end()})});
  const ir::DType dtype = site.operand(0).dtype();
  const Type type = arithmetic_type(dtype, ir::size_of(dtype) >= 4);

  Kernel sum(site, site.result().element_count());
  const Index index = Kernel::loops(view.dims);
  const std::vector<Var> vars = vars_of(index);
  const Operand elements = sum.operand(0);
  const Expr element = input_stage(sum, node, 0, elements(sum.offset(index, view)), type);
  Func running = sum.store(index, element, site.scratch_offset, view);
  const RDom i(1, sum.size(*axis - 1), "along");
  running(vars[0], i, vars[2]) = exact::add(running(vars[0], i - 1, vars[2]), running(vars[0], i, vars[2]));
  running.update().reorder(vars[0], i);

  Kernel finish(site, site.result().element_count());
  const Index flat = Kernel::loops({site.result().element_count()});
  const Func result = finish.store(flat, output_stage(finish, node, finish.scratch(type)(flat[0].at)));
  finish.schedule_elementwise(flat, finish.lanes_for(result.type()));
  return {sum.finish(), finish.finish()};
}

}  // namespace carina::cpu
