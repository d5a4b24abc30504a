// How a scan is cut up. It depends on the shape alone, so results do not depend on thread count.
#pragma once

#include "core/tensors.h"

namespace ortmetrics::cpu {

inline constexpr int kBlockRows = 512;
inline constexpr int kPieceElements = 32768;

// A block of rows, over a range of classes: the unit that the SIMD kernels take.
struct Piece {
  int64_t first_row;
  int rows;
  Class first_class;
  int classes;
};

struct Plan {
  // Contiguous rows of up to `short_row_classes` are transposed, and scanned across.
  Plan(const Layout& layout, int element_bytes, int short_row_classes);

  Piece first_piece(int64_t block, int64_t split) const;
  // The next piece of the same block and split; it has no classes when there is none.
  Piece next_piece(Piece piece, int64_t split) const;

  Layout layout;
  bool across;  // each SIMD lane holds its own row; otherwise vectors run along one row
  int block_rows;
  int piece_classes;
  int64_t blocks;
  int64_t blocks_per_task;
  int64_t splits;  // of the classes, when the blocks are too few to occupy the threads
  int64_t split_classes;
};

}  // namespace ortmetrics::cpu
