#pragma once

#include "ir/limits.h"
#include "support/error.h"

namespace carina::frontend {

// A small file can describe a huge graph, by naming one of its parts many times. This stops its import.
class Budget {
 public:
  explicit Budget(size_t file_bytes) { allow_for(file_bytes); }

  void allow_for(size_t file_bytes) { bytes_left_ += 16 * static_cast<int64_t>(file_bytes); }

  void spend_bytes(int64_t bytes) {
    if (bytes > bytes_left_) refuse("the model expands to far more data than its file holds");
    bytes_left_ -= bytes;
  }
  void spend_nodes(int64_t count) {
    nodes_ += count;
    if (nodes_ > ir::kMaxNodes) refuse("the model has more than {} nodes", ir::kMaxNodes);
  }
  void spend_tensors(int64_t count) {
    tensors_ += count;
    if (tensors_ > ir::kMaxTensors) refuse("the model has more than {} tensors", ir::kMaxTensors);
  }

  int64_t nodes() const { return nodes_; }
  int64_t tensors() const { return tensors_; }

 private:
  int64_t bytes_left_ = 256 << 20;
  int64_t nodes_ = 0, tensors_ = 0;
};

inline void check_rank(size_t rank) {
  if (rank > ir::kMaxRank) refuse("its rank is {}, and the limit is {}", rank, ir::kMaxRank);
}

inline void check_nesting(size_t depth) {
  if (depth > ir::kMaxNesting) refuse("subgraphs and functions nest more than {} deep", ir::kMaxNesting);
}

}  // namespace carina::frontend
