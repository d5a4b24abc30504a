// Picks the scan that suits a layout.
#pragma once

#include "cuda/scan_lanes.cuh"
#include "cuda/scan_strips.cuh"
#include "cuda/scan_tiles.cuh"

namespace ortmetrics::cuda {

template <class Rule, class Scores>
void enqueue_scan(const Rule& rule, const Scores& scores, Launch& launch) {
  const Layout& layout = rule.job.layout;
  const Tensors tensors(rule, scores);
  const bool short_rows = has_short_rows(layout, tensors);
  if constexpr (Scores::kVectorSize != 0) {
    // Rows of whole vectors have no ends to read singly, however short they are.
    if (layout.inner == 1 && scores.vectors_line_up() &&
        (!short_rows || layout.classes % Scores::kVectorSize == 0)) {
      return enqueue_lanes(rule, scores, launch);
    }
  }
  if (short_rows) return enqueue_tiles(rule, scores, tensors, launch);
  enqueue_strips(rule, scores, tensors, launch);
}

}  // namespace ortmetrics::cuda
