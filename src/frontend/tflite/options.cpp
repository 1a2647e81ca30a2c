#include "frontend/tflite/options.h"

#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/reflection.h>
#include <schema_bfbs_generated.h>

#include <unordered_map>

#include "support/error.h"

namespace carina::frontend {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Table;
using reflection::Field;

const reflection::Schema& schema() { return *reflection::GetSchema(tflite::ModelBinarySchema::data()); }

struct Entry {
  OptionsType type;
  const reflection::Object* table = nullptr;
};

std::unordered_map<std::string_view, Entry> index_by_operator() {
  std::unordered_map<std::string_view, Entry> entries;
  for (const int which_union : {0, 1}) {
    const char* name = which_union == 0 ? "carina.tflite.BuiltinOptions" : "carina.tflite.BuiltinOptions2";
    for (const reflection::EnumVal* member : *schema().enums()->LookupByKey(name)->values()) {
      if (member->value() == 0) continue;
      const reflection::Object* table = schema().objects()->Get(member->union_type()->index());
      std::string_view ops = table->attributes()->LookupByKey("of")->value()->string_view();
      while (!ops.empty()) {
        const std::string_view op = ops.substr(0, ops.find(' '));
        entries[op] = {{which_union, static_cast<uint8_t>(member->value())}, table};
        ops.remove_prefix(std::min(ops.size(), op.size() + 1));
      }
    }
  }
  return entries;
}

Entry entry_of(std::string_view op) {
  static const auto entries = index_by_operator();
  const auto found = entries.find(op);
  return found == entries.end() ? Entry{} : found->second;
}

// Calls `visit` with a value of the C++ type of a scalar.
template <typename Visit>
auto with_scalar_type(reflection::BaseType type, Visit visit) {
  switch (type) {
    case reflection::Bool:
    case reflection::UByte: return visit(uint8_t{});
    case reflection::Byte: return visit(int8_t{});
    case reflection::Int: return visit(int32_t{});
    case reflection::UInt: return visit(uint32_t{});
    case reflection::Long: return visit(int64_t{});
    case reflection::Float: return visit(float{});
    default: internal_error("options.fbs has a field of type {}", reflection::EnumNameBaseType(type));
  }
}

template <typename T>
T default_of(const Field& field) {
  return std::is_floating_point_v<T> ? field.default_real() : field.default_integer();
}

const auto& enum_values(const Field& field) {
  return *schema().enums()->Get(field.type()->index())->values();
}

ir::Attribute read_vector(const Field& field, const Table* table) {
  return with_scalar_type(field.type()->element(), [&]<typename T>(T) -> ir::Attribute {
    const auto* stored = table ? table->GetPointer<const flatbuffers::Vector<T>*>(field.offset()) : nullptr;
    std::vector<T> values(stored ? stored->size() : 0);
    if (!values.empty()) std::memcpy(values.data(), stored->Data(), values.size() * sizeof(T));
    return std::conditional_t<std::is_floating_point_v<T>, ir::Floats, ir::Ints>(values.begin(),
                                                                                 values.end());
  });
}

ir::Attribute read_field(const Field& field, const Table* table) {
  const reflection::BaseType type = field.type()->base_type();
  if (type == reflection::Vector) return read_vector(field, table);
  if (type == reflection::String) return table ? GetString(flatbuffers::GetFieldS(*table, field)) : "";
  return with_scalar_type(type, [&]<typename T>(T) -> ir::Attribute {
    const T value = table ? table->GetField<T>(field.offset(), default_of<T>(field)) : default_of<T>(field);
    if constexpr (std::is_floating_point_v<T>) {
      return double{value};
    } else {
      if (field.type()->index() < 0) return type == reflection::Bool ? int64_t{value != 0} : int64_t{value};
      const reflection::EnumVal* named = enum_values(field).LookupByKey(int64_t{value});
      if (named == nullptr) refuse("option \"{}\" has the unknown value {}", field.name()->c_str(), value);
      return named->name()->str();
    }
  });
}

// What a table refers to is written before the table. Scalars give 0.
flatbuffers::uoffset_t write_referenced(FlatBufferBuilder& builder, const Field& field,
                                        const ir::Attributes& attributes) {
  const std::string_view name = field.name()->string_view();
  if (field.type()->base_type() == reflection::String) return builder.CreateString(attributes.text(name)).o;
  if (field.type()->base_type() != reflection::Vector) return 0;
  return with_scalar_type(field.type()->element(), [&]<typename T>(T) {
    const auto write = [&](const auto& values) {
      return builder.CreateVector(std::vector<T>(values.begin(), values.end())).o;
    };
    return std::is_floating_point_v<T> ? write(attributes.floats(name)) : write(attributes.ints(name));
  });
}

int64_t integer_of(const Field& field, const ir::Attributes& attributes) {
  const std::string_view name = field.name()->string_view();
  if (field.type()->index() < 0) return attributes.integer(name);
  const std::string text = attributes.text(name);
  for (const reflection::EnumVal* named : enum_values(field)) {
    if (named->name()->string_view() == text) return named->value();
  }
  refuse("option \"{}\" has the unknown value {}", name, text);
}

void write_scalar(FlatBufferBuilder& builder, const Field& field, const ir::Attributes& attributes) {
  with_scalar_type(field.type()->base_type(), [&]<typename T>(T) {
    const T value = std::is_floating_point_v<T> ? static_cast<T>(attributes.real(field.name()->string_view()))
                                                : static_cast<T>(integer_of(field, attributes));
    builder.AddElement<T>(field.offset(), value, default_of<T>(field));
  });
}

}  // namespace

OptionsType options_type(std::string_view op) { return entry_of(op).type; }

bool names_subgraph(std::string_view field) {
  return field.ends_with("_subgraph_index") || field == "subgraph";
}

ir::Attributes read_flexbuffer_options(ByteSpan options) {
  constexpr size_t kLargestMap = 4096;
  ir::Attributes attributes;
  std::vector<uint8_t> seen;  // keeps the verifier linear
  if (options.size() > kLargestMap || !flexbuffers::VerifyBuffer(options.data(), options.size(), &seen))
    return attributes;
  const flexbuffers::Map map = flexbuffers::GetRoot(options.data(), options.size()).AsMap();
  for (size_t i = 0; i < std::min(map.size(), map.Keys().size()); ++i) {
    // The verifier does not ensure that a key ends.
    const char* key = map.Keys()[i].AsKey();
    const std::string name(key, std::find(key, text_of(options).end(), '\0'));
    const flexbuffers::Reference value = map.Values()[i];
    if (value.IsFloat()) attributes.set(name, value.AsDouble());
    if (value.IsIntOrUint() || value.IsBool()) attributes.set(name, value.AsInt64());
  }
  return attributes;
}

ir::Attributes read_options(std::string_view op, const Table* table) {
  ir::Attributes attributes;
  if (const reflection::Object* type = entry_of(op).table) {
    for (const Field* field : *type->fields()) {
      if (!field->deprecated()) attributes.set(field->name()->str(), read_field(*field, table));
    }
  }
  return attributes;
}

flatbuffers::Offset<void> write_options(FlatBufferBuilder& builder, std::string_view op,
                                        const ir::Attributes& attributes) {
  const reflection::Object* type = entry_of(op).table;
  if (type == nullptr) return 0;
  std::vector<std::pair<const Field*, flatbuffers::uoffset_t>> fields;
  for (const Field* field : *type->fields()) {
    if (!attributes.has(field->name()->string_view())) continue;
    fields.emplace_back(field, write_referenced(builder, *field, attributes));
  }
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (const auto& [field, referenced] : fields) {
    if (referenced != 0) {
      builder.AddOffset(field->offset(), flatbuffers::Offset<void>(referenced));
    } else {
      write_scalar(builder, *field, attributes);
    }
  }
  return builder.EndTable(start);
}

}  // namespace carina::frontend
