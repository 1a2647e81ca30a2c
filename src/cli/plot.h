#pragma once

#include <string>
#include <vector>

namespace carina::cli {

struct PlotPoint {
  std::string panel, series;
  double sram_bytes = 0, seconds = 0;
};

// An SVG with a panel of time against SRAM for each model, and a line for each series.
std::string plot_svg(std::vector<PlotPoint> points);

}  // namespace carina::cli
