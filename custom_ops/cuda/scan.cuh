// Picks the scan that suits a layout.
#pragma once

#include "cuda/scan_lanes.cuh"
#include "cuda/scan_tiles.cuh"

namespace ortmetrics::cuda {

template <class Rule, class Scores>
void enqueue_scan(const Rule& rule, const Scores& scores, Launch& launch) {
  if constexpr (Scores::kVectorSize != 0) {
    const Layout& layout = rule.job.layout;
    const bool vectors = layout.inner == 1 && scores.vectors_line_up();
    // Rows of whole vectors have no ends to read singly, and in a tile would share memory banks.
    const bool whole_vectors = vectors && layout.classes % Scores::kVectorSize == 0;
    if (!whole_vectors && fits_tile(layout, Scores::kElementBytes)) {
      return enqueue_tiles(rule, scores, launch);
    }
    if (vectors) return enqueue_lanes<true>(rule, scores, launch);
  }
  enqueue_lanes<false>(rule, scores, launch);
}

}  // namespace ortmetrics::cuda
