#include "cli/plot.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/present/table.h"
#include "support/join.h"

namespace carina::cli {
namespace {

constexpr int kPanelWidth = 420, kPanelHeight = 280, kColumns = 2, kLineHeight = 18;
constexpr int kLeft = 60, kRight = kPanelWidth - 20, kTop = 34, kBottom = kPanelHeight - 42;

using Points = std::vector<PlotPoint>;

std::string escaped(std::string_view text) {
  return join(driver::printable(text), "", [](char letter) {
    return letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  });
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>\n", x, y, anchor, escaped(text));
}

std::string colour(size_t series) {
  return fmt::format("hsl({},65%,{}%)", (210 + series * 137) % 360, 38 + series % 3 * 8);
}

// From 0 to a round number above the largest value.
struct Axis {
  Axis(double largest, double from, double to) : from(from), to(to) {
    const double wanted = std::max(largest, 1e-6) / 5;
    step = std::pow(10, std::floor(std::log10(wanted)));
    step *= wanted > 5 * step ? 10 : wanted > 2 * step ? 5 : wanted > step ? 2 : 1;
    steps = static_cast<int>(largest / step) + 1;
  }
  double at(double value) const { return from + (to - from) * value / (step * steps); }

  double from, to, step;
  int steps;
};

std::string frame(const Axis& x, const Axis& y) {
  std::string svg = label((kLeft + kRight) / 2.0, kPanelHeight - 10, "middle", "SRAM, KiB") +
                    label(kLeft - 6, kTop - 14, "end", "ms");
  for (int i = 0; i <= x.steps; ++i) {
    svg += fmt::format("<path stroke='#ddd' d='M{:.1f} {}V{}'/>", x.at(i * x.step), kTop, kBottom);
    svg += label(x.at(i * x.step), kBottom + 14, "middle", fmt::format("{:g}", i * x.step));
  }
  for (int i = 0; i <= y.steps; ++i) {
    svg += fmt::format("<path stroke='#ddd' d='M{} {:.1f}H{}'/>", kLeft, y.at(i * y.step), kRight);
    svg += label(kLeft - 6, y.at(i * y.step) + 4, "end", fmt::format("{:g}", i * y.step));
  }
  return svg;
}

std::string panel(const Points& points, const std::vector<std::string>& series) {
  const Axis x(std::ranges::max(points, {}, &PlotPoint::sram_bytes).sram_bytes / 1024, kLeft, kRight);
  const Axis y(std::ranges::max(points, {}, &PlotPoint::seconds).seconds * 1e3, kBottom, kTop);
  std::string svg = frame(x, y) + "<g font-weight='bold'>" +
                    label((kLeft + kRight) / 2.0, kTop - 14, "middle", points[0].panel) + "</g>";
  for (size_t index = 0; index < series.size(); ++index) {
    std::string line, dots;
    for (const PlotPoint& point : points) {
      if (point.series != series[index]) continue;
      const double at_x = x.at(point.sram_bytes / 1024), at_y = y.at(point.seconds * 1e3);
      line += fmt::format("{:.1f},{:.1f} ", at_x, at_y);
      dots += fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4'><title>{}</title></circle>", at_x, at_y,
                          escaped(point.series));
    }
    svg += fmt::format("<g fill='{0}'><polyline fill='none' stroke='{0}' points='{1}'/>{2}</g>\n",
                       colour(index), line, dots);
  }
  return svg;
}

}  // namespace

std::string plot_svg(std::vector<PlotPoint> points) {
  std::vector<std::string> series;
  for (const PlotPoint& point : points) {
    if (std::ranges::count(series, point.series) == 0) series.push_back(point.series);
  }
  std::ranges::stable_sort(points, {}, &PlotPoint::sram_bytes);
  std::map<std::string, Points> panels;
  for (const PlotPoint& point : points) panels[point.panel].push_back(point);

  std::string body;
  int count = 0;
  for (const auto& [name, members] : panels) {
    body += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", count % kColumns * kPanelWidth,
                        count / kColumns * kPanelHeight, panel(members, series));
    ++count;
  }
  int y = (count + kColumns - 1) / kColumns * kPanelHeight;
  for (size_t index = 0; index < series.size(); ++index) {
    y += kLineHeight;
    body += fmt::format("<circle cx='{}' cy='{}' r='4' fill='{}'/>", kLeft, y - 4, colour(index));
    body += label(kLeft + 10, y, "start", series[index]);
  }
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='11'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
      kColumns * kPanelWidth, y + kLineHeight, body);
}

}  // namespace carina::cli
