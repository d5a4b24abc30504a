// Transposes a matrix whose cells are any number of bytes, into lines that have room to spare.
#if defined(OM_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_TRANSPOSE_INL_H
#undef OM_CPU_TRANSPOSE_INL_H
#else
#define OM_CPU_TRANSPOSE_INL_H
#endif

#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// to[column * stride + line * cell] = from[(line * width + column) * cell], all in bytes. A copy
// may read on as far as `end`, and write on to the end of a vector and into a few more columns.
struct Transposition {
  const uint8_t* from;
  const uint8_t* end;
  int lines;
  int width;
  int cell;
  uint8_t* to;
  int64_t stride;
  int first_element;  // for the lookahead: where the matrix starts in its piece
  int line_elements;

  HWY_INLINE const uint8_t* line(int i) const { return from + (int64_t{i} * width * cell); }

  HWY_INLINE void fetch(const Lookahead& lookahead, int first_line, int count) const {
    lookahead.fetch(first_element + (first_line * line_elements), count * line_elements);
  }

  // The lines after which `extra` more bytes can be read.
  HWY_INLINE int lines_with_room(int extra) const {
    if (HWY_LIKELY(end - line(lines) >= extra)) return lines;
    return static_cast<int>(std::max<int64_t>(end - from - extra, 0) / (int64_t{width} * cell));
  }

  void finish_exactly(int first_line) const {
    for (int i = first_line; i < lines; ++i) {
      for (int64_t column = 0; column < width; ++column) {
        std::memcpy(to + (column * stride) + (int64_t{i} * cell), line(i) + (column * cell), cell);
      }
    }
  }
};

template <int kBytes>
HWY_INLINE void copy_bytes(const uint8_t* from, uint8_t* to) {
  if constexpr (kBytes <= 16 || HWY_MAX_BYTES < kBytes) {
    std::memcpy(to, from, kBytes);
  } else {  // compilers split a longer memcpy
    const hn::CappedTag<uint8_t, kBytes> d;
    hn::StoreU(hn::LoadU(d, from), d, to);
  }
}

// Each copy runs over into the place of the next, which then overwrites it.
template <int kCopyBytes>
void transpose_by_copies(const Transposition job, const Lookahead lookahead) {
  const auto copy_lines = [&](int first, auto count) HWY_ATTR {
    job.fetch(lookahead, first, count);
    const uint8_t* from = job.line(first);
    uint8_t* to = job.to + (int64_t{first} * job.cell);
    const int64_t cell = job.cell;
    const int64_t line_bytes = job.width * cell;
    for (int column = 0; column < job.width; ++column, from += cell, to += job.stride) {
      for (int i = 0; i < count; ++i) {
        int byte = 0;
        do {
          copy_bytes<kCopyBytes>(from + (i * line_bytes) + byte, to + (i * cell) + byte);
          byte += kCopyBytes;
        } while (kCopyBytes > 16 && byte < cell);
      }
    }
  };
  const int lines = job.lines_with_room(kCopyBytes);
  int i = 0;
  for (; i + 4 <= lines; i += 4) copy_lines(i, std::integral_constant<int, 4>());
  for (; i < lines; ++i) copy_lines(i, std::integral_constant<int, 1>());
  job.finish_exactly(lines);
}

// For cells of one lane, a vector of lines at a time.
template <class Cell>
class LaneTransposer {
  using D = hn::ScalableTag<Cell>;
  static constexpr int kLanes = HWY_MAX_LANES_D(D);
  static constexpr int kSide = 16 / sizeof(Cell);  // of the squares that a 16-byte block turns

 public:
  static void run(const Transposition job, const Lookahead lookahead) {
    const int lines = job.lines_with_room((kLanes * job.width * sizeof(Cell)) + 16);
    const int64_t stride = job.stride / sizeof(Cell);
    int i = 0;
    for (; i < lines; i += kLanes) {
      const auto* from = reinterpret_cast<const Cell*>(job.line(i));
      Cell* to = reinterpret_cast<Cell*>(job.to) + i;
      job.fetch(lookahead, i, kLanes);
      if (kSide > 2 && job.width <= std::min(kSide / 2, 4)) {
        deinterleave(from, job.width, to, stride);
        continue;
      }
      int left = job.width;
      for (; left > kSide / 2; left -= kSide, from += kSide, to += kSide * stride) {
        turn<kSide>(from, job.width, to, stride);
      }
      if (left > 0) turn<kSide / 2>(from, job.width, to, stride);
    }
    job.finish_exactly(i);
  }

 private:
  static HWY_INLINE void deinterleave(const Cell* from, int width, Cell* to, int64_t stride) {
    const D d;
    hn::Vec<D> columns[4];
    const auto store = [&](int count) HWY_ATTR {
      for (int i = 0; i < count; ++i) hn::StoreU(columns[i], d, to + (i * stride));
    };
    if (width == 2) {
      hn::LoadInterleaved2(d, from, columns[0], columns[1]);
      store(2);
    } else if (width == 3) {
      hn::LoadInterleaved3(d, from, columns[0], columns[1], columns[2]);
      store(3);
    } else if (width == 4) {
      hn::LoadInterleaved4(d, from, columns[0], columns[1], columns[2], columns[3]);
      store(4);
    } else {
      hn::StoreU(hn::LoadU(d, from), d, to);
    }
  }

  // Hidden from the compiler, which would keep every multiple of the stride on the stack.
  template <class Pointer>
  static HWY_INLINE void step(Pointer& pointer, int64_t stride) {
    pointer += stride;
    asm("" : "+r"(pointer));
  }

  // Block b comes from the line b * kSide further on.
  template <class Part>
  static HWY_INLINE hn::Vec<Part> load_blocks(Part d, const Cell* from, int64_t width) {
    if constexpr (HWY_MAX_LANES_D(Part) <= kSide) {
      return hn::LoadU(d, from);
    } else {
      const hn::Half<Part> half;
      return hn::Combine(d, load_blocks(half, from + (hn::Lanes(half) * width), width),
                         load_blocks(half, from, width));
    }
  }

  // Interleaving the first half of the vectors with the second, log2(kSide) times, transposes them.
  // The compiler drops the work for columns from kColumns on.
  template <int kColumns>
  static HWY_INLINE void turn(const Cell* from, int64_t width, Cell* to, int64_t stride) {
    const D d;
    hn::Vec<D> vectors[kSide];
    HWY_UNROLL(16)
    for (int i = 0; i < kSide; ++i, step(from, width)) vectors[i] = load_blocks(d, from, width);
    HWY_UNROLL(4)
    for (int round = 1; round < kSide; round *= 2) {
      hn::Vec<D> mixed[kSide];
      HWY_UNROLL(8)
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = hn::InterleaveLower(d, vectors[i], vectors[i + (kSide / 2)]);
        mixed[(2 * i) + 1] = hn::InterleaveUpper(d, vectors[i], vectors[i + (kSide / 2)]);
      }
      HWY_UNROLL(16)
      for (int i = 0; i < kSide; ++i) vectors[i] = mixed[i];
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kColumns; ++i, step(to, stride)) hn::StoreU(vectors[i], d, to);
  }
};

inline void transpose(const Transposition& job, const Lookahead& lookahead) {
  if (job.cell == 1) return LaneTransposer<uint8_t>::run(job, lookahead);
  if (job.cell == 2) return LaneTransposer<uint16_t>::run(job, lookahead);
  if (job.cell == 4) return LaneTransposer<uint32_t>::run(job, lookahead);
  if (job.cell == 8) return LaneTransposer<uint64_t>::run(job, lookahead);
  if (job.cell < 8) return transpose_by_copies<8>(job, lookahead);
  if (job.cell <= 16) return transpose_by_copies<16>(job, lookahead);
  transpose_by_copies<32>(job, lookahead);
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
