// SumRows: from the rows' facts to all of their sums in one node. It is in no graft.
//
// Input 0 holds each table's number of entries, or -1 for one to each sample. The others hold a
// value for each row, or for each place on the rows' leading axes. Each line of `steps` is an
// operation and its operands, which are earlier lines. Each line of `tables` is the step that picks
// an entry and those that are added there, and makes one output.
#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/backend.h"
#include "ops/op.h"

namespace ortmetrics {
namespace {

struct KnownOperation {
  const char* name;
  Operation operation;
  size_t operands;
};

constexpr std::array<KnownOperation, 13> kOperations = {{
    {"Input", Operation::kInput, 1},
    {"Constant", Operation::kConstant, 1},  // its bits, as an int64
    {"Sample", Operation::kSample, 0},
    {"Abs", Operation::kAbs, 1},
    {"Log", Operation::kLog, 1},
    {"Trunc", Operation::kTrunc, 1},
    {"Add", Operation::kAdd, 2},
    {"Sub", Operation::kSub, 2},
    {"Mul", Operation::kMul, 2},
    {"Div", Operation::kDiv, 2},
    {"Less", Operation::kLess, 2},
    {"Equal", Operation::kEqual, 2},
    {"Where", Operation::kWhere, 3},
}};

std::vector<std::string> lines_of(const Attributes& attributes, const char* name) {
  std::istringstream text(attributes.text(name).value_or(""));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

std::vector<int64_t> numbers_in(const std::string& text) {
  std::istringstream words(text);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; words >> number;) numbers.push_back(number);
  if (!words.eof()) fail("'", text, "' is not a list of integers");
  return numbers;
}

int position_below(size_t end, int64_t number, const std::string& line) {
  if (static_cast<uint64_t>(number) >= end) fail("'", line, "' refers to nothing before it");
  return static_cast<int>(number);
}

Step parsed_step(const std::string& line, size_t position) {
  const std::string name = line.substr(0, line.find(' '));
  const std::vector<int64_t> numbers = numbers_in(line.substr(name.size()));
  for (const KnownOperation& known : kOperations) {
    if (name != known.name || numbers.size() != known.operands) continue;
    Step step{known.operation, {}, 0};
    if (known.operation == Operation::kConstant) {
      std::memcpy(&step.constant, numbers.data(), sizeof(step.constant));
      return step;
    }
    const size_t end = known.operation == Operation::kInput ? INT32_MAX : position;
    for (size_t i = 0; i < numbers.size(); ++i) {
      step.operands[i] = position_below(end, numbers[i], line);
    }
    return step;
  }
  fail("'", line, "' is not a step");
}

Table parsed_table(const std::string& line, size_t steps) {
  std::vector<int> positions;
  for (const int64_t number : numbers_in(line)) {
    positions.push_back(position_below(steps, number, line));
  }
  if (positions.size() < 2) fail("'", line, "' is not a table");
  return {positions[0], {positions.begin() + 1, positions.end()}};
}

Shape without_trailing_ones(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

// Returns the number of samples.
int64_t read_inputs(const Call& call, SumRowsJob& job) {
  std::vector<Tensor> tensors;
  const Tensor* fullest = nullptr;
  for (size_t i = 1; call.has_input(i); ++i) {
    tensors.push_back(
        call.input(i, "values", {Type::kFloat32, Type::kFloat64, Type::kInt32, Type::kInt64}));
  }
  for (Tensor& tensor : tensors) {
    tensor.shape = without_trailing_ones(std::move(tensor.shape));
    if (!fullest || tensor.shape.size() > fullest->shape.size()) fullest = &tensor;
  }
  if (!fullest) fail("there are no values to sum");
  for (const Tensor& tensor : tensors) {
    if (!std::equal(tensor.shape.begin(), tensor.shape.end(), fullest->shape.begin())) {
      fail("values has shape ", to_text(tensor.shape), ", but rows of shape ",
           to_text(fullest->shape), " need their own or its start");
    }
    job.inputs.push_back({tensor.array, fullest->size / std::max<int64_t>(tensor.size, 1)});
  }
  for (const Step& step : job.steps) {
    if (step.operation != Operation::kInput) continue;
    position_below(tensors.size(), step.operands[0], "Input");
  }
  const int64_t samples = fullest->shape.empty() ? 1 : fullest->shape[0];
  job.rows = fullest->size;
  job.sample_rows = job.rows / std::max<int64_t>(samples, 1);
  return samples;
}

Compute create(const Attributes& attributes) {
  std::vector<Step> steps;
  for (const std::string& line : lines_of(attributes, "steps")) {
    steps.push_back(parsed_step(line, steps.size()));
  }
  std::vector<Table> tables;
  for (const std::string& line : lines_of(attributes, "tables")) {
    tables.push_back(parsed_table(line, steps.size()));
  }
  return [steps, tables](const Call& call, Backend& backend) {
    SumRowsJob job{steps, {}, tables, 0, 0};
    const int64_t samples = read_inputs(call, job);
    const Tensor entries = call.input(0, "entries", {Type::kInt64});
    if (static_cast<size_t>(entries.size) != tables.size()) {
      fail("entries has shape ", to_text(entries.shape), " for ", tables.size(), " tables");
    }
    for (size_t i = 0; i < tables.size(); ++i) {
      Table& table = job.tables[i];
      const int64_t given = entries.array.as<int64_t>()[i];
      table.entries = given == -1 ? samples : given;
      const auto width = static_cast<int64_t>(table.columns.size());
      table.sums = call.output<double>(i, {table.entries, width});
      if (!table.sums && table.entries != 0) fail("table ", i, " has no output");
    }
    if (const auto stray = cpu::host(backend).run(job)) {
      // No int64 holds an index that is infinite or NaN.
      const double index = std::fmax(std::fmin(stray->index, 0x1p62), -0x1p62);
      fail("index ", static_cast<int64_t>(index), " at row ", stray->row,
           " is outside the valid range [0, ", stray->entries, ")");
    }
  };
}

}  // namespace

Op sum_rows_op() {
  Port values = kAnyInput;
  Port tables{ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE};
  values.repeats = tables.repeats = true;
  return {"SumRows", {{ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64}, values}, {tables}, create};
}

}  // namespace ortmetrics
