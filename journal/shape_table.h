#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "journal/records.h"
#include "journal/survey.h"

namespace nccltap::journal {

// Numbers the kinds of call that can be a Repeat.
class ShapeTable {
 public:
  static constexpr int kNoShape = -1;

  // The fields that calls of one shape differ in, as the bits that a record's head has for them.
  static constexpr std::uint64_t kOwnFields = [] {
    std::uint64_t bits = 0;
    for (std::size_t index = 0; index < Call::fields().size(); ++index) {
      for (const auto own : {&Call::start, &Call::duration, &Call::seq, &Call::id, &Call::step}) {
        bits |= Call::fields()[index] == own ? std::uint64_t{1} << index : 0;
      }
    }
    return bits;
  }();

  // kNoShape if such a call cannot be a Repeat, or there are too many kinds.
  [[nodiscard]] int shape_of(const Call& call, const Survey& survey) {
    if ((call.group | call.launch | call.result | call.replay | call.plugin) != 0) {
      return kNoShape;
    }
    for (std::uint8_t place = hash_of(call);; ++place) {
      const int shape = places_[place] - 1;
      if (shape == kNoShape) [[unlikely]] {
        return add(call, place, survey);
      }
      if (has_shape(call, shapes_[shape], std::make_index_sequence<kShared.size()>())) {
        return shape;
      }
    }
  }

  // With its own fields at 0.
  [[nodiscard]] Call call_of(int shape) const;

 private:
  // All other fields are 0.
  static constexpr std::array kShared{&Call::count,  &Call::op,    &Call::comm,  &Call::stream,
                                      &Call::thread, &Call::dtype, &Call::redop, &Call::peer,
                                      &Call::watch,  &Call::flags, &Call::range, &Call::stack};
  using Shape = std::array<Field, kShared.size()>;
  // Thousands of readers each have a table.
  static constexpr std::size_t kMostShapes = 128;

  [[nodiscard]] static std::uint8_t hash_of(const Call& call) {
    std::uint64_t hash = 0;
    const auto mix = [&hash](auto... fields) {
      ((hash = (hash * 9) + static_cast<std::uint64_t>(fields)), ...);
    };
    mix(call.count, call.op, call.comm, call.peer, call.range, call.stack);
    return static_cast<std::uint8_t>((hash * 0x9e3779b97f4a7c15) >> 56);
  }

  // As a template argument, the field's place is not looked up at run time.
  template <Field Call::*Member>
  [[nodiscard]] static Field field_of(const Call& call) {
    return call.*Member;
  }

  template <std::size_t... Index>
  [[nodiscard]] static bool has_shape(const Call& call, const Shape& shape,
                                      std::index_sequence<Index...> /*fields*/) {
    return ((field_of<kShared[Index]>(call) == shape[Index]) && ...);
  }

  [[nodiscard, gnu::noinline]] int add(const Call& call, std::uint8_t place, const Survey& survey);

  std::vector<Shape> shapes_;
  // By hash: a shape plus 1, or 0. At least half are free.
  std::array<std::uint8_t, 2 * kMostShapes> places_{};
};

}  // namespace nccltap::journal
