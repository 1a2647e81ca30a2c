#pragma once

#include "codegen/npu/schedule.h"
#include "codegen/npu/schedule/timeline.h"

namespace carina::npu {

// Fills in all of a schedule but its segments.
void describe(const Network& network, const Layout& layout, const Timeline& timeline, Schedule& schedule);

// The cascades and their layers, for people to read.
std::string text_of(const Network& network, const Layout& layout, const Schedule& schedule);

}  // namespace carina::npu
