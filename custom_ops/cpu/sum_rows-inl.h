// Runs each step of SumRows on a short block of rows, so that no step's values leave the cache.
#if defined(OM_CPU_SUM_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SUM_ROWS_INL_H
#undef OM_CPU_SUM_ROWS_INL_H
#else
#define OM_CPU_SUM_ROWS_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

class RowBlock {
 public:
  static constexpr int kMostRows = 128;

  explicit RowBlock(const SumRowsJob& job)
      : job_(job),
        room_(static_cast<int>(std::min<int64_t>(round_up(job.rows, kLanes), kMostRows))),
        storage_((job.steps.size() * room_) + kLanes),
        values_(storage_.data() +
                (-reinterpret_cast<uintptr_t>(storage_.data()) % kLineBytes / sizeof(double))) {
    for (size_t step = 0; step < job.steps.size(); ++step) {
      if (job.steps[step].operation != Operation::kConstant) continue;
      std::fill_n(values_of(static_cast<int>(step)), room_, job.steps[step].constant);
    }
  }

  void compute(int64_t first_row, int rows) {
    first_row_ = first_row;
    rows_ = rows;
    double* result = values_;
    for (const Step& step : job_.steps) {
      compute(step, result);
      result += room_;
    }
  }

  // `sums` stands in for the table's own.
  std::optional<StrayRow> add_to(const Table& table, double* sums) const {
    const double* const index = values_of(table.index);
    const auto end = static_cast<double>(table.entries);
    int64_t strays = 0;
    int64_t unlike_first = 0;
    for (int i = 0; i < rows_; ++i) {
      strays += !((index[i] >= 0) & (index[i] < end));
      unlike_first += index[i] != index[0];
    }
    for (int i = 0; strays != 0; ++i) {
      if (!(index[i] >= 0 && index[i] < end)) return {{first_row_ + i, index[i], table.entries}};
    }
    const auto width = static_cast<int64_t>(table.columns.size());
    if (unlike_first == 0) {
      double* cell = sums + (static_cast<int64_t>(index[0]) * width);
      for (const int column : table.columns) *cell++ += total(values_of(column));
      return std::nullopt;
    }
    int64_t column = 0;
    for (; column + 2 <= width; column += 2) scatter<2>(table, column, sums);
    if (column < width) scatter<1>(table, column, sums);
    return std::nullopt;
  }

 private:
  static constexpr int kLanes = kLineBytes / sizeof(double);

  double* values_of(int step) const { return values_ + (int64_t{step} * room_); }

  HWY_INLINE void compute(const Step& step, double* HWY_RESTRICT result) const {
    if (step.operation == Operation::kInput) return read(job_.inputs[step.operands[0]], result);
    const double* const a = values_of(step.operands[0]);
    const double* const b = values_of(step.operands[1]);
    const double* const c = values_of(step.operands[2]);
    const auto each = [&, room = room_](auto value) HWY_ATTR {
      for (int first = 0; first < room; first += kLanes) {
        for (int i = first; i < first + kLanes; ++i) result[i] = value(i);
      }
    };
    switch (step.operation) {
      case Operation::kSample:
        return repeat(job_.sample_rows, result, [](int64_t sample) HWY_ATTR { return sample; });
      case Operation::kAbs:
        return each([&](int i) HWY_ATTR { return std::fabs(a[i]); });
      case Operation::kLog:
        return each([&](int i) HWY_ATTR { return std::log(a[i]); });
      case Operation::kTrunc:
        return each([&](int i) HWY_ATTR { return std::trunc(a[i]); });
      case Operation::kAdd:
        return each([&](int i) HWY_ATTR { return a[i] + b[i]; });
      case Operation::kSub:
        return each([&](int i) HWY_ATTR { return a[i] - b[i]; });
      case Operation::kMul:
        return each([&](int i) HWY_ATTR { return a[i] * b[i]; });
      case Operation::kDiv:
        return each([&](int i) HWY_ATTR { return a[i] / b[i]; });
      case Operation::kLess:
        return each([&](int i) HWY_ATTR { return a[i] < b[i] ? 1.0 : 0.0; });
      case Operation::kEqual:
        return each([&](int i) HWY_ATTR { return a[i] == b[i] ? 1.0 : 0.0; });
      case Operation::kWhere:
        return each([&](int i) HWY_ATTR {
          const double chosen = b[i];
          const double otherwise = c[i];
          return a[i] != 0 ? chosen : otherwise;
        });
      default:
        return;
    }
  }

  void read(const RowInput& input, double* HWY_RESTRICT result) const {
    const auto from = [&](const auto* data) HWY_ATTR {
      if (input.repeats != 1) {
        return repeat(input.repeats, result, [&](int64_t i) HWY_ATTR { return data[i]; });
      }
      data += first_row_;
      for (int i = 0; i < rows_; ++i) result[i] = static_cast<double>(data[i]);
    };
    if (input.array.type == Type::kInt64) return from(input.array.as<int64_t>());
    if (input.array.type == Type::kInt32) return from(input.array.as<int32_t>());
    if (input.array.type == Type::kFloat32) return from(input.array.as<float>());
    from(input.array.as<double>());
  }

  // Gives each row value(row / repeats).
  template <class Value>
  HWY_INLINE void repeat(int64_t repeats, double* result, Value value) const {
    int64_t position = first_row_ / repeats;
    for (int i = 0; i < rows_; ++position) {
      const int64_t left = ((position + 1) * repeats) - (first_row_ + i);
      const auto count = static_cast<int>(std::min<int64_t>(left, rows_ - i));
      std::fill_n(result + i, count, static_cast<double>(value(position)));
      i += count;
    }
  }

  // In an order that is the same on every SIMD target.
  HWY_INLINE double total(const double* values) const {
    double lanes[kLanes] = {};
    int first = 0;
    for (; first + kLanes <= rows_; first += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += values[first + lane];
    }
    double sum = ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) +
                 ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
    for (; first < rows_; ++first) sum += values[first];
    return sum;
  }

  // Neighbouring pixels add to one entry, and so wait on each other. Two columns wait together.
  template <int kColumns>
  HWY_INLINE void scatter(const Table& table, int64_t first_column, double* sums) const {
    const double* const index = values_of(table.index);
    const double* columns[kColumns];
    for (int j = 0; j < kColumns; ++j) columns[j] = values_of(table.columns[first_column + j]);
    const auto width = static_cast<int64_t>(table.columns.size());
    for (int i = 0; i < rows_; ++i) {
      double* const cells = sums + (static_cast<int64_t>(index[i]) * width) + first_column;
      for (int j = 0; j < kColumns; ++j) cells[j] += columns[j][i];
    }
  }

  const SumRowsJob& job_;
  int room_;  // for each step's values
  std::vector<double> storage_;
  double* values_;  // on a cache line
  int64_t first_row_ = 0;
  int rows_ = 0;
};

// Each task but the first has tables of its own, which are added in order.
inline std::optional<StrayRow> sum_rows(const SumRowsJob& job, const Pool& pool) {
  constexpr int64_t kFewestTaskRows = 4096;
  constexpr int64_t kMostTasks = 64;
  int64_t cells = 0;
  for (const Table& table : job.tables) {
    std::fill_n(table.sums, table.cells(), 0.0);
    cells += table.cells();
  }
  if (job.rows == 0) return std::nullopt;
  const int64_t wanted =
      std::clamp<int64_t>(job.rows / std::max(kFewestTaskRows, cells), 1, kMostTasks);
  const int64_t task_rows = round_up(ceil_div(job.rows, wanted), RowBlock::kMostRows);
  const int64_t tasks = ceil_div(job.rows, task_rows);
  std::vector<std::vector<double>> own_sums(tasks);
  std::vector<std::optional<StrayRow>> strays(tasks);

  pool.for_each(tasks, [&](int64_t task) HWY_ATTR {
    own_sums[task].resize(task == 0 ? 0 : cells);
    RowBlock block(job);
    const int64_t end = std::min(job.rows, (task + 1) * task_rows);
    for (int64_t row = task * task_rows; row < end; row += RowBlock::kMostRows) {
      block.compute(row, static_cast<int>(std::min<int64_t>(end - row, RowBlock::kMostRows)));
      int64_t offset = 0;
      for (const Table& table : job.tables) {
        double* const sums = task == 0 ? table.sums : own_sums[task].data() + offset;
        if (const auto stray = block.add_to(table, sums)) {
          strays[task] = stray;
          return;
        }
        offset += table.cells();
      }
    }
  });
  for (const std::optional<StrayRow>& stray : strays) {
    if (stray) return stray;
  }
  for (int64_t task = 1; task < tasks; ++task) {
    const double* own = own_sums[task].data();
    for (const Table& table : job.tables) {
      for (int64_t cell = 0; cell < table.cells(); ++cell) table.sums[cell] += *own++;
    }
  }
  return std::nullopt;
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
