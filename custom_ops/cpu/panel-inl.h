// Brings a piece of any layout into the order that its kernel reads, through a small buffer.
#if defined(OM_CPU_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_PANEL_INL_H
#undef OM_CPU_PANEL_INL_H
#else
#define OM_CPU_PANEL_INL_H
#endif

#include "cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// Along: row i is contiguous at line(i). Across: class c of every row is contiguous at line(c).
template <class T>
struct Panel {
  const T* data;
  int64_t stride;
  const T* end;  // of the memory that may be read

  const T* line(int i) const { return data + (i * stride); }
};

class Buffer {
 public:
  // Lines have a vector to spare, and stay off powers of two, which would share cache sets.
  template <class T>
  static int stride_for(int length) {
    constexpr int kLine = kLineBytes / sizeof(T);
    return ((ceil_div(length, kLine) + 1) | 1) * kLine;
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
  static constexpr size_t kPadding = size_t{3} * kLineBytes * kPackedRows;

  alignas(kLineBytes) char bytes_[(kPackedElements * sizeof(double)) + kPadding];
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

inline void pack_bytes(const uint8_t* tensor, int size, const Plan& plan, const Piece& piece,
                       uint8_t* to, int64_t stride, const Lookahead& lookahead) {
  const Layout& layout = plan.layout;
  const uint8_t* const from = tensor + (piece.first_score * size);
  const uint8_t* const end = tensor + (layout.rows() * layout.classes * size);
  if (plan.blocks_per_slab != 0) {
    for (int c = 0; c < piece.classes; ++c) {
      std::memcpy(to + (c * stride), from + (c * layout.inner * size),
                  size_t{1} * piece.rows * size);
    }
    return;
  }
  const auto inner = static_cast<int>(layout.inner);
  if (plan.across) {
    return transpose({from, end, piece.rows / inner, piece.classes, inner * size, to, stride, 0,
                      piece.classes * inner},
                     lookahead);
  }
  for (int64_t row = 0; row < piece.rows; row += inner) {
    transpose({from + (row * layout.classes * size), end, piece.classes, inner, size,
               to + (row * stride), stride, static_cast<int>(row * piece.classes), inner},
              lookahead);
  }
}

// Packing takes the first half of the lookahead.
template <class T>
Panel<T> panel_of(const T* scores, const Plan& plan, const Piece& piece, Buffer& buffer,
                  const Lookahead& lookahead) {
  const Layout& layout = plan.layout;
  if (plan.in_place) {
    return {scores + piece.first_score, plan.across ? layout.inner : layout.classes,
            scores + (layout.rows() * layout.classes)};
  }
  const int stride = Buffer::stride_for<T>(plan.across ? piece.rows : piece.classes);
  pack_bytes(reinterpret_cast<const uint8_t*>(scores), sizeof(T), plan, piece,
             buffer.data<uint8_t>(), stride * sizeof(T), lookahead.half(0, piece));
  return buffer.panel<T>(stride);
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

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
