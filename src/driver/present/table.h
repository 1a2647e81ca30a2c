#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Text for people and for spreadsheets.
namespace carina::driver {

using Row = std::vector<std::string>;

std::string grouped(int64_t number);      // "1,234,567"
std::string duration(double seconds);     // "1.23 ms"
std::string percentage(double fraction);  // "88.2%"

// With control characters replaced, so that a name cannot steer a terminal.
std::string printable(std::string_view text);

// `alignment` has an 'l' or an 'r' for each column.
std::string format_table(const std::vector<Row>& rows, std::string_view alignment);

// Quoted where needed. Text that a spreadsheet would take for a formula gets an apostrophe before it.
std::string format_csv(const std::vector<Row>& rows);

}  // namespace carina::driver
