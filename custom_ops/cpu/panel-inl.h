// Brings a piece of any layout into the order that its kernel reads, through a small buffer.
#if defined(OM_CPU_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_PANEL_INL_H
#undef OM_CPU_PANEL_INL_H
#else
#define OM_CPU_PANEL_INL_H
#endif

#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

inline constexpr int kLineBytes = 64;
inline constexpr int kLinesAhead = 4;  // classes of a strided piece to prefetch

// Along: row i is contiguous at line(i). Across: class c of every row is contiguous at line(c), and
// may be read in whole vectors.
template <class T>
struct Panel {
  const T* data;
  int64_t stride;
  const T* end;  // of the memory that may be read

  const T* line(int i) const { return data + (i * stride); }
};

class Buffer {
 public:
  // Lines are padded to whole vectors, and off powers of two, which would share cache sets.
  static constexpr int kPadding = 2 * kLineBytes;

  template <class T>
  static int stride_for(int length) {
    constexpr int kLine = kLineBytes / sizeof(T);
    return (ceil_div(length, kLine) | 1) * kLine;
  }

  template <class T>
  T* data() {
    return reinterpret_cast<T*>(bytes_);
  }

  template <class T>
  Panel<T> panel(int stride) {
    return {data<T>(), stride, data<T>() + (sizeof(bytes_) / sizeof(T))};
  }

 private:
  alignas(kLineBytes) char bytes_[(kPieceElements * sizeof(double)) + (kBlockRows * kPadding)];
};

struct Workspace {
  Buffer packed;
  Buffer wide[2];

  // Too large for the stack of a caller's thread, and too slow to allocate for each task.
  static Workspace& of_this_thread() {
    static thread_local const std::unique_ptr<Workspace> workspace = std::make_unique<Workspace>();
    return *workspace;
  }
};

// to[column * stride + line] = from[line * width + column]. A constant width lets it vectorize.
template <int kWidth = 0, class T>
void transpose(const T* HWY_RESTRICT from, int lines, int width, T* HWY_RESTRICT to,
               int64_t stride) {
  if constexpr (kWidth == 0) {
    if (width == 2) return transpose<2>(from, lines, width, to, stride);
    if (width == 3) return transpose<3>(from, lines, width, to, stride);
    if (width == 4) return transpose<4>(from, lines, width, to, stride);
    for (int64_t column = 0; column < width; ++column) {
      HWY_UNROLL(8)
      for (int64_t line = 0; line < lines; ++line) {
        to[(column * stride) + line] = from[(line * width) + column];
      }
    }
  } else {
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t column = 0; column < kWidth; ++column) {
        to[(column * stride) + line] = from[(line * kWidth) + column];
      }
    }
  }
}

template <class T>
Panel<T> pack_bits(const T* scores, const Plan& plan, const Piece& piece, Buffer& buffer) {
  const Layout& layout = plan.layout;
  const int64_t inner = layout.inner;
  const auto start_of = [&](int i) {
    return scores + layout.row_start(piece.first_row + i) + (piece.first_class * inner);
  };
  if (inner == 1 && !plan.across) {
    return {start_of(0), layout.classes, scores + (layout.rows() * layout.classes)};
  }
  T* to = buffer.data<T>();
  const int stride = Buffer::stride_for<T>(plan.across ? piece.rows : piece.classes);
  if (inner == 1) {
    transpose(start_of(0), piece.rows, piece.classes, to, stride);
  } else if (!plan.across) {
    for (int i = 0; i < piece.rows; i += static_cast<int>(inner)) {
      transpose(start_of(i), piece.classes, static_cast<int>(inner), to + (i * stride), stride);
    }
  } else {
    const hn::ScalableTag<T> d;
    const auto lanes = static_cast<int>(hn::Lanes(d));
    const T* const end = scores + (layout.rows() * layout.classes);
    const T* from = start_of(0);
    int64_t column = piece.first_row % inner;
    for (int i = 0; i < piece.rows;) {
      const auto run = static_cast<int>(std::min<int64_t>(inner - column, piece.rows - i));
      for (int c = 0; c < piece.classes; ++c) {
        // Whole vectors overshoot into the line's padding, or where the next run will be written.
        const T* line = from + (c * inner);
        T* out = to + (c * stride) + i;
        if (HWY_UNLIKELY(end - line < run + lanes || i + run + lanes > stride)) {
          std::copy_n(line, run, out);
          continue;
        }
        const T* ahead = line + (kLinesAhead * inner);
        if (c + kLinesAhead >= piece.classes) ahead += run - (piece.classes * inner);
        for (int j = 0; j < run; j += lanes) {
          hwy::Prefetch(ahead + j);
          hn::StoreU(hn::LoadU(d, line + j), d, out + j);
        }
      }
      i += run;
      from += (layout.classes * inner) - column;
      column = 0;
    }
  }
  return buffer.panel<T>(stride);
}

template <class T>
Panel<T> pack(const T* scores, const Plan& plan, const Piece& piece, Buffer& buffer) {
  const auto bits =
      pack_bits(reinterpret_cast<const hwy::MakeUnsigned<T>*>(scores), plan, piece, buffer);
  return {reinterpret_cast<const T*>(bits.data), bits.stride, reinterpret_cast<const T*>(bits.end)};
}

// For a kernel that reads a line at a time, a piece of one slab can stay where it is.
template <class T>
Panel<T> pack_if_scattered(const T* scores, const Plan& plan, const Piece& piece, Buffer& buffer) {
  const Layout& layout = plan.layout;
  if (plan.across && layout.inner > 1 &&
      (piece.first_row % layout.inner) + piece.rows <= layout.inner) {
    const Panel<T> panel{
        scores + layout.row_start(piece.first_row) + (piece.first_class * layout.inner),
        layout.inner, scores + (layout.rows() * layout.classes)};
    if (panel.end - panel.line(piece.classes - 1) >= piece.rows + kLineBytes) return panel;
  }
  return pack(scores, plan, piece, buffer);
}

template <class R, class T>
Panel<R> widen(const Panel<T>& panel, const Plan& plan, const Piece& piece, Buffer& buffer) {
  const hn::ScalableTag<R> d;
  const int lines = plan.across ? piece.classes : piece.rows;
  const int length = plan.across ? piece.rows : piece.classes;
  const int stride = Buffer::stride_for<R>(length);
  for (int i = 0; i < lines; ++i) {
    const T* from = panel.line(i);
    R* to = buffer.data<R>() + (i * stride);
    for (int j = 0; j < length; j += static_cast<int>(hn::Lanes(d))) {
      hn::Store(load_widened(d, from + j, panel.end - from - j), d, to + j);
    }
  }
  return buffer.panel<R>(stride);
}

// Prefetches the next piece a little at a time, so that memory stays busy during arithmetic.
// Only contiguous pieces: the lines of a strided one tend to share cache sets, and evict each
// other.
class Lookahead {
 public:
  Lookahead(const Array& scores, const Layout& layout, const Piece& piece)
      : element_bytes_(size_of(scores.type)) {
    if (piece.rows < layout.inner) return;
    const int64_t start = layout.row_start(piece.first_row) + (piece.first_class * layout.inner);
    next_ = scores.as<char>() + (start * element_bytes_);
  }

  HWY_INLINE void advance(int64_t elements) {
    if (!next_) return;
    const char* const end = next_ + (elements * element_bytes_);
    for (const char* line = next_; line < end; line += kLineBytes) __builtin_prefetch(line, 0, 2);
    next_ = end;
  }

 private:
  const char* next_ = nullptr;
  int64_t element_bytes_;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
