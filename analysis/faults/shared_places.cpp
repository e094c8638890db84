#include "analysis/faults/shared_places.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/numbers/arithmetic.h"

namespace nccltap::analysis {
namespace {

constexpr std::size_t kMostPlacesOfMoment = 16;

// The first of those with one key takes the others' ranks. Then the commonest come first.
template <typename KeyOf>
std::vector<Whereabouts> merged_by(std::vector<Whereabouts> places, const KeyOf& key_of) {
  std::map<std::invoke_result_t<KeyOf, Whereabouts>, std::size_t> indices;
  std::vector<Whereabouts> merged;
  for (Whereabouts& place : places) {
    const auto [index, is_new] = indices.try_emplace(key_of(place), merged.size());
    if (is_new) {
      merged.push_back(std::move(place));
    } else {
      std::ranges::copy(place.ranks, std::back_inserter(merged[index->second].ranks));
    }
  }
  for (Whereabouts& place : merged) {
    sort_unique(place.ranks);
  }
  std::ranges::stable_sort(merged, {}, [](const Whereabouts& place) {
    return std::tuple(place.moment, -std::ssize(place.ranks), place.ranks.front());
  });
  return merged;
}

}  // namespace

std::vector<Whereabouts> shared_places(std::vector<Whereabouts> places, const Stacks& stacks) {
  for (Whereabouts& place : places) {
    place.stack =
        place.stack && !stacks.frames.at(*place.stack).empty() ? place.stack : std::nullopt;
  }
  std::erase_if(places,
                [](const Whereabouts& place) { return !place.stack && place.range.empty(); });
  places = merged_by(std::move(places), [](const Whereabouts& place) {
    return std::tuple(place.moment, place.range, place.stack);
  });
  for (Whereabouts& place : places) {
    place.site = leading_site_of(python_frames_of(stacks, place.stack.value_or(0)));
  }
  places = merged_by(std::move(places), [](const Whereabouts& place) {
    return std::tuple(place.moment, place.range, place.site,
                      place.site ? std::nullopt : place.stack);
  });
  std::map<Moment, std::size_t> counts;
  std::erase_if(places, [&](const Whereabouts& place) {
    return ++counts[place.moment] > kMostPlacesOfMoment;
  });
  return places;
}

}  // namespace nccltap::analysis
