// Prefetches the next piece a little at a time, so that memory stays busy during arithmetic.
#pragma once

#include "cpu/plan.h"

namespace ortmetrics::cpu {

// Low locality was up to 9% quicker on AMD Zen 3.
OM_SHARED void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

// A loop calls next() once for each step that it takes.
struct Prefetcher {
  OM_SHARED void next() {
    prefetch(address);
    address += step;
  }

  const char* address;
  int64_t step;
};

class Lookahead {
 public:
  Lookahead(const Array& scores, const Plan& plan, const Piece& piece, const Piece& next)
      : size_(size_of(scores.type)),
        start_(scores.as<char>() + (next.first_score * size_)),
        stride_(plan.blocks_per_slab != 0 ? plan.layout.inner * size_ : 0),
        band_ahead_(scores.as<char>() +
                    ((piece.first_score + (plan.band * plan.layout.inner)) * size_)),
        rows_(piece.rows),
        in_place_(plan.in_place),
        banded_(plan.band != 0),
        long_(int64_t{piece.rows} * piece.classes * size_ > kCachedPieceBytes) {}

  // Fetches only this piece's next band, if it has bands.
  Lookahead within() const {
    Lookahead own = *this;
    own.start_ = band_ahead_;
    if (!banded_) own.size_ = own.stride_ = 0;
    return own;
  }

  // A long piece would push the next one out of the cache before its turn.
  Lookahead for_one_pass() const { return banded_ && long_ ? within() : *this; }

  // For short rows, the next block's labels are much of what there is to read.
  Lookahead with_labels(const Array& labels, int64_t first_row) const {
    Lookahead both = *this;
    both.label_size_ = size_of(labels.type);
    both.labels_ = labels.as<char>() + (first_row * both.label_size_);
    return both;
  }

  OM_SHARED Prefetcher labels(int rows_per_step) const {
    return {labels_, rows_per_step * label_size_};
  }

  // Packing a piece, and the pass after it, each fetch half of the next.
  Lookahead half(int which, const Piece& piece) const {
    Lookahead half = *this;
    if (stride_ != 0 || in_place_) return half;
    half.start_ += which * (int64_t{piece.rows} * piece.classes * size_ / 2);
    half.halved_ = 1;
    return half;
  }

  // For a pass that is at element `first` of the piece, and takes `count` in each step.
  OM_SHARED Prefetcher from(int64_t first, int count) const {
    return {start_ + ((first * size_) >> halved_), (count * size_) >> halved_};
  }

  // For a pass that takes the vector of rows at `row` down a band of `lines` classes.
  OM_SHARED Prefetcher down(int row, int lanes, int first_class, int lines) const {
    if (stride_ != 0) return {start_ + (row * size_) + (first_class * stride_), stride_};
    return from((first_class * rows_) + (int64_t{row} * lines), lanes);
  }

  OM_SHARED void fetch(int64_t first, int count) const {
    const Prefetcher range = from(first, count);
    for (int64_t byte = 0; byte < range.step; byte += kLineBytes) prefetch(range.address + byte);
  }

 private:
  static constexpr int kCachedPieceBytes = 150'000;  // two fit in L2

  int64_t size_;
  const char* start_;
  int64_t stride_;  // between classes, where the piece is not fetched as one run
  const char* band_ahead_;
  int64_t rows_;
  bool in_place_;
  bool banded_;
  bool long_;
  int halved_ = 0;
  const char* labels_ = nullptr;
  int64_t label_size_ = 0;
};

}  // namespace ortmetrics::cpu
