#include "simulator/timing/axi.h"

#include "support/math.h"

namespace carina::sim::timing {

Access access_of(const Range& range) {
  return {.region = range.region, .offset = range.offset, .run_bytes = range.bytes};
}

Access access_of(const DmaOp& dma, const DmaSide& side) {
  return {.region = side.region,
          .offset = side.offset,
          .run_bytes = dma.row_bytes,
          .loops = {{{dma.rows, side.row_stride}, {dma.planes, side.plane_stride}}}};
}

Access access_of(const FeatureMap& map, const Box& box) {
  if (map.place != Place::kMemory || box.empty()) return {};
  const Access::Loop rows{box.height(), map.stride_y};
  const int64_t groups = int64_t{box.height()} * box.width() * ceil_div(box.depth(), 16);
  if (map.bricks) {
    const int first = box.c0 / 16;
    return {.region = map.region,
            .offset = map.address(box.y0, box.x0, first * 16),
            .run_bytes = int64_t{box.width()} * 16 * map.element_bytes,
            .loops = {{{ceil_div(box.c1, 16) - first, map.stride_c}, rows}},
            .pixel_groups = groups};
  }
  const int64_t pixel_bytes = int64_t{box.depth()} * map.element_bytes;
  const bool dense = map.stride_x == pixel_bytes;
  return {.region = map.region,
          .offset = map.address(box.y0, box.x0, box.c0),
          .run_bytes = dense ? pixel_bytes * box.width() : pixel_bytes,
          .loops = {{{dense ? 1 : box.width(), map.stride_x}, rows}},
          .pixel_groups = groups};
}

double AxiPort::next_opening(Lane& lane, Direction& way, double time) const {
  for (;; time = way.period_start + port_.period) {
    if (time >= way.period_start + port_.period) {
      const double passed = std::max(1.0, std::floor((time - way.period_start) / port_.period));
      way.period += static_cast<uint64_t>(passed);
      way.period_start += passed * port_.period;
    }
    Budget& budget = lane.budget(way);
    if (budget.period != way.period) budget = {.period = way.period};
    if (time - way.period_start < port_.pulse_on && budget.beats < port_.beats_per_period) return time;
  }
}

}  // namespace carina::sim::timing
