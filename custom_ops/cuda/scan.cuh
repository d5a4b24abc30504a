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
  if constexpr (Scores::kVectorSize != 0) {
    // A row's unaligned ends are read singly, which only a long row repays.
    constexpr int kLongRowBytes = 1100;  // chosen with scripts/benchmark on an H100
    const bool suits_vectors =
        layout.classes % Scores::kVectorSize == 0 ||
        int64_t{layout.classes} * tensors.score_bytes > kLongRowBytes / tensors.count;
    if (layout.inner == 1 && suits_vectors && scores.vectors_line_up()) {
      return enqueue_lanes(rule, scores, launch);
    }
  }
  if (has_short_rows(layout, tensors)) return enqueue_tiles(rule, scores, tensors, launch);
  enqueue_strips(rule, scores, tensors, launch);
}

}  // namespace ortmetrics::cuda
