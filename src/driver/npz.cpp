#include "driver/npz.h"

#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "support/error.h"
#include "support/file.h"
#include "support/math.h"

namespace carina::driver {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr size_t kMaxRank = 64;              // NumPy's own limit
constexpr uint64_t kMaxDeflateRatio = 1032;  // no deflate stream expands further

constexpr std::pair<std::string_view, ir::DType> kTypeCodes[] = {
    {"b1", ir::DType::kBool},    {"i1", ir::DType::kInt8},    {"u1", ir::DType::kUInt8},
    {"i2", ir::DType::kInt16},   {"u2", ir::DType::kUInt16},  {"i4", ir::DType::kInt32},
    {"u4", ir::DType::kUInt32},  {"i8", ir::DType::kInt64},   {"u8", ir::DType::kUInt64},
    {"f2", ir::DType::kFloat16}, {"f4", ir::DType::kFloat32}, {"f8", ir::DType::kFloat64}};

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// What follows `key` in a header, which is the text of a Python dictionary.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t name = header.find(fmt::format("'{}':", key));
  const size_t value = name == header.npos ? name : header.find_first_not_of(' ', name + key.size() + 3);
  if (value == header.npos) refuse("its header has no {}", key);
  return header.substr(value);
}

ir::Ints parse_dims(std::string_view tuple) {
  tuple = tuple.substr(0, tuple.find(')'));
  ir::Ints dims;
  for (size_t at = 0; (at = tuple.find_first_not_of("(, ", at)) != tuple.npos;) {
    const auto [end, error] = std::from_chars(&tuple[at], tuple.data() + tuple.size(), dims.emplace_back());
    if (error != std::errc() || dims.back() < 0 || dims.size() > kMaxRank) refuse("its shape is malformed");
    at = end - tuple.data();
  }
  return dims;
}

Bytes from_column_major(const Bytes& data, const ir::Ints& dims, int element_bytes) {
  Bytes result(data.size());
  if (data.empty()) return result;
  ir::Ints strides(dims.size(), element_bytes), index(dims.size());
  for (size_t axis = dims.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * dims[axis - 1];
  for (size_t from = 0, to = 0; from < data.size(); from += element_bytes) {
    std::memcpy(&result[to], &data[from], element_bytes);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      to += strides[axis];
      if (++index[axis] < dims[axis]) break;
      to -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

// Byte strings come back as uint8. Text, objects and records come back without data, so that the archive's
// other arrays stay usable.
ir::Tensor parse_npy(Bytes file) {
  const size_t length_at = kMagic.size() + 2;
  if (file.size() < length_at + 4 || !text_of(file).starts_with(kMagic)) refuse("not a NumPy array");
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  size_t header_bytes = 0;
  std::memcpy(&header_bytes, &file[length_at], length_bytes);
  const size_t data_at = length_at + length_bytes + header_bytes;
  if (data_at > file.size()) refuse("its header is cut short");
  const std::string header(text_of(file).substr(length_at + length_bytes, header_bytes));

  const std::string_view descr = field(header, "descr");
  const auto* code = std::ranges::find_if(kTypeCodes, [&](const auto& row) {
    return descr.size() > 4 && descr.substr(2, 2) == row.first && descr[4] == '\'';
  });
  file.erase(file.begin(), file.begin() + data_at);
  if (descr.starts_with("'|S")) {
    const ir::Ints length{std::ssize(file)};
    return ir::Tensor::of_bytes(ir::DType::kUInt8, length, std::move(file));
  }
  if (code == std::end(kTypeCodes)) return {};
  const ir::Ints dims = parse_dims(field(header, "shape"));
  const int element_bytes = ir::size_of(code->second);
  const int64_t bytes = checked_mul(ir::element_count(dims), element_bytes);
  if (bytes != file.size()) refuse("it has {} bytes of data, but its shape needs {}", file.size(), bytes);

  if (descr[1] == '>') {
    for (auto at = file.begin(); at != file.end(); at += element_bytes) std::reverse(at, at + element_bytes);
  }
  if (field(header, "fortran_order").starts_with("True")) file = from_column_major(file, dims, element_bytes);
  return ir::Tensor::of_bytes(code->second, dims, std::move(file));
}

Bytes serialize_npy(const NpyFile& file) {
  std::string dims;
  for (const int64_t dim : file.dims) dims += fmt::format("{}, ", dim);
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({})}}", file.descr, dims);
  const size_t header_at = kMagic.size() + 4;
  header.resize(round_up(header_at + header.size() + 1, 64) - header_at, ' ');
  header.back() = '\n';
  Bytes bytes(kMagic.begin(), kMagic.end());
  bytes.insert(bytes.end(), {1, 0, uint8_t(header.size()), uint8_t(header.size() >> 8)});
  bytes.insert(bytes.end(), header.begin(), header.end());
  bytes.insert(bytes.end(), file.data.begin(), file.data.end());
  return bytes;
}

Bytes read_member(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, member.index, 0),
                                                                zip_fclose);
  if (!file) refuse("{}", zip_strerror(archive));
  Bytes bytes(member.size + 1);  // reading past the end makes libzip compare the checksum
  const int64_t count = zip_fread(file.get(), bytes.data(), bytes.size());
  if (count < 0 || zip_fread(file.get(), &bytes.back(), 1) < 0) refuse("{}", zip_file_strerror(file.get()));
  if (count != member.size) refuse("its size is not the {} bytes that the archive gives", member.size);
  bytes.pop_back();
  return bytes;
}

}  // namespace

std::vector<ir::Tensor> parse_npz(ByteSpan content) {
  zip_source_t* source = zip_source_buffer_create(content.data(), content.size(), 0, nullptr);
  const Archive archive(zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) zip_source_free(source);
  if (!archive || content.empty()) refuse("not an .npz archive, or a damaged one; numpy.savez writes them");

  std::vector<zip_stat_t> members(zip_get_num_entries(archive.get(), 0));
  uint64_t room = std::min<uint64_t>(kMaxFileBytes, content.size() * kMaxDeflateRatio);
  for (size_t i = 0; i < members.size(); ++i) {
    if (zip_stat_index(archive.get(), i, 0, &members[i]) != 0) refuse("{}", zip_strerror(archive.get()));
    if (members[i].size > room) refuse("its arrays are past the limit of 2 GiB, or their sizes are damaged");
    room -= members[i].size;
  }

  std::vector<ir::Tensor> arrays;
  for (const zip_stat_t& member : members) {
    std::string_view name = member.name;
    if (!name.ends_with(kSuffix)) continue;
    name.remove_suffix(kSuffix.size());
    arrays.push_back(with_context(fmt::format("array \"{}\"", name),
                                  [&] { return parse_npy(read_member(archive.get(), member)); }));
    arrays.back().name = name;
  }
  return arrays;
}

std::vector<ir::Tensor> read_npz(const std::string& path) {
  const Bytes content = read_file(path);
  return with_context(path, [&] { return parse_npz(content); });
}

NpyFile NpyFile::of(const ir::Tensor& array) {
  const auto* code = std::ranges::find(kTypeCodes, array.dtype(), [](const auto& row) { return row.second; });
  if (code == std::end(kTypeCodes))
    refuse("\"{}\": NumPy has no type {}", array.name, name_of(array.dtype()));
  const char order = ir::size_of(array.dtype()) == 1 ? '|' : '<';
  return {array.name, order + std::string(code->first), array.dims(), *array.data};
}

Bytes serialize_npz(std::span<const NpyFile> files) {
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> output(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_source_keep(output.get());  // the archive takes one reference
  Archive archive(zip_open_from_source(output.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  CARINA_ASSERT(archive != nullptr);

  std::vector<Bytes> contents;  // libzip reads them when it closes the archive
  for (const NpyFile& file : files) {
    const Bytes& bytes = contents.emplace_back(serialize_npy(file));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const int64_t index = zip_file_add(archive.get(), (file.name + std::string(kSuffix)).c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      refuse("array \"{}\": {}", file.name, zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    zip_file_set_dostime(archive.get(), index, 0, 1 << 5 | 1, 0);  // 1980-01-01, for equal bytes on every run
  }
  if (zip_close(archive.get()) != 0) refuse("cannot make the archive: {}", zip_strerror(archive.get()));
  std::ignore = archive.release();  // zip_close freed it

  zip_stat_t stat;
  if (zip_source_stat(output.get(), &stat) != 0 || zip_source_open(output.get()) != 0) {
    refuse("there are no arrays to write");
  }
  Bytes bytes(stat.size);
  zip_source_read(output.get(), bytes.data(), bytes.size());
  zip_source_close(output.get());
  return bytes;
}

Bytes serialize_npz(std::span<const ir::Tensor> arrays) {
  std::vector<NpyFile> files;
  for (const ir::Tensor& array : arrays) {
    NpyFile file = NpyFile::of(array);
    // A model may leave outputs unnamed, or give two the same name.
    if (file.name.empty() || std::ranges::count(files, file.name, &NpyFile::name) != 0) {
      file.name = fmt::format("arr_{}", files.size());
    }
    files.push_back(std::move(file));
  }
  return serialize_npz(files);
}

std::vector<ir::Tensor> select_arrays(std::span<const ir::Tensor> arrays,
                                      std::span<const std::string> names) {
  std::vector<ir::Tensor> selected;
  for (const std::string& name : names) {
    const std::string by_position = fmt::format("arr_{}", selected.size());
    auto found = std::ranges::find(arrays, name, &ir::Tensor::name);
    if (found == arrays.end()) found = std::ranges::find(arrays, by_position, &ir::Tensor::name);
    if (found == arrays.end() && names.size() == 1) {  // the lone array, or the x of a data set
      found = arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, "x", &ir::Tensor::name);
    }
    if (found == arrays.end()) {
      std::string present;
      for (const ir::Tensor& array : arrays) present += fmt::format(" \"{}\"", array.name);
      refuse("no array is named \"{}\" or {}; there are:{}", name, by_position, present);
    }
    if (!found->is_constant()) refuse("array \"{}\" does not hold plain numbers", found->name);
    selected.push_back(*found);
    selected.back().name = name;
  }
  return selected;
}

}  // namespace carina::driver
