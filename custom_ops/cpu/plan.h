// How a scan is cut up. It depends on the shape alone, so results do not depend on thread count.
#pragma once

#include <algorithm>

#include "core/tensors.h"

namespace ortmetrics::cpu {

inline constexpr int kLineBytes = 64;
inline constexpr int kPackedRows = 512;
inline constexpr int kPackedElements = 32768;
inline constexpr int kByteClasses = 126;  // in a piece, to fit the 8-bit counters of int8 lanes

// Each class of a strided block is then up to a page of memory.
constexpr int most_block_rows(int element_bytes) { return 4096 / std::max(element_bytes, 2); }

template <class T>
inline constexpr int kBlockRows = most_block_rows(sizeof(T));

// A block of rows, over a range of classes: the unit that the SIMD kernels take. The rows are whole
// slabs, or part of one.
struct Piece {
  int64_t first_row;
  int rows;
  Class first_class;
  int classes;
  int64_t first_score;
};

// What a kind of scan asks of its plan.
struct Needs {
  int element_bytes;
  int short_row_classes;  // contiguous rows up to this long are transposed, and scanned across
  bool reads_strided;     // so a piece of one slab need not be packed
};

struct Plan {
  Plan(const Layout& layout, const Needs& needs);

  // It has no rows past the last block.
  OM_SHARED Piece first_piece(int64_t block, int64_t split) const {
    const Layout::Start start = layout.start_of<int64_t>(block, block_rows, blocks_per_slab);
    const int64_t left = std::min(start.rows_left, layout.rows() - start.row);
    const auto rows = static_cast<int>(std::clamp<int64_t>(left, 0, block_rows));
    const int64_t first_class = split * split_classes;
    return next_piece({start.row, rows, static_cast<Class>(first_class), 0,
                       start.score + (first_class * layout.inner)},
                      split);
  }

  // The next piece of the same block and split; it has no classes when there is none.
  OM_SHARED Piece next_piece(Piece piece, int64_t split) const {
    const int64_t end = std::min<int64_t>((split + 1) * split_classes, layout.classes);
    piece.first_class += piece.classes;
    piece.first_score += piece.classes * layout.inner;
    piece.classes = static_cast<int>(std::min<int64_t>(end - piece.first_class, piece_classes));
    return piece;
  }

  bool whole_rows() const { return static_cast<Class>(piece_classes) == layout.classes; }

  Layout layout;
  bool across;    // each SIMD lane holds its own row; otherwise vectors run along one row
  bool in_place;  // the kernels read the tensor itself, and not a packed copy
  int band = 0;   // the classes to read side by side, where they are far apart and share cache sets
  int block_rows;
  int piece_classes;
  int64_t blocks;
  int64_t blocks_per_slab;  // 0 for whole slabs
  int64_t blocks_per_task;
  int64_t splits;  // of the classes, when the blocks are too few to occupy the threads
  int64_t split_classes;

 private:
  void cut_across(const Needs& needs);
  void cut_along(const Needs& needs);
};

}  // namespace ortmetrics::cpu
