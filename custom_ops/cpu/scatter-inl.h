// Scatter-add with no atomics, and with sums whose order the thread count cannot change.
//
// A small output is summed privately for each slice of the input, and the slices are added in
// order. In a large one, each row belongs to one task, which adds to it in input order.
#if defined(OM_CPU_SCATTER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SCATTER_INL_H
#undef OM_CPU_SCATTER_INL_H
#else
#define OM_CPU_SCATTER_INL_H
#endif

#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T, class Index>
class Scatter {
  using S = Sum<T>;

 public:
  Scatter(const ScatterJob& job, const Index* indices, const Pool& pool)
      : job_(job), indices_(indices), values_(job.values.as<T>()), pool_(pool) {}

  // Fills `table` with the sums. Returns false after an index out of range.
  bool sum_into(S* table) {
    const int64_t cells = job_.rows * job_.width;
    const int64_t elements = job_.count * job_.width;
    const int64_t slices = std::min(
        {elements / kSliceElements, elements / (kElementsPerCell * (cells + 1)), kMostSlices});
    if (slices > 1 && cells * sizeof(S) <= kPrivateTableBytes) {
      sum_by_slices(table, cells, slices);
      return in_range_;
    }
    pool_.for_each(ceil_div(cells, kSliceElements), [&](int64_t task) HWY_ATTR {
      const int64_t first = task * kSliceElements;
      std::fill_n(table + first, std::min(kSliceElements, cells - first), S{});
    });
    if (elements < 2 * kSliceElements) {
      add_slice(table, 0, job_.count);
    } else if (job_.width * sizeof(S) >= kWideRowBytes &&
               std::max(job_.count, job_.rows) <= UINT32_MAX) {
      sum_by_buckets(table, cells);
    } else {
      sum_by_owners(table);
    }
    return in_range_;
  }

 private:
  static constexpr int64_t kSliceElements = 65536;
  static constexpr int64_t kElementsPerCell = 16;  // keeps merging slices a small part of the work
  static constexpr int64_t kMostSlices = 32;
  static constexpr size_t kPrivateTableBytes = size_t{1} << 20U;
  static constexpr size_t kWideRowBytes = 64;
  static constexpr size_t kBucketBytes = size_t{128} << 10U;
  static constexpr int64_t kFewestBuckets = 64;
  static constexpr int64_t kMostBuckets = 1024;
  static constexpr int64_t kOwnedRun = 64;  // rows, so that owners share few cache lines
  static constexpr int kBatch = 1024;
  static constexpr int kPrefetchRows = 16;

  struct Entry {
    uint32_t row;
    uint32_t position;
  };

  HWY_INLINE void add_row(S* HWY_RESTRICT sums, const T* HWY_RESTRICT row, int64_t width) const {
    int64_t j = 0;
    if constexpr (std::is_floating_point_v<S>) {
      const hn::ScalableTag<S> d;
      const auto lanes = static_cast<int64_t>(hn::Lanes(d));
      for (; j + lanes <= width; j += lanes) {
        hn::StoreU(hn::Add(hn::LoadU(d, sums + j), load_widened(d, row + j, lanes)), d, sums + j);
      }
    }
    for (; j < width; ++j) sums[j] += summand(row[j]);
  }

  static HWY_INLINE S summand(T value) {
    if constexpr (std::is_arithmetic_v<T>) return static_cast<S>(value);
    return hwy::ConvertScalarTo<S>(value);
  }

  void add_slice(S* HWY_RESTRICT table, int64_t begin, int64_t end) {
    const ScatterJob job = job_;  // a copy that no store can alias stays in registers
    const Index* indices = indices_;
    const T* values = values_;
    int64_t i = begin;
    if (job.width == 1) {
      for (; i < end && job.in_range(indices[i]); ++i) table[indices[i]] += summand(values[i]);
    } else {
      for (; i < end && job.in_range(indices[i]); ++i) {
        add_row(table + (indices[i] * job.width), values + (i * job.width), job.width);
      }
    }
    if (i < end) in_range_ = false;
  }

  void sum_by_slices(S* table, int64_t cells, int64_t slices) {
    std::vector<std::vector<S>> parts(slices);
    const int64_t length = ceil_div(job_.count, slices);
    pool_.for_each(slices, [&](int64_t slice) HWY_ATTR {
      parts[slice].resize(cells);
      add_slice(parts[slice].data(), std::min(job_.count, slice * length),
                std::min(job_.count, (slice + 1) * length));
    });
    std::fill_n(table, cells, S{});
    for (const std::vector<S>& part : parts) {
      for (int64_t cell = 0; cell < cells; ++cell) table[cell] += part[cell];
    }
  }

  // Every owner reads every index, so only a few owners pay.
  void sum_by_owners(S* table) {
    static const int64_t owners = std::thread::hardware_concurrency() >= 4 ? 4 : 2;
    pool_.for_each(owners, [&](int64_t owner) HWY_ATTR {
      add_owned(table, owner * kOwnedRun, (owners - 1) * kOwnedRun);
    });
  }

  void add_owned(S* HWY_RESTRICT table, int64_t owner_bits, int64_t owner_mask) {
    const ScatterJob job = job_;
    std::array<int, kBatch> owned{};
    for (int64_t first = 0; first < job.count; first += kBatch) {
      const Index* indices = indices_ + first;
      const T* values = values_ + (first * job.width);
      const auto batch = static_cast<int>(std::min<int64_t>(kBatch, job.count - first));
      if (!check_range(indices, batch)) return;
      int count = 0;
      for (int i = 0; i < batch; ++i) {
        owned[count] = i;
        count += (indices[i] & owner_mask) == owner_bits;
      }
      for (int j = 0; j < count; ++j) {
        if (j + kPrefetchRows < count)
          hwy::Prefetch(table + (indices[owned[j + kPrefetchRows]] * job.width));
        add_row(table + (indices[owned[j]] * job.width), values + (owned[j] * job.width),
                job.width);
      }
    }
  }

  bool check_range(const Index* indices, int64_t count) {
    int bad = 0;
    for (int64_t i = 0; i < count; ++i) bad |= !job_.in_range(indices[i]);
    if (bad) in_range_ = false;
    return !bad;
  }

  // A stable counting sort into buckets whose output rows fit in cache. The buckets are hashed, so
  // that popular rows, which tend to be neighbours, spread over the threads.
  void sum_by_buckets(S* table, int64_t cells) {
    if (!check_range(indices_, job_.count)) return;
    const int64_t buckets =
        std::clamp<int64_t>(cells * sizeof(S) / kBucketBytes, kFewestBuckets, kMostBuckets);
    const auto bucket_of = [&](int64_t i) HWY_ATTR {
      const uint32_t hash = static_cast<uint32_t>(indices_[i]) * 0x9E3779B9U;
      return (hash * buckets) >> 32U;
    };
    const int64_t slices = std::clamp<int64_t>(job_.count / kSliceElements, 1, kMostSlices);
    const int64_t length = ceil_div(job_.count, slices);
    std::vector<uint32_t> cursors(slices * buckets);
    const auto for_each_index = [&](auto visit) HWY_ATTR {
      pool_.for_each(slices, [&](int64_t slice) HWY_ATTR {
        uint32_t* own = cursors.data() + (slice * buckets);
        const int64_t end = std::min(job_.count, (slice + 1) * length);
        for (int64_t i = slice * length; i < end; ++i) visit(i, own[bucket_of(i)]);
      });
    };
    for_each_index([](int64_t, uint32_t& count) HWY_ATTR { ++count; });
    std::vector<uint32_t> starts(buckets + 1);
    for (int64_t bucket = 0; bucket < buckets; ++bucket) {
      uint32_t next = starts[bucket];
      for (int64_t slice = 0; slice < slices; ++slice) {
        next += std::exchange(cursors[(slice * buckets) + bucket], next);
      }
      starts[bucket + 1] = next;
    }
    const std::unique_ptr<Entry[]> entries(new Entry[job_.count]);
    for_each_index([&](int64_t i, uint32_t& cursor) HWY_ATTR {
      entries[cursor++] = {static_cast<uint32_t>(indices_[i]), static_cast<uint32_t>(i)};
    });
    pool_.for_each(buckets, [&](int64_t bucket) HWY_ATTR {
      add_entries(table, &entries[0] + starts[bucket], starts[bucket + 1] - starts[bucket]);
    });
  }

  void add_entries(S* HWY_RESTRICT table, const Entry* entries, int64_t count) const {
    const int64_t width = job_.width;
    for (int64_t j = 0; j < count; ++j) {
      if (j + kPrefetchRows < count) {
        prefetch_row(table + (entries[j + kPrefetchRows].row * width), width);
        prefetch_row<0>(values_ + (entries[j + kPrefetchRows].position * width), width);
      }
      add_row(table + (entries[j].row * width), values_ + (entries[j].position * width), width);
    }
  }

  // The start of a row; the hardware picks up the rest of a long one. Locality 0 is read once.
  template <int kLocality = 3, class Element>
  static HWY_INLINE void prefetch_row(const Element* row, int64_t width) {
    const int64_t bytes = std::min<int64_t>(width * sizeof(Element), 512);
    const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(row) % kLineBytes);
    for (int64_t byte = 0; byte < skew + bytes; byte += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const char*>(row) + byte, 0, kLocality);
    }
  }

  const ScatterJob& job_;
  const Index* indices_;
  const T* values_;
  const Pool& pool_;
  std::atomic<bool> in_range_ = true;
};

// 16-bit floats are summed in a float32 table that holds only the rows which some index names.
template <class T, class Index>
bool scatter_through_float(const ScatterJob& job, const Index* indices, const Pool& pool) {
  ScatterJob packed = job;
  std::vector<Index> named;
  std::vector<Index> slots;
  if (job.rows > job.count) {
    named.assign(indices, indices + job.count);
    std::sort(named.begin(), named.end());
    named.erase(std::unique(named.begin(), named.end()), named.end());
    if (!named.empty() && !(job.in_range(named.front()) && job.in_range(named.back())))
      return false;
    for (int64_t i = 0; i < job.count; ++i) {
      slots.push_back(static_cast<Index>(std::lower_bound(named.begin(), named.end(), indices[i]) -
                                         named.begin()));
    }
    packed.rows = static_cast<int64_t>(named.size());
    indices = slots.data();
    std::fill_n(static_cast<uint16_t*>(job.dense), job.rows * job.width, 0);
  }
  std::vector<float> table(packed.rows * job.width);
  if (!Scatter<T, Index>(packed, indices, pool).sum_into(table.data())) return false;

  const hn::ScalableTag<float> d;
  const hn::Rebind<uint16_t, decltype(d)> bits;
  const auto narrow = [&](const float* from, int64_t count, int64_t first) HWY_ATTR {
    for (int64_t j = 0; j < count; j += static_cast<int64_t>(hn::Lanes(d))) {
      const auto sums = hn::LoadN(d, from + j, count - j);
      hn::StoreN(hn::BitCast(bits, hn::DemoteTo(hn::Rebind<T, decltype(d)>(), sums)), bits,
                 static_cast<uint16_t*>(job.dense) + first + j, count - j);
    }
  };
  if (job.rows <= job.count) narrow(table.data(), job.rows * job.width, 0);
  for (size_t slot = 0; slot < named.size(); ++slot) {
    narrow(table.data() + (slot * job.width), job.width, named[slot] * job.width);
  }
  return true;
}

template <class Index>
bool scatter(const ScatterJob& job, const Index* indices, const Pool& pool) {
  return visit_summands<Half, Bfloat>(job.values, [&](const auto* values) HWY_ATTR {
    using T = Pointee<decltype(values)>;
    if constexpr (sizeof(T) == 2) {
      return scatter_through_float<T>(job, indices, pool);
    } else {
      return Scatter<T, Index>(job, indices, pool).sum_into(static_cast<Sum<T>*>(job.dense));
    }
  });
}

inline bool scatter(const ScatterJob& job, const Pool& pool) {
  return job.indices.type == Type::kInt64 ? scatter(job, job.indices.as<int64_t>(), pool)
                                          : scatter(job, job.indices.as<int32_t>(), pool);
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
