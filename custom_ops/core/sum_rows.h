// SumRows: a list of steps gives each row some numbers, which are added into tables.
#pragma once

#include <vector>

#include "core/tensors.h"

namespace ortmetrics {

// All on float64. A comparison gives 0 or 1.
enum class Operation : uint8_t {
  kInput,
  kConstant,
  kSample,  // the row's position on the first axis
  kAbs,
  kLog,
  kTrunc,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kLess,
  kEqual,
  kWhere,
};

struct Step {
  Operation operation;
  int operands[3];  // earlier steps; for kInput, the input
  double constant;
};

struct RowInput {
  Array array;
  int64_t repeats;  // the consecutive rows that share each element
};

struct Table {
  int index;                 // the step that picks each row's entry
  std::vector<int> columns;  // the steps that are added there
  int64_t entries = 0;
  double* sums = nullptr;  // [entries, columns]

  int64_t cells() const { return entries * static_cast<int64_t>(columns.size()); }
};

struct SumRowsJob {
  const std::vector<Step>& steps;
  std::vector<RowInput> inputs;
  std::vector<Table> tables;
  int64_t rows;
  int64_t sample_rows;
};

// A row whose entry is not in its table.
struct StrayRow {
  int64_t row;
  double index;
  int64_t entries;
};

}  // namespace ortmetrics
