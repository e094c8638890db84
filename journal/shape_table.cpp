#include "journal/shape_table.h"

#include "journal/open_call.h"
#include "model/bandwidth.h"
#include "model/repeat.h"

namespace nccltap::journal {
namespace {

constexpr std::size_t kUsualShapes = 8;

bool can_repeat(const Call& call, const Survey& survey) {
  const Watch watch = watch_from(call.watch);
  const Op op = op_from(call.op);
  if ((watch != Watch::timed && watch != Watch::polled) || kind_of(op) > Kind::p2p) {
    return false;
  }
  const Communicator* comm = survey.comm(call.comm);
  if (comm == nullptr || comm->size.value_or(0) < 2) {
    return false;
  }
  const std::optional<std::int64_t> bytes = operation_bytes(
      op, static_cast<std::uint64_t>(call.count), static_cast<DataType>(call.dtype), comm->size);
  return bytes && *bytes < Repeat::kLimit &&
         survey.unix_ns(0) < Repeat::kLimit - (2 * kLargestField);
}

}  // namespace

Call ShapeTable::call_of(int shape) const {
  Call call;
  for (std::size_t index = 0; index < kShared.size(); ++index) {
    call.*kShared[index] = shapes_[shape][index];
  }
  return call;
}

int ShapeTable::add(const Call& call, std::uint8_t place, const Survey& survey) {
  if (shapes_.size() == kMostShapes || !can_repeat(call, survey)) {
    return kNoShape;
  }
  shapes_.reserve(kUsualShapes);
  Shape& shape = shapes_.emplace_back();
  for (std::size_t index = 0; index < kShared.size(); ++index) {
    shape[index] = call.*kShared[index];
  }
  places_[place] = static_cast<std::uint8_t>(shapes_.size());
  return places_[place] - 1;
}

}  // namespace nccltap::journal
