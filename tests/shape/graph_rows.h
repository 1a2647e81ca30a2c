#pragma once

// Whole graphs and what is inferred for their outputs. The fuzzer starts from these too.
namespace carina::shape::rows {

struct GraphRow {
  const char *name, *text, *outputs, *conditions = "";
};

inline constexpr GraphRow kGraphs[] = {
    {"a chain of shape arithmetic", R"(graph(%x: f32[N,C,H,W]) {
       %s = Shape(%x)  %n = Gather(%s, i64[] 0)  %hw = Slice(%s, i64[1] 2, i64[1] 4)  %area = ReduceProd(%hw)
       %first = Unsqueeze(%n, i64[1] 0)  %t = Concat(%first, i64[1] -1, %area) {axis=0}  %y = Reshape(%x, %t)
       return %y })",
     "f32[N,C,H*W]"},
    {"the same in TFLite", R"(graph(%x: i8[N,4,6]) {
       %s = SHAPE(%x)  %n = STRIDED_SLICE(%s, i32[1] 0, i32[1] 1, i32[1] 1) {shrink_axis_mask=1}
       %twice = MUL(%n, i32[] 2)  %t = PACK(%twice, i32[] -1)  %y = RESHAPE(%x, %t)
       return %y })",
     "i8[2*N,12]"},
    {"sizes that pass through floats", R"(graph(%x: f32[H,W]) {
       %s = Shape(%x)  %f = Cast(%s) {to=1}  %g = Div(%f, f32[] 4)  %h = Ceil(%g)  %t = Cast(%h) {to=7}
       %y = Resize(%x, _, _, %t)
       return %y })",
     "f32[(H + 3) // 4,(W + 3) // 4]"},
    {"PyTorch's expand", R"(graph(%x: f32[N,1]) {
       %s = Shape(%x) {end=1}  %t = Concat(%s, i64[1] -1) {axis=0}  %hole = Equal(%t, i64[] -1)
       %u = Where(%hole, i64[] 1, %t)  %y = Expand(f32[1,5] 0, %u)
       return %y })",
     "f32[N,5]"},
    {"one size from the data beside a known one", R"(graph(%k: i64[1]) {
       %t = Concat(i64[1] 3, %k) {axis=0}  %y = ConstantOfShape(%t)
       return %y })",
     "f32[3,_d0]"},
    {"conditions narrow the symbols", R"(graph(%x: f32[1,1,H]) {
       %a = Conv(%x, f32[1,1,3] 0)  %b = Conv(%a, f32[1,1,3] 0)  %y = Slice(%b, i64[1] 0, i64[1] 1, i64[1] 2)
       return %b, %y })",
     "f32[1,1,H - 4]; f32[1,1,1]", "H >= 5"},
    {"a size that may be 0 broadcasts to 0", R"(graph(%x: f32[N], %z: f32[M]) {
       %a = Slice(%x, i64[1] 1, i64[1] 9999999999)  %y = Add(%a, %z)
       return %y })",
     "f32[min(N - 1, 1)*max(M, N - 1)]", "M == N - 1 or N == 2 or M == 1"},
    {"sizes that had to be equal broadcast plainly", R"(graph(%a: f32[1,N], %b: f32[1,M]) {
       %c = Concat(%a, %b) {axis=0}  %y = Add(%a, %b)
       return %y })",
     "f32[1,N]", "M == N"},
    {"anonymous dimensions are distinct", R"(graph(%a: f32[?,?], %b: f32[a_0]) {
       %f = Flatten(%a) {axis=0}
       return %f, %b })",
     "f32[1,a_0_0*a_1]; f32[a_0]"},
    {"an If that the shapes decide", R"(graph(%x: f32[N,3]) {
       %s = Shape(%x) {start=1}  %c = Equal(%s, i64[1] 3)
       %y = If(%c, %x) {captures=1, then_branch=graph(%x) { %t = Shape(%x) return %t },
                                    else_branch=graph(%x) { %t = Shape(%x) {end=1} return %t }}
       %z = ConstantOfShape(%y)
       return %z })",
     "f32[N,3]"},
    {"an If on a symbol", R"(graph(%x: f32[N]) {
       %s = Shape(%x)  %c = Greater(%s, i64[1] 4)
       %y = If(%c) {then_branch=graph() { return f32[7] 0 }, else_branch=graph() { return f32[2] 0 }}
       return %y })",
     "f32[5*min(max(N - 4, 0), 1) + 2]"},
    {"an If on the data", R"(graph(%c: bool[]) {
       %y = If(%c) {then_branch=graph() { return f32[7,3] 0 }, else_branch=graph() { return f32[2,3] 0 }}
       return %y })",
     "f32[_d0,3]"},
    {"an If of which only one branch fits what follows", R"(graph(%x: f32[N,T]) {
       %s = Shape(%x) {start=1}  %c = Equal(%s, i64[1] 1)
       %y = If(%c, %x) {captures=1, then_branch=graph(%x) { %t = Squeeze(%x, i64[1] 1) return %t },
                                    else_branch=graph(%x) { return %x }}
       %u = Unsqueeze(%y, i64[1] 1)  %z = Gemm(%u, f32[1,4] 0)
       return %z })",
     "f32[N,4]", "T == 1"},
    {"a Loop that grows evenly", R"(graph(%x: f32[N,2], %t: f32[T]) {
       %count = Size(%t)
       %y, %all = Loop(%count, _, %x) {body=graph(%i, %go, %v) {
         %w = Concat(%v, f32[3,2] 0) {axis=0}  return %go, %w, f32[5] 0 }}
       return %y, %all })",
     "f32[N + 3*T,2]; f32[T,5]"},
    {"a short Loop that doubles", R"(graph(%x: f32[N]) {
       %y, %k = Loop(i64[] 3, bool[] 1, %x, i64[1] 1) {body=graph(%i, %go, %v, %n) {
         %w = Concat(%v, %v) {axis=0}  %m = Add(%n, %i)  return %go, %w, %m }}
       %z = ConstantOfShape(%k)
       return %y, %z })",
     "f32[8*N]; f32[4]"},
    {"a Loop that the data ends", R"(graph(%x: f32[N], %c: bool[]) {
       %y, %all = Loop(_, %c, %x) {body=graph(%i, %go, %v) { %w = Relu(%v) return %go, %w, %w }}
       return %y, %all })",
     "f32[N]; f32[_d0,N]"},
    {"WHILE", R"(graph(%x: f32[N,2]) {
       %i, %y = WHILE(i32[] 0, %x) {cond_subgraph_index=graph(%i, %v) { %c = LESS(%i, i32[] 9) return %c },
         body_subgraph_index=graph(%i, %v) { %j = ADD(%i, i32[] 1)  %w = CONCATENATION(%v, %v) return %j, %w }}
       return %i, %y })",
     "i32[]; f32[_d0,2]"},
    {"a variable that is read before it is assigned", R"(graph(%x: i8[N,3]) {
       %v = VAR_HANDLE() {shared_name="v"}  %old = READ_VARIABLE(%v)  %y = CONCATENATION(%old, %x) {axis=1}
       ASSIGN_VARIABLE(%v, %x)
       return %y })",
     "i8[N,6]"},
    {"a sequence", R"(graph(%x: f32[N,5]) {
       %parts = SplitToSequence(%x, i64[] 2) {axis=1}  %y = SequenceAt(%parts, i64[] -1)
       %more = SequenceInsert(%parts, %y)  %z = ConcatFromSequence(%more) {axis=1}
       return %y, %z })",
     "f32[N,1]; f32[N,6]"},
    {"a declared size is a condition", R"(graph(%x: f32[N]) { %y: f32[4] = Relu(%x) return %y })", "f32[4]",
     "N == 4"},
    {"a placeholder is not a value", R"(graph(%x: i8[?,3] stored(1, 3)) {
       %s = SHAPE(%x)  %y: i8[?,3] stored(1, 3) = FILL(%s, i8[] 0) return %y })",
     "i8[x_0,3]"},
};

}  // namespace carina::shape::rows
