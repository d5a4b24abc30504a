#include "cpu/plan.h"

#include <algorithm>

namespace ortmetrics::cpu {
namespace {

// Chosen with scripts/benchmark on AMD Zen 3.
constexpr int kNarrowInner = 16;     // below this, a slab's rows leave most lanes empty
constexpr int kAcrossClasses = 64;   // fits the 8-bit counters of int8 lanes
constexpr int kAlongClasses = 4096;  // stays in L1 between the passes of a softmax
constexpr int64_t kSmallestTaskBytes = int64_t{128} << 10U;  // outweighs waking a thread
constexpr int64_t kMostTasks = 256;

}  // namespace

Plan::Plan(const Layout& layout, int element_bytes, int short_row_classes) : layout(layout) {
  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  across = layout.inner == 1 ? classes <= short_row_classes
                             : layout.inner >= kNarrowInner || classes <= kAcrossClasses;
  if (across) {
    piece_classes = static_cast<int>(std::min<int64_t>(classes, kAcrossClasses));
    block_rows = kBlockRows;
  } else {
    // A block holds whole slabs, so that each cache line is read once.
    const auto inner = static_cast<int>(layout.inner);
    piece_classes =
        static_cast<int>(std::min<int64_t>({classes, kAlongClasses, kPieceElements / inner}));
    const int rows = classes > piece_classes ? inner : kPieceElements / piece_classes;
    block_rows = std::min(rows, kBlockRows) / inner * inner;
  }
  blocks = ceil_div<int64_t>(layout.rows(), block_rows);

  const int64_t bytes = layout.rows() * ((classes * element_bytes) + int64_t{sizeof(int64_t)});
  const int64_t tasks = std::clamp<int64_t>(bytes / kSmallestTaskBytes, 1, kMostTasks);
  blocks_per_task = ceil_div(blocks, tasks);
  const int64_t pieces = ceil_div<int64_t>(classes, piece_classes);
  split_classes = ceil_div(pieces, std::max<int64_t>(tasks / blocks, 1)) * piece_classes;
  splits = ceil_div(classes, split_classes);
}

Piece Plan::first_piece(int64_t block, int64_t split) const {
  const int64_t first_row = block * block_rows;
  const auto rows = static_cast<int>(std::clamp<int64_t>(layout.rows() - first_row, 0, block_rows));
  return next_piece({first_row, rows, static_cast<Class>(split * split_classes), 0}, split);
}

Piece Plan::next_piece(Piece piece, int64_t split) const {
  const int64_t end = std::min<int64_t>((split + 1) * split_classes, layout.classes);
  piece.first_class += piece.classes;
  piece.classes = static_cast<int>(std::min<int64_t>(end - piece.first_class, piece_classes));
  return piece;
}

}  // namespace ortmetrics::cpu
