// Views of the tensors that kernels read, free of any framework.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define OM_SHARED __host__ __device__ __forceinline__
#else
#define OM_SHARED inline __attribute__((always_inline))
#endif

namespace ortmetrics {

// Class positions and counts within one row. Offsets into a tensor are always int64_t.
using Class = uint32_t;
inline constexpr int64_t kMaxClasses = 4'000'000'000;  // leaves room to step past the last class
inline constexpr Class kNoClass = UINT32_MAX;

enum class Type : uint8_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kFloat64,
  kInt8,
  kUint8,
  kInt16,
  kInt32,
  kInt64,
};

OM_SHARED constexpr int size_of(Type type) {
  if (type == Type::kInt8 || type == Type::kUint8) return 1;
  if (type == Type::kFloat32 || type == Type::kInt32) return 4;
  return type == Type::kFloat64 || type == Type::kInt64 ? 8 : 2;
}

struct Array {
  const void* data;
  Type type;

  template <class T>
  OM_SHARED const T* as() const {
    return static_cast<const T*>(data);
  }

  OM_SHARED int64_t integer_at(int64_t i) const {
    if (type == Type::kInt64) return as<int64_t>()[i];
    if (type == Type::kInt32) return as<int32_t>()[i];
    return type == Type::kInt16 ? as<int16_t>()[i] : int64_t{as<uint8_t>()[i]};
  }
};

// Scores as [outer, classes, inner]. Row `outer_index * inner + inner_index` has stride `inner`.
struct Layout {
  int64_t outer;
  Class classes;
  int64_t inner;

  struct Start {
    int64_t row;
    int64_t score;
    int64_t rows_left;  // in the tensor, or in the slab
  };

  OM_SHARED int64_t rows() const { return outer * inner; }

  // Blocks of rows are whole slabs where `blocks_per_slab` is 0, and otherwise parts of one slab.
  // A GPU divides much faster in a narrow `Index`.
  template <class Index>
  OM_SHARED Start start_of(Index block, int64_t block_rows, Index blocks_per_slab) const {
    if (blocks_per_slab == 0) {
      const int64_t row = block * block_rows;
      return {row, row * classes, rows() - row};
    }
    const Index slab = block / blocks_per_slab;
    const int64_t column = (block - (slab * blocks_per_slab)) * block_rows;
    const int64_t slab_row = slab * inner;
    return {slab_row + column, (slab_row * classes) + column, inner - column};
  }
};

template <class Int>
OM_SHARED constexpr Int ceil_div(Int a, Int b) {
  return (a + b - 1) / b;
}

OM_SHARED constexpr int64_t round_up(int64_t value, int64_t step) {
  return ceil_div(value, step) * step;
}

// The least multiple of `step` that cuts `total` into no more parts than `most` does.
OM_SHARED constexpr int64_t even_part(int64_t total, int64_t most, int64_t step = 1) {
  return round_up(ceil_div(total, ceil_div(total, most)), step);
}

template <class Pointer>
using Pointee = std::remove_const_t<std::remove_pointer_t<Pointer>>;

// The visitors call `visit` with a typed pointer to the data. Each backend names its own 16-bit
// floats.
template <class Half, class Bfloat, class Visit>
auto visit_floats(const Array& array, Visit visit) {
  if (array.type == Type::kFloat16) return visit(array.as<Half>());
  if (array.type == Type::kBfloat16) return visit(array.as<Bfloat>());
  if (array.type == Type::kFloat64) return visit(array.as<double>());
  return visit(array.as<float>());
}

template <class Half, class Bfloat, class Visit>
auto visit_scores(const Array& scores, Visit visit) {
  if (scores.type == Type::kInt8) return visit(scores.as<int8_t>());
  if (scores.type == Type::kUint8) return visit(scores.as<uint8_t>());
  return visit_floats<Half, Bfloat>(scores, visit);
}

template <class Half, class Bfloat, class Visit>
auto visit_summands(const Array& values, Visit visit) {
  if (values.type == Type::kInt32) return visit(values.as<int32_t>());
  if (values.type == Type::kInt64) return visit(values.as<int64_t>());
  return visit_floats<Half, Bfloat>(values, visit);
}

}  // namespace ortmetrics
